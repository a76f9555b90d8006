"""`submarine list`"""

import click

from ... import State
from ..output import job_view as view
from ..output import print_document, table_of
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
@click.option("-l", "--label", "labels", multiple=True, metavar="KEY[=VALUE]", help="Only jobs with it. Repeatable.")
@click.option("--all-users", is_flag=True, help="Other users' YARN services too.")
@options.common
def command(output: str, all_queues: bool, states: tuple[str, ...], labels: tuple[str, ...], all_users: bool) -> None:
    """List your jobs: those that wait first, then the newest."""
    jobs = options.client().list(all_users=all_users)
    jobs = [job for job in jobs if options.passes_filters(job, all_queues) and (not states or job.state in states)]
    for key, equals, value in (label.partition("=") for label in labels):
        jobs = [job for job in jobs if key in job.labels and (not equals or job.labels[key] == value)]
    if output != "wide":
        print_document([view.document(job) for job in jobs], output)
        return
    columns = view.shared_columns(all_queues, "DURATION")
    if not all_queues:
        columns["QUEUE"] = lambda job: job.queue
    if all_users:
        columns["USER"] = lambda job: job.user
    columns["APPLICATION"] = lambda job: job.application_id
    columns["REASON"] = lambda job: f"{job.reason} ({job.exit_code})" if job.exit_code else job.reason
    click.echo(table_of(jobs, columns))
