"""`submarine wait`"""

import time

import click

from ... import JobStatus
from ..shared import help_text, options
from ..shared.waiting import wait_and_report


@click.command("wait")
@help_text.example("submarine wait mnist --timeout 2h && submarine download mnist")
@options.jobs_argument
@click.option("--timeout", type=options.Duration(), help="Give up after this long, and leave the jobs running.")
@options.stack(options.filters, options.common)
def command(jobs: tuple[str, ...], timeout: float | None) -> int:
    """Wait for the end of each job. Exits 0 only if all succeeded."""
    client, began = options.client(), time.monotonic()
    names = [options.selected(client, job) for job in dict.fromkeys(jobs)]
    # A name that is wrong is said at once, and one that is submitted again meanwhile still means this run.
    runs: list[str | JobStatus] = [names[0], *map(client.status, names[1:])]
    codes = [wait_and_report(client, runs[0], timeout)]
    for run in runs[1:]:
        codes.append(wait_and_report(client, run, timeout and max(0, round(began + timeout - time.monotonic(), 1))))
    return max(codes)
