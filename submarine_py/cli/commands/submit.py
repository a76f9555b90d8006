"""`submarine submit tf|pytorch|mpi|jax`"""

from typing import Any

import click

from ..arena.flags import TYPES, client_and_job, job_flags, kind_of
from ..arena.syntax import ArenaCommand
from ..shared.launching import launch


def _command_for(kind: str) -> click.Command:
    what, _, example = TYPES[kind]

    @click.command(
        kind, cls=ArenaCommand, help=f"Submit {what}.\n\n\b\nExample:\n  submarine submit {kind} --name demo {example}"
    )
    @job_flags(kind)
    @click.pass_context
    def submit(ctx: click.Context, /, **flags: Any) -> int:
        return launch(*client_and_job(ctx, kind, flags), dry_run=flags["dry_run"], wait=flags["wait"])

    return submit


class _Types(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(kind_of(cmd_name))


@click.group("submit", cls=_Types, commands=[_command_for(kind) for kind in TYPES])
def command() -> None:
    """Submit a training job, with Arena's flags. Its names tfjob, pytorchjob, mpijob and horovod work too.

    \b
    Example:
      submarine submit pytorch --name ddp --workers 2 --localization train.py "python3 train.py"
    """
