"""Copies a run's outputs to this machine, either all of them or none."""

import contextlib
import fcntl
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ..common.checkpoints.commits import finish_commits
from ..common.checkpoints.mirror import Listing, Mirror, list_snapshot
from ..common.checkpoints.scan import local_name
from ..common.files import FileSystem
from ..errors import InvalidInput, JobNotFound, SubmarineError
from ..job import JobStatus, is_name
from ..runtimes import Runtime
from . import kept_outputs
from .lookup import find_ours, name_and_run
from .run_outputs import RunOutputs
from .status.reading import detailed_status
from .trials import RunTrials

log = logging.getLogger(__name__)
_MOST_PASSES = 30
_UNFINISHED = ".submarine-download"


def download(runtime: Runtime, job: str | JobStatus, folder: Path, trial: int | str | None) -> list[Path]:
    try:
        run = find_ours(runtime, job)
    except JobNotFound:
        name, run_id = name_and_run(job)
        kept = is_name(name) and kept_outputs.folder_of(runtime, name, run_id or None)
        if not kept or trial is not None:
            raise
        files = runtime.store.files
        finish_commits(files, kept)
        return _copy(files, partial(list_snapshot, files, kept), folder, False, lambda: f"{name} has no outputs left.")
    subject, trial_folder = run.record.name, ""
    if trial is not None:
        subject = f"Trial {trial} of {subject}"
        if not (starts := RunTrials(run).find(trial, run.state()).starts):
            raise SubmarineError(f"{subject} has not started, so it has no outputs.")
        trial_folder = starts[-1].folder
    outputs = RunOutputs(run, trial_folder=trial_folder)

    def why_empty() -> str:
        why = " ".join(outputs.notices) or "A job's outputs are what its tasks write to $SUBMARINE_OUTPUT_DIR."
        return f"{subject} has no outputs in {detailed_status(run, is_latest=False).checkpoint_path}. {why}"

    copied = _copy(outputs.files, outputs.list, folder, not run.has_outcome(), why_empty)
    for notice in outputs.notices:
        log.warning("%s", notice)
    return copied


def _copy(
    files: FileSystem, listing: Callable[[], Listing], folder: Path, is_live: bool, why_empty: Callable[[], str]
) -> list[Path]:
    try:
        with _filled_atomically(folder) as unfinished:
            mirror = Mirror(files, listing, str(unfinished))
            _copy_one_snapshot(mirror, is_live)
            if not any(unfinished.iterdir()):
                raise SubmarineError(why_empty())
    except OSError as error:
        if _UNFINISHED not in str(error.filename) and not folder.is_relative_to(str(error.filename)):
            raise
        message = f"Cannot write to {folder}: {error.strerror}. Mend that, or name another folder."
        raise SubmarineError(message) from None
    return [folder / local_name(path) for path in sorted(mirror.copied)]


def _copy_one_snapshot(mirror: Mirror, is_live: bool) -> None:
    """Copies until a further listing shows no change, since a live job may commit its next snapshot meanwhile."""
    for _ in range(_MOST_PASSES):
        if not mirror.update() or not is_live:
            return
    raise SubmarineError("The job stores new snapshots faster than they can be downloaded. Try again after its end.")


@contextlib.contextmanager
def _filled_atomically(folder: Path) -> Iterator[Path]:
    """Yields a hidden folder, whose content moves to `folder` if the block raises nothing."""
    exists = os.path.lexists(folder)
    # An existing folder may be a mount point or someone's working directory, so it is filled and not replaced.
    unfinished = folder / _UNFINISHED if exists else folder.with_name(f".{folder.name[:100]}{_UNFINISHED}")
    if exists and (not folder.is_dir() or any(entry != unfinished for entry in folder.iterdir())):
        raise InvalidInput(f"{folder} exists and is not an empty folder. Name another, so that nothing is overwritten.")
    unfinished.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, lock := os.open(unfinished, os.O_RDONLY))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidInput(f"Another download is filling {folder}. Wait for it, or name another folder.") from None
        except OSError as error:
            log.debug("This file system cannot lock a folder: %s", error)
        stack.callback(shutil.rmtree, unfinished, ignore_errors=True)
        content = unfinished / "content"
        shutil.rmtree(content, ignore_errors=True)  # A killed download may have left it behind.
        content.mkdir()
        yield content
        if not exists:
            content.rename(folder)
            return
        with contextlib.ExitStack() as undo:
            for entry in list(content.iterdir()):
                undo.callback(_move_back, folder / entry.name, entry)
                entry.rename(folder / entry.name)
            undo.pop_all()


def _move_back(moved: Path, origin: Path) -> None:
    if not os.path.lexists(origin):
        moved.rename(origin)
