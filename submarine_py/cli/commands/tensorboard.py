"""`submarine tensorboard`"""

import signal

import click

from ..output import say
from ..shared import help_text, options


@click.command("tensorboard")
@help_text.example("submarine tensorboard mnist mnist-wide")
@options.jobs_argument
@click.option("--port", type=click.IntRange(0, 65535), default=6006, help="Default: 6006. If it is taken, a free one.")
@click.option("--host", default="127.0.0.1", help="The address to listen on. TensorBoard has no login.")
@options.common
def command(jobs: tuple[str, ...], port: int, host: str) -> int:
    """Serve the curves of live or finished jobs on this machine, until Ctrl-C."""

    def announce(url: str) -> None:
        click.echo(url)
        say("Press Ctrl-C to stop serving. The jobs are not affected.")

    try:
        options.client().serve_tensorboard(jobs, host=host, port=port, on_start=announce)
    except KeyboardInterrupt:
        # The exit code is that of Ctrl-C, even after SIGTERM or SIGHUP.
        return 128 + signal.SIGINT
    return 0
