"""The status of every job. A finished job never changes, so it is read from the store only once."""

import contextlib
import hashlib
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ..agent.filesystem import Entry, LocalFileSystem
from ..agent.formats import FormatError, Outcome, RunState
from ..job.status import JobStatus, State
from ..runtimes.base import Runtime
from ..staging.records import Record, Records
from .foreign import foreign_status
from .run import Run
from .summary import summarize

log = logging.getLogger(__name__)
_PARALLEL_REQUESTS = 8
# A folder this young could change again and keep its time.
_SETTLED_SECONDS = 2


class _Finished(NamedTuple):
    folder_time: float
    """A rerun adds a record, and so changes the time of the job's folder."""
    record: Record
    state: RunState | None
    outcome: Outcome


class _Memory(NamedTuple):
    jobs: dict[str, _Finished]


def list_jobs(runtime: Runtime, all_users: bool) -> list[JobStatus]:
    """Jobs that have not started come first, and then the newest."""
    store = runtime.store
    memory_file = str(runtime.settings.home / "finished" / hashlib.sha256(store.uri(store.root).encode()).hexdigest())
    remembered = _Memory({})
    with contextlib.suppress(OSError, FormatError):
        remembered = LocalFileSystem().load(memory_file, _Memory) or remembered
    folders = [entry for entry in store.files.list(store.jobs) if entry.is_folder]
    finished = {f.name: old for f in folders if (old := remembered.jobs.get(f.name)) and old.folder_time == f.modified}
    statuses = [summarize(runtime, old.record, old.state, None, old.outcome) for old in finished.values()]
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        unknown = [folder for folder in folders if folder.name not in finished]
        statuses += filter(None, pool.map(lambda folder: _read(runtime, folder, finished), unknown))
    if finished != remembered.jobs:
        with contextlib.suppress(OSError):
            LocalFileSystem().save(memory_file, _Memory(finished), replace=True)
    if all_users:
        statuses += [foreign_status(runtime, other) for other in runtime.applications() if other.user != runtime.user]
    return sorted(statuses, key=lambda s: (s.state.ended or s.state == State.RUNNING, -(s.created or 0), s.name))


def _read(runtime: Runtime, folder: Entry, finished: dict[str, _Finished]) -> JobStatus | None:
    try:
        record = Records(runtime.store).latest(folder.name)
        if not record:
            return None
        run = Run(runtime, record)
        seen = run.observe()
    except (FormatError, PermissionError) as error:
        log.warning("%s", error)
        return JobStatus(
            name=folder.name,
            state=State.UNKNOWN,
            message=str(error),
            runtime=runtime.name,
            user=runtime.user,
            framework="",
        )
    if seen.outcome and seen.is_final and abs(time.time() - folder.modified) > _SETTLED_SECONDS:
        finished[folder.name] = _Finished(folder.modified, run.record, seen.state, seen.outcome)
    return seen.status
