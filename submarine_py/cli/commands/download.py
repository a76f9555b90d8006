"""`submarine download`"""

from pathlib import Path

import click

from ..output import counted, plain, say
from ..shared import help_text, options, reporting


@click.command("download")
@help_text.example("submarine download mnist results")
@options.job_argument()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@click.option("--trial", type=int, metavar="N", help="Only those of that trial of a sweep.")
@options.common
def command(job: str, folder: Path | None, trial: int | None) -> None:
    """Fetch a job's outputs into FOLDER, which is ./JOB by default and must be new or empty."""
    with reporting.if_interrupted("Interrupted, so nothing was downloaded."):
        files = options.client().download(job, folder or job, trial=trial)
    say(f"Downloaded {counted(len(files), 'file')}.")
    click.echo(plain(str(folder or job)))
