"""The `submarine` command. A subcommand's module is imported only when it is used."""

import logging
import signal
from importlib import import_module
from typing import Any

import click

from .. import SubmarineError, __version__
from .output import printing, say
from .shared import options

_COMMANDS = {
    "run": "run:run",
    "submit": "submit",
    "sweep": "run:sweep",
    "map": "run:map_files",
    "notebook": "notebook",
    "rerun": "control:rerun",
    "list": "status:list_jobs",
    "get": "status:get",
    "trials": "results:trials",
    "logs": "results:logs",
    "stacks": "stacks:stacks",
    "attach": "connect:attach",
    "port-forward": "connect:port_forward",
    "wait": "control:wait",
    "stop": "control:stop",
    "scale": "control:scale",
    "renew": "control:renew",
    "delete": "control:delete",
    "prune": "control:prune",
    "cron": "cron",
    "data": "data",
    "env": "env",
    "download": "results:download",
    "tensorboard": "connect:tensorboard",
    "check": "setup:check",
    "install-python": "setup:install_python",
    "completion": "setup:completion",
}
_JOB_COMMANDS = {
    "run": "job:run",
    "show": "job:show",
    "list": "status:list_jobs",
    "logs": "results:java_logs",
    "stop": "control:java_stop",
    "delete": "control:java_delete",
}


class LazyGroup(click.Group):
    def __init__(self, *args: Any, modules: dict[str, str], **details: Any) -> None:
        """`modules` maps each subcommand to `MODULE:NAME`, or to the module that has it as `command`."""
        super().__init__(*args, **details)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *self._modules]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        where = self._modules.get(options.COMMAND_ALIASES.get(cmd_name, cmd_name))
        if not where:
            return super().get_command(ctx, cmd_name)
        module, _, name = where.partition(":")
        command: click.Command = getattr(import_module(f"{__package__}.commands.{module}"), name or "command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Lists the commands with their whole first sentences, which click would cut off."""
        commands = ((name, self.get_command(ctx, name)) for name in self.list_commands(ctx))
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, each.get_short_help_str(200)) for name, each in commands if each and not each.hidden]
            )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The program that reads stdout has closed it, as `head` does.
            printing.discard(1)
            return 128 + signal.SIGPIPE


@click.group(
    cls=LazyGroup, modules=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}
)
@options.example(
    "submarine check", "submarine run --framework pytorch --workers 2 -- python train.py", "submarine list"
)
@click.version_option(__version__, message="submarine-py %(version)s")
@options.stack(options.namespace, options.common)
def submarine() -> None:
    """Run machine-learning training on Hadoop YARN, or on this machine."""


@submarine.group(cls=LazyGroup, modules=_JOB_COMMANDS)
@options.example("submarine job show --name mnist")
def job() -> None:
    """Hadoop Submarine's commands, with its flags."""


@submarine.group(cls=LazyGroup, modules={"node": "top:top_node", "job": "top:top_job"})
@options.example("submarine top node")
def top() -> None:
    """Show the use of GPUs, vcores and memory."""


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def run() -> int | None:
    """Runs the command. Returns the exit code, or None if it was interrupted."""
    printing.set_up_streams()
    logger = logging.getLogger("submarine_py")
    logger.addHandler(_Notices())
    logger.setLevel(logging.INFO)
    try:
        return submarine.main(prog_name="submarine", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as no_arguments:
        click.echo(no_arguments.format_message(), err=True)
        return no_arguments.exit_code
    except click.UsageError as error:
        say(f"Error: {error.format_message()}")
        say(f"See `{error.ctx.command_path if error.ctx else 'submarine'} --help`.")
        return error.exit_code
    except SubmarineError as error:
        say(f"Error: {error}")
        return error.exit_code
    except click.Abort as abort:
        # A command that aborts by itself has said what became of its work.
        if abort.__cause__:
            say("Interrupted.")
        return None
