"""`submarine attach`"""

import signal
import sys

import click

from ..output.streams import open_stdout
from ..shared import help_text, options


@click.command("attach")
@help_text.example(
    "submarine attach mnist -i worker-0", "submarine attach mnist -- cat config.json > config.json", title="Examples"
)
@options.job_argument()
@click.argument("words", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
@options.stack(options.instance, options.filters, options.common)
def command(job: str, words: tuple[str, ...], instance: str | None, container: str | None) -> int:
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
