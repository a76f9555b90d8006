"""How tasks tell the benchmark when they got somewhere, and wait for its word."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from tests.cluster.waiting import wait_for

_LIMIT_SECONDS = 300


class Marks:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()

    def command(self, event: str) -> str:
        """A shell command that notes the time."""
        return f"date +%s.%N >> {self.folder / event}"

    def count(self, event: str) -> int:
        path = self.folder / event
        return path.read_text().count("\n") if path.exists() else 0

    def times(self, event: str, count: int, seconds: float = _LIMIT_SECONDS) -> list[float]:
        """Waits until the event has been noted that often."""
        wait_for(f"{count} marks of {event}", lambda: self.count(event) >= count, seconds)
        return sorted(map(float, (self.folder / event).read_text().split()))

    @contextlib.contextmanager
    def gate(self) -> Iterator[str]:
        """Yields a shell command that waits, at no cost, until the block is left."""
        with open(self.folder / "gate", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield f"flock --shared {lock.name} true"
