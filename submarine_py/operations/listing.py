"""Lists the status of every job. An ended job never changes, so its status is cached on this machine."""

import contextlib
import dataclasses
import hashlib
import json
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

from ..common.files import Entry, FormatError, LocalFileSystem, content_of
from ..common.protocol import Reason, State
from ..errors import InvalidInput, JobNotFound
from ..job import Attempt, Environment, Event, JobStatus, Resources, TaskStatus, TrialCounts
from ..runtimes import Runtime
from ..store import Records
from .lookup import foreign_status
from .run import Run
from .status.reading import observe
from .status.rules import final_outcome

log = logging.getLogger(__name__)
_PARALLEL_REQUESTS = 8
# A folder that changed this recently could change again and keep the same modification time.
_SETTLED_SECONDS = 2
# The cache holds bare lists of values, since `list` may read thousands. One with another layout is ignored.
_CACHED_CLASSES = (JobStatus, TaskStatus, Event, Attempt, TrialCounts, Environment)
_FIELDS = {kind: [field.name for field in dataclasses.fields(kind)] for kind in _CACHED_CLASSES}
_LAYOUT = list(_FIELDS.values())


class CachedStatus(NamedTuple):
    folder_time: float
    """When the job's folder last changed. A rerun adds a record, and so changes it."""
    status: JobStatus


def list_jobs(runtime: Runtime, all_users: bool) -> list[JobStatus]:
    """Each job's latest status. Jobs that have not started come first, and then the newest."""
    store = runtime.store
    cached = read_cache(runtime)
    folders = [entry for entry in store.files.list(store.jobs) if entry.is_folder]
    ended = {f.name: old for f in folders if (old := cached.get(f.name)) and old.folder_time == f.modified}
    statuses = [old.status for old in ended.values()]
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        unknown = [folder for folder in folders if folder.name not in ended]
        statuses += filter(None, pool.map(lambda folder: _read_status(runtime, folder, ended), unknown))
    if ended != cached:
        write_cache(runtime, ended)
    if all_users:
        others = (report for report in runtime.cluster.applications() if report.user != runtime.user)
        statuses += [foreign_status(runtime, report) for report in others]
    return sorted(statuses, key=lambda s: (s.state.ended or s.state == State.RUNNING, -(s.created or 0), s.name))


def _read_status(runtime: Runtime, folder: Entry, ended: dict[str, CachedStatus]) -> JobStatus | None:
    try:
        if not (record := Records(runtime.store).latest(folder.name)):
            return None
        seen = observe(Run(runtime, record))
    except JobNotFound:  # It was deleted just now.
        return None
    except (FormatError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        log.warning("%s", error)
        name, user = folder.name, runtime.user
        return JobStatus(
            name=name, state=State.UNKNOWN, message=str(error), runtime=runtime.name, user=user, framework=""
        )
    if final_outcome(seen) and abs(time.time() - folder.modified) > _SETTLED_SECONDS:
        ended[folder.name] = CachedStatus(folder.modified, seen.status)
    return seen.status


def read_cache(runtime: Runtime) -> dict[str, CachedStatus]:
    """The cached statuses, by job name. There are none if the file is missing or damaged."""
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError, InvalidInput):
        layout, jobs = json.loads(b"".join(LocalFileSystem().read(_cache_path(runtime))))
        if layout == _LAYOUT:
            return {name: CachedStatus(changed, _status_from_list(values)) for name, (changed, values) in jobs.items()}
    return {}


def forget(runtime: Runtime, run_ids: set[str]) -> None:
    cached = read_cache(runtime)
    if (kept := {name: each for name, each in cached.items() if each.status.run_id not in run_ids}) != cached:
        write_cache(runtime, kept)


def write_cache(runtime: Runtime, jobs: dict[str, CachedStatus]) -> None:
    text = json.dumps([_LAYOUT, jobs], default=_to_list, separators=(",", ":"))
    # The cache only saves time, so a read-only home must not stop a listing.
    with contextlib.suppress(OSError):
        LocalFileSystem().publish(_cache_path(runtime), content_of(text.encode()), replace=True)


def _cache_path(runtime: Runtime) -> str:
    store = runtime.store
    return str(runtime.settings.home / "finished" / hashlib.sha256(store.uri(store.root).encode()).hexdigest())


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
        environment=lambda values: values and _from_list(Environment, values, packages=tuple, models=tuple),
    )


@cache
def _resources(text: str) -> Resources:
    return Resources(**json.loads(text))
