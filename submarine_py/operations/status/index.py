"""The store's indexes of ended runs, whose statuses never change. They only save time, and may be deleted."""

import contextlib
import dataclasses
import json
import posixpath
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from ...common.files import content_of
from ...common.protocol import Reason, State
from ...errors import SubmarineError
from ...job import Attempt, Environment, Event, JobStatus, Resources, TaskStatus, TrialCounts
from ...store import Store

# One index has each job's latest run, and the other has all runs.
LATEST, ALL = "jobs", "runs"
# An index holds bare lists of values, since `list` may read thousands. One with another layout is ignored.
_CLASSES = (JobStatus, TaskStatus, Event, Attempt, TrialCounts, Environment)
_FIELDS = {kind: [field.name for field in dataclasses.fields(kind)] for kind in _CLASSES}
_LAYOUT = list(_FIELDS.values())


class IndexedJob(NamedTuple):
    folder_time: float | None
    """When the job's folder last changed, if `runs` lacks nothing. A rerun adds a record, and so changes it."""
    runs: list[tuple[int, JobStatus]]
    """Each with its record's number, the latest first. Outputs that have no record have 0."""


def read(store: Store, which: str) -> dict[str, IndexedJob]:
    """The index by job name. It is empty if the file is missing or damaged."""
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError, RecursionError, SubmarineError):
        layout, jobs = json.loads(b"".join(store.files.read(_path(store, which))))
        if layout == _LAYOUT:
            return {
                name: IndexedJob(changed, [(int(number), _status_from_list(values)) for number, values in runs])
                for name, (changed, runs) in jobs.items()
            }
    return {}


def write(store: Store, which: str, jobs: dict[str, IndexedJob]) -> None:
    text = json.dumps([_LAYOUT, jobs], default=_to_list, separators=(",", ":"))
    # A store that is full or read-only must not stop a listing.
    with contextlib.suppress(OSError, SubmarineError):
        store.files.publish(_path(store, which), content_of(text.encode()), replace=True)


def forget(store: Store, run_ids: set[str]) -> None:
    for which in (LATEST, ALL) if run_ids else ():
        jobs = read(store, which)
        if changed := [name for name, job in jobs.items() if any(run.run_id in run_ids for _, run in job.runs)]:
            kept = {name: [each for each in jobs[name].runs if each[1].run_id not in run_ids] for name in changed}
            jobs |= {name: IndexedJob(None, runs) for name, runs in kept.items()}
            write(store, which, {name: job for name, job in jobs.items() if job.runs or job.folder_time})


def _path(store: Store, which: str) -> str:
    return posixpath.join(store.root, "finished", which)


def _to_list(item: Any) -> object:
    if isinstance(item, Resources):
        return json.dumps(dataclasses.asdict(item))
    return [getattr(item, name) for name in _FIELDS[type(item)]]


def _from_list(kind: Any, values: list[Any], **converters: Callable[[Any], object]) -> Any:
    fields = dict(zip(_FIELDS[kind], values, strict=True))
    for name, convert in converters.items():
        fields[name] = convert(fields[name])
    return kind(**fields)


def _status_from_list(values: list[Any]) -> Any:
    return _from_list(
        JobStatus,
        values,
        state=State,
        reason=Reason.of,
        tasks=lambda tasks: tuple(_from_list(TaskStatus, task, resources=_resources) for task in tasks),
        events=lambda events: tuple(_from_list(Event, event) for event in events),
        attempts=lambda attempts: tuple(_from_list(Attempt, attempt, nodes=tuple) for attempt in attempts),
        trials=lambda counts: counts and _from_list(TrialCounts, counts),
        files=lambda counts: counts and _from_list(TrialCounts, counts),
        after=tuple,
        environment=lambda values: values and _from_list(Environment, values, packages=tuple, models=tuple),
    )


@cache
def _resources(text: str) -> Resources:
    return Resources(**json.loads(text))
