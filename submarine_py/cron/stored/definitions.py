"""Schedules as they are stored. A definition never changes, and holds secrets, so it is private."""

import posixpath
from typing import NamedTuple

from ...common.files import Entry, FormatError, Json
from ...errors import InvalidInput, JobNotFound, NameInUse
from ...job import Job, is_name
from ...operations.submitting.stored_job import CopiedFile, job_from
from ...staging.cache import Item
from ...store import Store
from ...store.environments import EnvironmentRecord
from .timetable import Timetable


class Definition(NamedTuple):
    name: str
    id: str
    """A random id, which tells it from an earlier schedule of the same name."""
    created: float
    expression: str
    timezone: str
    concurrency_policy: str
    deadline: float | None
    history_limit: int
    job: Json
    kept: dict[str, CopiedFile]
    """The files that were copied to the store, by their source."""
    settings: dict[str, str]
    version: int = 2
    environment: EnvironmentRecord | None = None

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.expression, self.timezone, self.created)

    def is_over(self, now: float) -> bool:
        return self.deadline is not None and now > self.deadline

    def run_name(self, slot: int) -> str:
        return f"{self.name}-{slot}"

    def job_of(self, slot: int) -> Job:
        try:
            return job_from(self.job | {"name": self.run_name(slot)})
        except (TypeError, KeyError, AttributeError) as error:
            raise FormatError(f"The job of the schedule {self.name} is damaged. Make the schedule again.") from error

    def copied_items(self, store: Store) -> dict[str, Item]:
        return {source: copied.as_item(source, store) for source, copied in self.kept.items()}


class Definitions:
    def __init__(self, store: Store) -> None:
        self._files = store.files
        self._folder = posixpath.join(store.cron, "schedules")

    def entries(self) -> dict[str, Entry]:
        """Returns each schedule's file, by name. The entry changes when the schedule is created again."""
        entries = sorted(entry for entry in self._files.list(self._folder) if entry.name.endswith(".json"))
        return {entry.name.removesuffix(".json"): entry for entry in entries}

    def read(self, name: str) -> Definition | None:
        return self._files.load(self._path(name), Definition, newest=2) if is_name(name) else None

    def find(self, name: str) -> Definition:
        definition = self.read(name)
        if not definition:
            raise JobNotFound(f"There is no schedule named {name!r}. See `submarine cron list`.")
        return definition

    def is_current(self, definition: Definition) -> bool:
        stored = self.read(definition.name)
        return bool(stored and stored.id == definition.id)

    def refuse_if_taken(self, name: str) -> None:
        if self._files.stat(self._path(name)):
            raise _taken(name)

    def add(self, definition: Definition) -> None:
        try:
            self._files.save(self._path(definition.name), definition, replace=False)
        except FileExistsError:
            raise _taken(definition.name) from None

    def remove(self, name: str) -> None:
        self._files.delete(self._path(name))

    def _path(self, name: str) -> str:
        return posixpath.join(self._folder, f"{name}.json")


def _taken(name: str) -> InvalidInput:
    return NameInUse(f"A schedule named {name} exists. Run `submarine cron delete {name}`, or choose another name.")
