"""The status of every job. A finished job never changes, so it is read from the store only once."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor

from ..common.files import Entry, FormatError
from ..common.protocol import State
from ..errors import JobNotFound
from ..job import JobStatus
from ..runtimes import Runtime
from ..store import Records
from .run import Run
from .status.finished import Finished, recall, remember
from .status.foreign import foreign_status
from .status.reading import observe
from .status.rules import final_outcome

log = logging.getLogger(__name__)
_PARALLEL_REQUESTS = 8
# A folder this young could change again and keep its time.
_SETTLED_SECONDS = 2


def list_jobs(runtime: Runtime, all_users: bool) -> list[JobStatus]:
    """Jobs that have not started come first, and then the newest."""
    store = runtime.store
    remembered = recall(runtime)
    folders = [entry for entry in store.files.list(store.jobs) if entry.is_folder]
    finished = {f.name: old for f in folders if (old := remembered.get(f.name)) and old.folder_time == f.modified}
    statuses = [old.status for old in finished.values()]
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        unknown = [folder for folder in folders if folder.name not in finished]
        statuses += filter(None, pool.map(lambda folder: _read(runtime, folder, finished), unknown))
    if finished != remembered:
        remember(runtime, finished)
    if all_users:
        others = (report for report in runtime.cluster.applications() if report.user != runtime.user)
        statuses += [foreign_status(runtime, report) for report in others]
    return sorted(statuses, key=lambda s: (s.state.ended or s.state == State.RUNNING, -(s.created or 0), s.name))


def _read(runtime: Runtime, folder: Entry, finished: dict[str, Finished]) -> JobStatus | None:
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
    if final_outcome(seen.evidence) and abs(time.time() - folder.modified) > _SETTLED_SECONDS:
        finished[folder.name] = Finished(folder.modified, seen.status)
    return seen.status
