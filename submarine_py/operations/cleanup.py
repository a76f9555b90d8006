"""Deletes jobs, and prunes old runs and cache entries. Outputs are deleted only by a purge."""

import contextlib
import logging
import posixpath
import time

from ..common.files import TEMPORARY_PREFIX, FormatError
from ..common.protocol import State
from ..common.protocol.formats import record_file
from ..common.protocol.run_folder import UNPACKED_SUFFIX
from ..errors import InvalidInput, JobNotFound, NameInUse
from ..job import Pruned, is_name
from ..runtimes import Runtime
from ..store import Record, Records
from ..store.environments import Environments
from . import lookup, purge
from .run import Run
from .status import index
from .status.reading import clear_checkpoint_path, observe
from .stop import stop_even_if_unreadable
from .submitting.stored_job import JOB_FILE, StoredJob

log = logging.getLogger(__name__)
_LONGEST_UPLOAD_SECONDS = 24 * 3600


def delete(runtime: Runtime, name: str, with_outputs: bool) -> None:
    store, records = runtime.store, Records(runtime.store)
    folder = store.job_folder(name)
    # The folders are listed first, since a concurrent submit writes its record before its folder.
    run_ids, numbers = (records.run_ids(name), records.numbers(name)) if is_name(name) else ([], [])
    if not (numbers or run_ids or (with_outputs and is_name(name) and store.files.stat(folder))):
        raise lookup.not_found(runtime, name)
    runs = [Run(runtime, record) for record in records.readable(name)]
    unrecorded = sorted(set(run_ids) - {run.record.run_id for run in runs})
    unreadable = sorted(set(numbers) - {run.record.number for run in runs})
    for number in unreadable:
        log.warning("Cannot read %s. Deleting it all the same.", store.uri(f"{folder}/{record_file(number)}"))
    for run in [*runs[:1], *(Run.without_record(runtime, name, run_id) for run_id in unrecorded)]:
        stop_even_if_unreadable(run)
    if with_outputs:
        purge.purge(runtime, name, runs, {*run_ids, *(run.record.run_id for run in runs)})
    uploads = {path for run in runs for path in _uploads_of(run)} if with_outputs else set()
    _release_name(runtime, name)
    for run in reversed(runs):
        _remove(run, keeps_outputs=not with_outputs)
    for path in [*map(record_file, unreadable), *(f"runs/{run_id}" for run_id in unrecorded)]:
        store.files.delete(posixpath.join(folder, path))
    if uploads and (needed := _needed_uploads(runtime, set())) is not None:
        for upload in uploads - needed:
            store.delete_upload(upload)
    if not _remove_empty_folders(runtime, name) and not with_outputs:
        log.info("Its outputs stay in %s; --purge deletes them.", store.uri(posixpath.join(folder, "staging")))


def _uploads_of(run: Run) -> set[str]:
    """The cache entries with the user's own files. Ours stay, since every submit needs them."""
    with contextlib.suppress(FormatError):
        if stored := run.load(JOB_FILE, StoredJob):
            return {posixpath.basename(file.path) for file in stored.kept.values()}.intersection(run.record.cached)
    return set(run.record.cached)


def delete_run(run: Run) -> None:
    """Deletes one run, and silently keeps its outputs."""
    stop_even_if_unreadable(run)
    _release_name(run.runtime, run.record.name)
    _remove(run)
    _remove_empty_folders(run.runtime, run.record.name)


def _remove(run: Run, keeps_outputs: bool = True) -> None:
    if keeps_outputs:
        # A task that YARN lost or forgot may have uploaded after everyone else had cleared up.
        clear_checkpoint_path(run)
        purge.prepare_manifests_for_removal(run)
    Records(run.runtime.store).remove(run.record)


def delete_remains(runtime: Runtime, name: str, run_id: str) -> None:
    """Deletes the folder of a run that has no record."""
    runtime.store.files.delete(runtime.store.run_folder(name, run_id))
    _remove_empty_folders(runtime, name)


