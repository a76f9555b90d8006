"""Naming the flag whose value was refused."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from ... import InvalidInput

T = TypeVar("T")


def each(parse: Callable[[str], T], texts: Sequence[str], flag: str) -> list[T]:
    with naming_flag(flag):
        return [parse(text) for text in texts]


@contextmanager
def naming_flag(flag: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{flag}: {error}") from None
