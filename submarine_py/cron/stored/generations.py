"""The user's schedulers, and the last heartbeat. Each scheduler claims the next number by creating a file."""

import contextlib
import posixpath
import re
from typing import NamedTuple

from ...common.files import FormatError, content_of
from ...store import Store

HEARTBEAT_SECONDS = 60
_HEARTBEAT_FILE = "pulse.json"


class Heartbeat(NamedTuple):
    time: float
    generation: int | None
    """The scheduler's number, or None for `cron tick` and `cron serve`."""
    faults: dict[str, str]
    """Why the last tick of a schedule did not get through, by its name."""


def read_heartbeat(store: Store) -> Heartbeat | None:
    with contextlib.suppress(FormatError):  # The next tick replaces it.
        return store.files.load(f"{store.cron}/{_HEARTBEAT_FILE}", Heartbeat)
    return None


def write_heartbeat(store: Store, heartbeat: Heartbeat) -> None:
    store.files.save(f"{store.cron}/{_HEARTBEAT_FILE}", heartbeat, replace=True)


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
        """Returns None if it is missing or unreadable. If it runs all the same, a second scheduler does no harm."""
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
        """Returns the folder with what the scheduler needs to start, a keytab included."""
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
