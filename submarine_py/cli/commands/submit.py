"""`submarine submit`, with a subcommand for each framework"""

from typing import Any

import click

from ... import FRAMEWORKS, Framework
from ..arena.flags import ArenaCommand, ArenaGroup, client_and_job, job_flags
from ..shared import options
from ..shared.launching import launch


def _command_for(framework: Framework) -> click.Command:
    kind = framework.aliases[0]
    usage = f"submarine submit {kind} --name demo {framework.example}"

    @click.command(kind, cls=ArenaCommand, help=options.with_example(f"Submit {framework.title} job.", usage))
    @job_flags(framework)
    @click.pass_context
    def submit(ctx: click.Context, /, **flags: Any) -> int:
        return launch(*client_and_job(ctx, kind, flags), dry_run=flags["dry_run"], wait=flags["wait"])

    return submit


@click.group("submit", cls=ArenaGroup, commands=[_command_for(each) for each in FRAMEWORKS.values()])
@options.example('submarine submit pytorch --name ddp --workers 2 --localization train.py "python3 train.py"')
def command() -> None:
    """Submit a training job, with Arena's flags. Its names tfjob, pytorchjob, mpijob and horovod work too."""
