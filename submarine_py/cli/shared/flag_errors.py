"""What both command dialects need to build a job."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from ... import EndRule, InvalidInput, Resources, Role

T = TypeVar("T")
_LAUNCHER_MEMORY_MB = 2048


def mpi_roles(worker: Role, count: int) -> list[Role]:
    """The launcher runs the command. The workers only hold their containers, for mpirun to start ranks in."""
    small = Resources(memory_mb=min(worker.resources.memory_mb, _LAUNCHER_MEMORY_MB))
    return [
        replace(worker, name="launcher", resources=small),
        replace(worker, replicas=count, command="while sleep 86400; do :; done", end_rule=EndRule.SERVED),
    ]


def each(parse: Callable[[str], T], texts: Sequence[str], flag: str) -> list[T]:
    with blaming(flag):
        return [parse(text) for text in texts]


@contextmanager
def blaming(flag: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{flag}: {error}") from None
