"""`submarine renew`"""

import click

from ... import InvalidInput, JobStatus
from ..output import moment
from ..shared import help_text, options, reporting


@click.command("renew")
@help_text.example("submarine renew mnist", "submarine renew --all   # from a crontab, several times a day")
@click.argument("jobs", nargs=-1, metavar="[JOB]...")
@click.option("--all", "every", is_flag=True, help="Every job of yours that can take them.")
@options.stack(options.filters, options.common)
def command(jobs: tuple[str, ...], every: bool) -> int:
    """Give running jobs fresh HDFS tokens from your Kerberos login, so that they can go on saving."""
    if bool(jobs) == every:
        raise InvalidInput("Name the jobs to renew, or give --all.")
    client = options.client()

    def renew(job: str | JobStatus) -> str:
        status = client.renew(options.selected(client, job) if isinstance(job, str) else job)
        return f"The tokens of {status.name} last until {moment(status.tokens_end)}"

    chosen: list[str | JobStatus] = [job for job in client.list() if job.tokens_end] if every else list(jobs)
    return reporting.for_each(chosen, renew)
