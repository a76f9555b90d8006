"""This machine's memory of finished jobs. It holds bare lists of values, since `list` may read thousands."""

import contextlib
import dataclasses
import hashlib
import json
from functools import cache
from typing import Any, NamedTuple

from ...common.files import LocalFileSystem, content_of
from ...common.protocol import Reason, State
from ...errors import InvalidInput
from ...job import Attempt, Event, JobStatus, Resources, TaskStatus, TrialCounts
from ...runtimes import Runtime

# Stored too, so that a file from a release with other fields is passed over.
_LAYOUT = [
    [field.name for field in dataclasses.fields(kind)] for kind in (JobStatus, TaskStatus, Event, Attempt, TrialCounts)
]
_JOB_FIELDS, _TASK_FIELDS, _EVENT_FIELDS, _ATTEMPT_FIELDS, _TRIAL_FIELDS = _LAYOUT


class Finished(NamedTuple):
    folder_time: float
    """A rerun adds a record, and so changes the time of the job's folder."""
    status: JobStatus


def recall(runtime: Runtime) -> dict[str, Finished]:
    """By name. Empty if the file is missing or damaged."""
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError, InvalidInput):
        layout, jobs = json.loads(b"".join(LocalFileSystem().read(_path(runtime))))
        if layout == _LAYOUT:
            return {name: Finished(folder_time, _status(values)) for name, (folder_time, values) in jobs.items()}
    return {}


def remember(runtime: Runtime, jobs: dict[str, Finished]) -> None:
    text = json.dumps([_LAYOUT, jobs], default=_values, separators=(",", ":"))
    # It only saves time, so a read-only home must not stop a listing.
    with contextlib.suppress(OSError):
        LocalFileSystem().publish(_path(runtime), content_of(text.encode()), replace=True)


def _path(runtime: Runtime) -> str:
    store = runtime.store
    return str(runtime.settings.home / "finished" / hashlib.sha256(store.uri(store.root).encode()).hexdigest())


def _values(item: Any) -> object:
    if isinstance(item, Resources):
        return json.dumps(vars(item))
    return [getattr(item, field.name) for field in dataclasses.fields(item)]


def _status(values: list[Any]) -> JobStatus:
    fields = dict(zip(_JOB_FIELDS, values, strict=True))
    fields["state"], fields["reason"] = State(fields["state"]), Reason.of(fields["reason"])
    fields["tasks"] = tuple(map(_task, fields["tasks"]))
    fields["events"] = tuple(Event(**dict(zip(_EVENT_FIELDS, event, strict=True))) for event in fields["events"])
    fields["attempts"] = tuple(map(_attempt, fields["attempts"]))
    fields["trials"] = fields["trials"] and TrialCounts(**dict(zip(_TRIAL_FIELDS, fields["trials"], strict=True)))
    return JobStatus(**fields)


def _attempt(values: list[Any]) -> Attempt:
    fields = dict(zip(_ATTEMPT_FIELDS, values, strict=True))
    fields["nodes"] = tuple(fields["nodes"])
    return Attempt(**fields)


def _task(values: list[Any]) -> TaskStatus:
    fields = dict(zip(_TASK_FIELDS, values, strict=True))
    fields["resources"] = _resources(fields["resources"])
    return TaskStatus(**fields)


@cache
def _resources(text: str) -> Resources:
    return Resources(**json.loads(text))
