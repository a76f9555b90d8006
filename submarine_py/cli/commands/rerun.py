"""`submarine rerun`"""

import click

from ..shared import help_text, options, reporting
from ..shared.launching import after_submit


@click.command("rerun")
@help_text.example("submarine rerun mnist --resume")
@options.job_argument()
@click.option("--resume", is_flag=True, help="Go on from its outputs. A sweep runs only what has not succeeded.")
@click.option("--wait", is_flag=True, help="Wait for the end, and exit 0 only on success.")
@options.stack(options.filters, options.common)
def command(job: str, resume: bool, wait: bool) -> int:
    """Submit a job again, with the same flags and the very files that it had."""
    client = options.client()
    with reporting.if_interrupted(f"Interrupted. To see whether the job was started: submarine get {job}"):
        status = client.rerun(options.selected(client, job), resume=resume)
    return after_submit(client, status, wait)
