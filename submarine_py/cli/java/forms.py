"""Derives `submarine job stop --name JOB` from `submarine stop JOB`, and likewise for other commands."""

from collections.abc import Collection

import click

from ..shared.help_text import with_example
from .syntax import JavaCommand


def java_form(command: click.Command, summary: str, without: Collection[str] = ()) -> click.Command:
    """The command in Java's syntax, with --name in place of its argument. `without` names flags to leave out."""
    argument, *flags = command.params
    name = click.Option(
        ["--name", str(argument.name)],
        required=True,
        metavar="NAME",
        help="The job's name.",
        callback=lambda _ctx, _option, job: job if argument.nargs == 1 else (job,),
    )
    params = [name, *(flag for flag in flags if flag.name not in without)]
    text = with_example(f"{summary}, as `submarine {command.name}` does.", f"submarine job {command.name} --name mnist")
    return JavaCommand(command.name, callback=command.callback, params=params, help=text)
