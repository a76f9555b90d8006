"""Which scheduler is the user's, and its sign of life. Each has the next number, and claims it by a new file."""

import contextlib
import posixpath
import re
from typing import NamedTuple

from ...common.files import FormatError, content_of
from ...store import Store

SECONDS_BETWEEN = 60
_FILE = "pulse.json"


class Heartbeat(NamedTuple):
    time: float
    generation: int | None
    """The scheduler's, or None for `cron tick` and `cron serve`."""
    faults: dict[str, str]
    """Why the last tick of a schedule did not get through, by its name."""


def read(store: Store) -> Heartbeat | None:
    with contextlib.suppress(FormatError):  # The next tick replaces it.
        return store.files.load(f"{store.cron}/{_FILE}", Heartbeat)
    return None


def write(store: Store, heartbeat: Heartbeat) -> None:
    store.files.save(f"{store.cron}/{_FILE}", heartbeat, replace=True)


class Generation(NamedTuple):
    number: int
    created: float
    application_id: str
    release: str
    queue: str | None


class Generations:
    def __init__(self, store: Store) -> None:
        self._files = store.files
        self._folder = posixpath.join(store.cron, "schedulers")

    def numbers(self) -> list[int]:
        names = (re.fullmatch(r"(\d+)\.json", entry.name) for entry in self._files.list(self._folder))
        return sorted(int(name[1]) for name in names if name)

    def read(self, number: int) -> Generation | None:
        """None for an unreadable one too. If that runs, a second scheduler beside it does no harm."""
        with contextlib.suppress(FormatError):
            return self._files.load(f"{self.folder_of(number)}.json", Generation)
        return None

    def number_after(self, latest: Generation | None) -> int:
        numbers, number = self.numbers(), latest.number + 1 if latest else 1
        while number in numbers and not self.read(number):
            number += 1
        return number

    def latest(self) -> Generation | None:
        return next(filter(None, map(self.read, reversed(self.numbers()))), None)

    def claim(self, generation: Generation) -> bool:
        self._files.make_folder(self._folder)
        with contextlib.suppress(FileExistsError):
            self._files.save(f"{self.folder_of(generation.number)}.json", generation, replace=False)
            return True
        return False

    def folder_of(self, number: int) -> str:
        """Holds what the scheduler needs to start, a keytab included."""
        return posixpath.join(self._folder, str(number))

    def is_leaving(self, number: int) -> bool:
        return bool(self._files.stat(f"{self.folder_of(number)}.leaving"))

    def set_leaving(self, number: int, leaving: bool) -> None:
        if leaving:
            self._files.write(f"{self.folder_of(number)}.leaving", content_of(b""))
        else:
            self._files.delete(f"{self.folder_of(number)}.leaving")

    def forget(self, number: int) -> None:
        self.set_leaving(number, False)
        self._files.delete(f"{self.folder_of(number)}.json")
