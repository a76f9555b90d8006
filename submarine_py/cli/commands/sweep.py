"""`submarine sweep`"""

from typing import Any

import click

from ..flags.project import ProjectCommand
from ..flags.sweep import EXAMPLE, client_and_sweep, sweep_flags, with_sweeps_help
from ..shared import help_text
from ..shared.launching import launch


@with_sweeps_help
@click.command("sweep", cls=ProjectCommand)
@help_text.example(f"submarine sweep --name tune {EXAMPLE}")
@sweep_flags
@click.pass_context
def command(ctx: click.Context, /, **flags: Any) -> int:
    """Run a command once for each combination of parameters, in containers that go from one trial to the next."""
    return launch(*client_and_sweep(ctx, flags), dry_run=flags["dry_run"], wait=flags["wait"])
