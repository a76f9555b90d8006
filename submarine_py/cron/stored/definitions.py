"""Schedules as they are stored. A definition never changes, and holds secrets, so it is private."""

import contextlib
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...common.files import Entry, FormatError, Json
from ...errors import InvalidInput, JobNotFound, NameInUse
from ...job import Data, Job
from ...operations.submitting.stored_job import CopiedFile, job_from
from ...staging.cache import Item
from ...store import Store
from ...store.environments import EnvironmentRecord
from ...store.ledger import Ledger, ScheduleId, read_schedule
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
    after: str | None = None
    """The schedule whose successful runs it follows, in place of an expression. Its runs have the slots of those."""
    earlier: Sequence[str] = ()
    """That schedule and those that it follows in turn, as they were when this one was made."""

    def ledger(self, store: Store) -> Ledger:
        return Ledger(store, ScheduleId(self.name, self.id))

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.expression, self.timezone, self.created)

    def is_over(self, now: float) -> bool:
        return self.deadline is not None and now > self.deadline

    def run_name(self, slot: int) -> str:
        return ScheduleId(self.name, self.id).run_name(slot)

    def job_of(self, slot: int) -> Job:
        """The job of a run. As data, a schedule that this one follows means its run of the same slot."""
        try:
            job = job_from(self.job | {"name": self.run_name(slot)})
        except (TypeError, KeyError, AttributeError) as error:
            raise FormatError(f"The job of the schedule {self.name} is damaged. Make the schedule again.") from error

        def of_slot(data: Data) -> str:
            name = data.job_name
            return data.source.replace(f":{name}", f":{name}-{slot}", 1) if name in self.earlier else data.source

        data = [replace(each, source=of_slot(each)) for each in job.data]
        return replace(job, data=data, map=job.map and replace(job.map, source=of_slot(job.map.data)))

    def copied_items(self, store: Store) -> dict[str, Item]:
        return {source: copied.as_item(source, store) for source, copied in self.kept.items()}


class Definitions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._files = store.files
        self._path = store.schedule_file
        self._folder = posixpath.dirname(store.schedule_file(""))

    def entries(self) -> dict[str, Entry]:
        """Returns each schedule's file, by name. The entry changes when the schedule is created again."""
        entries = sorted(entry for entry in self._files.list(self._folder) if entry.name.endswith(".json"))
        return {entry.name.removesuffix(".json"): entry for entry in entries}

    def read(self, name: str) -> Definition | None:
        return read_schedule(self._store, name, Definition)

    def find(self, name: str) -> Definition:
        definition = self.read(name)
        if not definition:
            raise JobNotFound(f"There is no schedule named {name!r}. See `submarine cron list`.")
        return definition

    def followers(self, name: str) -> list[Definition]:
        """Returns the readable schedules that run after this one."""
        found = []
        for other in self.entries():
            with contextlib.suppress(FormatError):
                found.append(self.read(other))
        return [each for each in found if each and each.after == name]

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


def _taken(name: str) -> InvalidInput:
    return NameInUse(f"A schedule named {name} exists. Run `submarine cron delete {name}`, or choose another name.")
