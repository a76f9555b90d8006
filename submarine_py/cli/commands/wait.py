"""`submarine wait`"""

import click

from ..shared import help_text, options
from ..shared.waiting import wait_and_report


@click.command("wait")
@help_text.example("submarine wait mnist --timeout 2h && submarine download mnist")
@options.job_argument()
@click.option("--timeout", type=options.Duration(), help="Give up after this long, and leave the job running.")
@options.stack(options.filters, options.common)
def command(job: str, timeout: float | None) -> int:
    """Wait for a job's end. Exits 0 only if it succeeded."""
    client = options.client()
    return wait_and_report(client, options.selected(client, job), timeout)
