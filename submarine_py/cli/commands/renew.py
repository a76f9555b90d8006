"""`submarine renew`"""

import click

from ... import InvalidInput, JobStatus, SubmarineError
from ..output import moment, say
from ..shared import help_text, options


@click.command("renew")
@help_text.example("submarine renew mnist", "submarine renew --all   # from a crontab, several times a day")
@click.argument("jobs", nargs=-1, metavar="[JOB]...")
@click.option("--all", "every", is_flag=True, help="Every job of yours that can take them.")
@options.stack(options.filters, options.common)
def command(jobs: tuple[str, ...], every: bool) -> int:
    """Give running jobs fresh HDFS tokens from your Kerberos login, so that they can go on saving."""
    if bool(jobs) == every:
        raise InvalidInput("Name the jobs to renew, or give --all.")
    client, exit_code = options.client(), 0
    chosen: list[str | JobStatus] = [job for job in client.list() if job.tokens_end] if every else []
    # One job's trouble must not cost the others their tokens.
    for job in chosen or jobs:
        try:
            status = client.renew(options.selected(client, job) if isinstance(job, str) else job)
            click.echo(f"The tokens of {status.name} last until {moment(status.tokens_end)}")
        except SubmarineError as error:
            say(f"Error: {error}")
            exit_code = error.exit_code
    return exit_code
