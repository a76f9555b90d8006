"""Finds the outputs in a job's own folder whose runs have no record any more, as after a prune."""

import posixpath
from collections.abc import Sequence

from ..common.protocol import State
from ..common.protocol.formats import DEFAULT_CHECKPOINT_PATH
from ..job import JobStatus
from ..runtimes import Runtime

_MESSAGE = "Its record was removed, and its outputs are kept."


def statuses(runtime: Runtime, name: str, recorded: Sequence[JobStatus]) -> list[JobStatus]:
    """One status for each such folder, the newest first. That of the job's last run has no id."""
    store, found = runtime.store, []
    staging, default = posixpath.split(store.default_checkpoint_path(name))
    owned = {run.run_id for run in recorded}
    owned |= {"" for run in recorded if (run.checkpoint_path or "").endswith(f"/{name}/{DEFAULT_CHECKPOINT_PATH}")}
    for entry in store.files.list(staging):
        run_id, path = entry.name.removeprefix(default).removeprefix("-"), posixpath.join(staging, entry.name)
        if entry.is_folder and entry.name.startswith(default) and run_id not in owned and store.files.list(path):
            status = JobStatus(
                name=name,
                run_id=run_id,
                state=State.UNKNOWN,
                message=_MESSAGE,
                runtime=runtime.name,
                user=runtime.user,
                framework="",
                ended=entry.modified,
                checkpoint_path=store.uri(path),
            )
            found.append(status)
    return sorted(found, key=lambda status: (not status.run_id, status.ended or 0), reverse=True)


def folder_of(runtime: Runtime, name: str, run_id: str | None) -> str | None:
    """The folder that is kept of that run or, with None, the newest one."""
    kept = next((each for each in statuses(runtime, name, []) if run_id in (None, each.run_id)), None)
    return f"{runtime.store.default_checkpoint_path(name)}-{kept.run_id}".removesuffix("-") if kept else None
