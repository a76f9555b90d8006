"""`submarine list`"""

import click

from ... import State
from ..output import job_view as view
from ..output import print_document
from ..shared import help_text, options


@click.command("list")
@help_text.example("submarine list --state running")
@options.stack(options.output, options.all_queues, options.filters)
@click.option(
    "-s",
    "--state",
    "states",
    multiple=True,
    type=click.Choice([state.value for state in State], case_sensitive=False),
    help="Only jobs in this state. Repeatable.",
)
@click.option("--all-users", is_flag=True, help="Other users' YARN services too.")
@options.common
def command(output: str, all_queues: bool, states: tuple[str, ...], all_users: bool) -> None:
    """List your jobs: those that wait first, then the newest."""
    jobs = options.client().list(all_users=all_users)
    jobs = [job for job in jobs if options.passes_filters(job, all_queues) and (not states or job.state in states)]
    if output != "wide":
        print_document([view.document(job) for job in jobs], output)
        return
    more_titles = ["QUEUE"] * (not all_queues) + ["USER"] * all_users + ["APPLICATION", "REASON"]
    click.echo(view.listing(jobs, all_queues, "DURATION", more_titles))
