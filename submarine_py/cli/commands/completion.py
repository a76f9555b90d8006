"""`submarine completion`"""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from ..shared import help_text

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("completion")
@help_text.example('eval "$(submarine completion bash)"')
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands, flags and job names."""
    click.echo(_SHELLS[shell](ctx.find_root().command, {}, "submarine", "_SUBMARINE_COMPLETE").source())
