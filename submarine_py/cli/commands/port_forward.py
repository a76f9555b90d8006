"""`submarine port-forward`"""

import signal

import click

from ..output import say
from ..shared import help_text, options


@click.command("port-forward")
@help_text.example(
    "submarine port-forward mnist tensorboard", "submarine port-forward mnist 8000:8265", title="Examples"
)
@options.job_argument()
@click.argument("ports", metavar="[LOCAL:]PORT")
@options.stack(options.instance, options.filters, options.common)
def command(job: str, ports: str, instance: str | None, container: str | None) -> int:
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
    say(f"{status.name} {status.state}: {status.message}")
    return 0
