"""Trying again: pauses that grow, and failover between the addresses of one service."""

import time
from typing import Callable, Iterable, List, TypeVar

A = TypeVar("A")
T = TypeVar("T")


class Backoff:
    """The pauses between tries. Each is twice the last, up to `longest`, and all end within `patience` seconds."""

    def __init__(self, patience: float, first: float, longest: float) -> None:
        self._patience, self._first, self._longest = patience, first, longest
        self.reset()

    def reset(self) -> None:
        self._deadline, self._pause = time.monotonic() + self._patience, self._first

    @property
    def is_over(self) -> bool:
        return time.monotonic() + self._pause > self._deadline

    def next_pause(self) -> float:
        pause, self._pause = self._pause, min(self._pause * 2, self._longest)
        return pause


class TryNext(Exception):
    """One address failed with `fault`, and the request is safe to send again. `may_wait` allows further rounds."""

    def __init__(self, fault: Exception, may_wait: bool) -> None:
        self.fault, self.may_wait = fault, may_wait


def fail_over(
    addresses: Iterable[A], call: Callable[[A], T], backoff: Backoff, error_of: Callable[[List[Exception]], Exception]
) -> T:
    """Calls each address in turn, for as long as `call` raises `TryNext`. Any other error is raised at once.

    If none answers, `error_of` makes the error to raise from the faults of the last round.
    """
    addresses, may_wait = list(addresses), False
    while True:
        faults = []
        for address in addresses:
            try:
                return call(address)
            except TryNext as failure:
                faults.append(failure.fault)
                may_wait = may_wait or failure.may_wait
        if not may_wait or backoff.is_over:
            raise error_of(faults)
        time.sleep(backoff.next_pause())
