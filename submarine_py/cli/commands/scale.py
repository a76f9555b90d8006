"""`submarine scale`"""

import click

from ..output import counted
from ..shared import help_text, options


@click.command("scale")
@help_text.example("submarine scale ddp --workers 8")
@options.job_argument()
@click.option(
    "--workers", "--parallel", type=click.IntRange(min=1), required=True, metavar="N", help="The chief counts too."
)
@options.stack(options.filters, options.common)
def command(job: str, workers: int) -> None:
    """Change the size of a sweep, an executor, or a job that has --min-workers, which starts again from its outputs."""
    client = options.client()
    status = client.scale(options.selected(client, job), workers)
    click.echo(f"{status.name} now aims for {counted(status.workers, 'worker')}")
