"""Lists the status of every job, or of every run. Those that have ended come from an index in the store."""

import contextlib
import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..common.files import Entry, FormatError
from ..common.protocol import State
from ..errors import JobNotFound, SubmarineError
from ..job import JobStatus, is_name
from ..runtimes import Phase, Report, Runtime
from ..store import Records
from . import kept_outputs
from .lookup import foreign_status, not_found
from .run import Run
from .status import index
from .status.index import IndexedJob
from .status.reading import observe
from .status.rules import final_outcome

log = logging.getLogger(__name__)
_PARALLEL_REQUESTS = 8
# A folder that changed this recently could change again and keep the same modification time.
_SETTLED_SECONDS = 2
_SUBMITS_FOR_AN_UPDATE, _UPDATE_SECONDS = 32, 1


def list_jobs(runtime: Runtime, all_users: bool) -> list[JobStatus]:
    """Each job's latest status. Jobs that have not started come first, and then the newest."""
    statuses = _Listing(runtime, index.LATEST).read()
    if all_users:
        others = [report for report in runtime.cluster.applications() if report.user != runtime.user]
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
            statuses += pool.map(lambda report: _other_users_status(runtime, report), others)
    return sorted(statuses, key=lambda s: (s.state.ended or s.state == State.RUNNING, -(s.created or 0), s.name))


def list_runs(runtime: Runtime, name: str | None) -> list[JobStatus]:
    """Every run, or those of one name, with the outputs that have outlived their records. The newest comes first."""
    statuses = _Listing(runtime, index.ALL).read(name) if name is None or is_name(name) else []
    if name is not None and not statuses:
        raise not_found(runtime, name)
    return sorted(statuses, key=lambda status: (-(status.created or status.ended or 0), status.name))


def update_now_and_then(runtime: Runtime) -> None:
    """Brings the indexes up to date after every so many submits, so that no `list` has many runs to read."""
    counter = runtime.settings.home / "submit-count"
    with contextlib.suppress(OSError, SubmarineError):
        with counter.open("ab") as file:
            file.write(b".")
        if counter.stat().st_size >= _SUBMITS_FOR_AN_UPDATE:
            counter.unlink()
            for which in (index.LATEST, index.ALL):
                _Listing(runtime, which, time.monotonic() + _UPDATE_SECONDS).read()


def _other_users_status(runtime: Runtime, report: Report) -> JobStatus:
    status = foreign_status(runtime, report)
    idle = runtime.cluster.idle_gpus(report) if report.gpus and report.phase == Phase.RUNNING else None
    return replace(status, idle_gpus=idle.idle, gpus_idle_since=idle.since) if idle else status


class _Listing:
    def __init__(self, runtime: Runtime, which: str, deadline: float = math.inf) -> None:
        """With a `deadline` it only updates the index, as far as it gets, and warns of nothing."""
        self._runtime = runtime
        self._which = which
        self._deadline = deadline
        self._records = Records(runtime.store)
        self._before = index.read(runtime.store, which)
        self._after = dict(self._before)

    def read(self, name: str | None = None) -> list[JobStatus]:
        store = self._runtime.store
        folders = {entry.name: entry for entry in store.files.list(store.jobs) if entry.is_folder}
        self._after = {known: job for known, job in self._before.items() if known in folders}
        statuses, unknown = [], []
        for folder in (each for each in folders.values() if name in (None, each.name)):
            if (old := self._before.get(folder.name)) and old.folder_time == folder.modified:
                statuses += [status for _, status in old.runs]
            else:
                unknown.append(folder)
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
            statuses += [status for runs in pool.map(self._read_job, unknown) for status in runs]
        if self._after != self._before:
            index.write(store, self._which, self._after)
        return statuses

    def _read_job(self, folder: Entry) -> list[JobStatus]:
        if time.monotonic() > self._deadline:
            return []
        try:
            numbers = self._records.numbers(folder.name)[::-1][: 1 if self._which == index.LATEST else None]
        except (PermissionError, NotADirectoryError) as error:
            return [self._unreadable(folder.name, error)]
        runs, final = self._read_runs(folder.name, numbers)
        is_whole = len(final) == len(numbers)
        if self._which == index.ALL:
            kept = kept_outputs.statuses(self._runtime, folder.name, runs)
            runs, final = runs + kept, final + [(0, status) for status in kept]
        is_settled = is_whole and abs(time.time() - folder.modified) > _SETTLED_SECONDS
        self._after.pop(folder.name, None)
        if is_settled or (final and self._which == index.ALL):
            self._after[folder.name] = IndexedJob(folder.modified if is_settled else None, final)
        return runs

    def _read_runs(self, name: str, numbers: Sequence[int]) -> tuple[list[JobStatus], list[tuple[int, JobStatus]]]:
        """Returns the runs' statuses, and those of them that are final, each with its number."""
        known = dict(self._before[name].runs) if name in self._before else {}
        runs, final, is_same_job = [], [], False
        for number in (number for number in numbers if time.monotonic() < self._deadline):
            try:
                # A deleted job's numbers are used again. But once one run is the indexed one, so are all before it.
                record = None if is_same_job and number in known else self._records.read(name, number)
                is_same_job |= bool(record and number in known and known[number].run_id == record.run_id)
                if is_same_job and number in known:
                    runs.append(known[number])
                    final.append((number, known[number]))
                elif record:
                    seen = observe(Run(self._runtime, record))
                    runs.append(seen.status)
                    final += [(number, seen.status)] if final_outcome(seen) else []
            except JobNotFound:  # It was deleted just now.
                continue
            except (FormatError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
                runs.append(self._unreadable(name, error))
        return runs, final

    def _unreadable(self, name: str, error: Exception) -> JobStatus:
        if self._deadline == math.inf:
            log.warning("%s", error)
        runtime, user = self._runtime.name, self._runtime.user
        return JobStatus(name=name, state=State.UNKNOWN, message=str(error), runtime=runtime, user=user, framework="")
