"""The `submarine` command. A subcommand's module is imported only when it is used."""

import io
import logging
import signal
import sys
from importlib import import_module
from typing import Any

import click

from .. import SubmarineError, __version__
from .printing import say

HELP_OPTIONS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
_COMMANDS = {"download": "download", "tensorboard": "tensorboard", "install-python": "install_python"}
_INTERRUPTED = 128 + signal.SIGINT


class LazyGroup(click.Group):
    def __init__(self, *args: Any, modules: dict[str, str], **options: Any) -> None:
        """`modules` maps each subcommand to the module that has it as `command`."""
        super().__init__(*args, **options)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self._modules, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules:
            return super().get_command(ctx, cmd_name)
        command: click.Command = import_module(f"{__package__}.{self._modules[cmd_name]}").command
        return command


@click.group(cls=LazyGroup, modules=_COMMANDS, context_settings=HELP_OPTIONS)
@click.version_option(__version__, message="submarine-py %(version)s")
def submarine() -> None:
    """Run machine-learning training on Hadoop YARN, or on this machine."""


@submarine.group(cls=LazyGroup, modules={"run": "job_run", "show": "job_show"})
def job() -> None:
    """Hadoop Submarine's commands, with its flags."""


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("submarine_py")
    logger.addHandler(_Notices())
    logger.setLevel(logging.INFO)
    sys.exit(_run())


def _run() -> int:
    try:
        return submarine.main(prog_name="submarine", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as nothing_asked:
        click.echo(nothing_asked.format_message(), err=True)
        return nothing_asked.exit_code
    except click.UsageError as error:
        say(f"Error: {error.format_message()}")
        say(f"See `{error.ctx.command_path if error.ctx else 'submarine'} --help`.")
        return error.exit_code
    except SubmarineError as error:
        say(f"Error: {error}")
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return _INTERRUPTED
