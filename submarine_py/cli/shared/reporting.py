"""What a command says when Ctrl-C or one job's fault keeps it from doing all its work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import click

from ... import SubmarineError
from ..output import plain, say

T = TypeVar("T")


@contextmanager
def if_interrupted(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(message)
        raise click.Abort from None


def for_each(names: Sequence[T], act: Callable[[T], str]) -> int:
    """Prints what `act` returns for each name, and goes on after one that fails. Returns the exit code."""
    exit_code = 0
    for name in names:
        try:
            click.echo(plain(act(name)))
        except SubmarineError as error:
            say(f"Error: {error}")
            exit_code = error.exit_code
    return exit_code
