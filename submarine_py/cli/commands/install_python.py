"""`submarine install-python`"""

from pathlib import Path

import click

from ..output import plain, say
from ..shared import help_text, options


@click.command("install-python")
@help_text.example("submarine install-python")
@click.option(
    "--from",
    "prefix",
    type=click.Path(path_type=Path),
    help="A conda environment to take. Default: a new one from conda-forge.",
)
@options.common
def command(prefix: Path | None) -> None:
    """Store a spare Python, so that jobs run in images and on nodes that have none. Needed once."""
    location = options.client().install_python(prefix)
    say("Your jobs will use it wherever they find no Python.")
    click.echo(plain(location))
