"""What a command says when Ctrl-C or an unknown name keeps it from doing all its work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click

from ... import JobNotFound
from ..output import plain, say


@contextmanager
def if_interrupted(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(message)
        raise click.Abort from None


def for_each(names: Sequence[str], act: Callable[[str], str]) -> int:
    """Prints what `act` returns for each name, and goes on after an unknown one. Returns the exit code."""
    exit_code = 0
    for name in names:
        try:
            click.echo(plain(act(name)))
        except JobNotFound as error:
            say(f"Error: {error}")
            exit_code = error.exit_code
    return exit_code
