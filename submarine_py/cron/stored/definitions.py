"""Schedules as they are stored. A definition never changes, and holds secrets, so it is private."""

import dataclasses
import posixpath
from functools import partial
from typing import Any, NamedTuple

from ...agent.files import Content, Entry, FormatError, Json
from ...errors import InvalidInput, JobNotFound, NameInUse
from ...job import CodeSync, Data, Job, Localization, Mount, Quicklink, Resources, Role, Sweep, is_name
from ...job.role import fields_implied_by
from ...staging.item import Item
from ...store import Store
from .timetable import Timetable


class CopiedFile(NamedTuple):
    """A source that was copied to the store when the schedule was made."""

    path: str
    size: int | None
    archive_suffix: str
    executables: list[str] | None

    def as_item(self, source: str, store: Store) -> Item:
        path, size, suffix, executables = self
        content = Content(partial(store.files.read, path))
        return Item(
            source=source, size=size, content=content, archive_suffix=suffix, executables=executables, in_place=path
        )


class Definition(NamedTuple):
    name: str
    id: str
    """Tells it from an earlier schedule of the same name."""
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
    version: int = 1
    """2 if its job has fields that a tick of release 0.1 would drop."""

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.expression, self.timezone, self.created)

    def is_over(self, now: float) -> bool:
        return self.deadline is not None and now > self.deadline

    def run_name(self, slot: int) -> str:
        return f"{self.name}-{slot}"

    def job_of(self, slot: int) -> Job:
        try:
            return _job_from(self.job | {"name": self.run_name(slot)})
        except (TypeError, KeyError, AttributeError) as error:
            raise FormatError(f"The job of the schedule {self.name} is damaged. Make the schedule again.") from error

    def copied_items(self, store: Store) -> dict[str, Item]:
        return {source: copied.as_item(source, store) for source, copied in self.kept.items()}


class Definitions:
    def __init__(self, store: Store) -> None:
        self._files = store.files
        self._folder = posixpath.join(store.cron, "schedules")

    def entries(self) -> dict[str, Entry]:
        """By name. An entry changes when the schedule is made anew."""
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


def as_stored(job: Job) -> tuple[Json, int]:
    """Returns the job as JSON, and the format version that its schedule needs."""
    stored, version = (
        dataclasses.asdict(job),
        2 if job.min_workers or job.data or job.is_pool or job.runs_functions else 1,
    )
    for role in stored["roles"]:
        implied = fields_implied_by(role["name"], role["end_rule"])
        if any(role[name] != value for name, value in implied.items()):
            version = 2
        else:
            for name in implied:
                del role[name]
    return stored, version


def _job_from(stored: Json) -> Job:
    """The reverse of `as_stored`."""

    def build(kind: Any, fields: Json, **built: Any) -> Any:
        for name, part in (("files", Localization), ("data", Data), ("mounts", Mount), ("quicklinks", Quicklink)):
            if name in fields:
                built[name] = [build(part, each) for each in fields[name]]
        known = {field.name for field in dataclasses.fields(kind)}
        return kind(**{name: value for name, value in (fields | built).items() if name in known})

    roles = [build(Role, role, resources=build(Resources, role["resources"])) for role in stored["roles"]]
    parts = {
        name: stored.get(name) and build(kind, stored[name]) for name, kind in (("code", CodeSync), ("sweep", Sweep))
    }
    job: Job = build(Job, stored, roles=roles, **parts)
    return job
