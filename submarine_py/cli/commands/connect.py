"""The commands that connect this machine to a job: `attach`, `port-forward` and `tensorboard`."""

import signal
import sys

import click

from ..output import open_stdout, say
from ..shared import options, reporting


@click.command("attach")
@options.example(
    "submarine attach mnist -i worker-0", "submarine attach mnist -- cat config.json > config.json", title="Examples"
)
@options.job_argument()
@click.argument("words", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
@options.stack(options.instance, options.filters, options.common)
def attach(job: str, words: tuple[str, ...], instance: str | None, container: str | None) -> int:
    """Run a shell or a command in a running task's container. Exits with that command's code."""
    output, client = open_stdout(), options.client()
    try:
        return client.exec(
            options.selected(client, job),
            words,
            instance=options.choose_instance(instance, container),
            stdin=sys.stdin.buffer if sys.stdin else None,
            # A terminal would change the bytes on their way to a file or a pipe.
            terminal=bool(sys.stdin) and sys.stdin.isatty() and output.isatty(),
        )
    except KeyboardInterrupt:
        # The exit code is that of Ctrl-C, even after SIGTERM or SIGHUP.
        return 128 + signal.SIGINT


@click.command("port-forward")
@options.example("submarine port-forward mnist tensorboard", "submarine port-forward mnist 8000:8265", title="Examples")
@options.job_argument()
@click.argument("ports", metavar="[LOCAL:]PORT")
@options.stack(options.instance, options.filters, options.common)
def port_forward(job: str, ports: str, instance: str | None, container: str | None) -> int:
    """Reach a task's port at 127.0.0.1, until Ctrl-C or the job's end. PORT is a number, or a name that `get` shows."""
    local, colon, port = ports.rpartition(":")
    if not (local.isascii() and (local or "0").isdecimal()):
        raise click.UsageError(f"{local!r} is not a local port. Write a number; the address is always 127.0.0.1.")

    def announce(number: int) -> None:
        click.echo(f"127.0.0.1:{number}")
        say("Press Ctrl-C to stop forwarding. The job is not affected.")

    client, task = options.client(), options.choose_instance(instance, container)
    local_port = int(local or 0) if colon else None
    try:
        status = client.port_forward(
            options.selected(client, job), port, on_start=announce, local_port=local_port, instance=task
        )
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    say(reporting.state_line(status))
    return 0


@click.command("tensorboard")
@options.example("submarine tensorboard mnist mnist-wide")
@options.jobs_argument
@click.option("--port", type=click.IntRange(0, 65535), default=6006, help="Default: 6006. If it is taken, a free one.")
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--share", is_flag=True, help="Ask for no login.")
@options.common
def tensorboard(jobs: tuple[str, ...], port: int, host: str, share: bool) -> int:
    """Serve the curves of live or finished jobs on this machine, until Ctrl-C."""

    def announce(url: str) -> None:
        click.echo(url)
        say("Press Ctrl-C to stop serving. The jobs are not affected.")

    try:
        options.client().serve_tensorboard(jobs, host=host, port=port, share=share, on_start=announce)
    except KeyboardInterrupt:
        # The exit code is that of Ctrl-C, even after SIGTERM or SIGHUP.
        return 128 + signal.SIGINT
    return 0