def prune(runtime: Runtime, seconds: float, dry_run: bool) -> list[Pruned]:
    if not seconds >= 0:
        raise InvalidInput(f"The age to prune at must be 0 or more, not {seconds}.")
    now, records, pruned, removed = time.time(), Records(runtime.store), [], set()
    for name in records.names():
        try:
            old = _old_runs(runtime, list(records.history(name)), now - seconds)
        except (FormatError, JobNotFound) as error:
            log.warning("%s", error)
            continue
        for record, ended, is_latest in old:
            kind, label = ("job", name) if is_latest else ("run", f"{name}/{record.run_id}")
            pruned.append(Pruned(kind=kind, name=label, age=now - ended))
            removed.add(record.run_id)
            if not dry_run:
                if is_latest:
                    _release_name(runtime, name)
                _remove(Run(runtime, record))
        if old and not dry_run:
            _remove_empty_folders(runtime, name)
    if not dry_run:
        purge.put_away_manifests(runtime, now - seconds, removed)
        index.forget(runtime.store, removed)
    return pruned + _prune_cache(runtime, removed, seconds, dry_run)


def _old_runs(runtime: Runtime, history: list[Record], cutoff: float) -> list[tuple[Record, float, bool]]:
    """The runs that ended before `cutoff`, oldest first, so that an interrupted prune never changes the latest."""
    old = []
    for record in reversed(history):
        run = Run(runtime, record)
        status = observe(run).status if record.created <= cutoff else None
        if not status or not status.state.ended:
            break
        ended = record.created if status.state == State.UNKNOWN else status.ended or record.created
        if ended > cutoff or (record is history[0] and run.is_live()):
            break
        old.append((record, ended, record is history[0]))
    return old


def _needed_uploads(runtime: Runtime, removed: set[str]) -> set[str] | None:
    """The cache entries of all runs but the `removed`, or None if that cannot be told."""
    records = Records(runtime.store)
    try:
        kept = [record for name in records.names() for record in records.history(name) if record.run_id not in removed]
    except FormatError:
        log.warning("Leaving the cache alone, since an unreadable record may need a part of it.")
        return None
    return {name for record in kept for name in record.cached}


def _prune_cache(runtime: Runtime, removed: set[str], seconds: float, dry_run: bool) -> list[Pruned]:
    store = runtime.store
    entries = [entry for entry in store.files.list(store.cache) if not entry.name.endswith(UNPACKED_SUFFIX)]
    # The records are read again after the listing, so that a job submitted meanwhile keeps its files.
    if (needed := _needed_uploads(runtime, removed)) is None:
        return []
    pruned = []
    for entry in entries:
        age = time.time() - entry.modified
        least = max(seconds, _LONGEST_UPLOAD_SECONDS) if entry.name.startswith(TEMPORARY_PREFIX) else seconds
        if entry.name not in needed and age >= least:
            pruned.append(Pruned(kind="cache", name=entry.name, age=age, size=entry.size))
            if not dry_run:
                store.delete_upload(entry.name)
    left = {entry.name for entry in entries} - {each.name for each in pruned}
    for stored, _ in () if dry_run or not pruned else Environments(store).list():
        if left.isdisjoint(stored.cached):
            Environments(store).remove(stored.environment)
    return pruned


def _release_name(runtime: Runtime, name: str) -> None:
    with contextlib.suppress(NameInUse):  # Another application has taken the name.
        runtime.release_name(name)


def _remove_empty_folders(runtime: Runtime, name: str) -> bool:
    """Removes those of the job's folders that are empty. Returns whether all were."""
    store = runtime.store
    folder = store.job_folder(name)
    if Records(store).numbers(name):
        return False
    for path in (store.default_checkpoint_path(name), f"{folder}/staging", f"{folder}/runs"):
        store.files.delete_if_empty(path)
    return store.files.delete_if_empty(folder)
