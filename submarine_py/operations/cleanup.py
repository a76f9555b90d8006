"""Deleting jobs, and pruning old jobs and cache entries. Outputs go only with `purge`."""

import logging
import posixpath
import time

from ..agent.filesystem import TEMPORARY_PREFIX
from ..agent.formats import FormatError, Place, record_file
from ..errors import InvalidInput, NameInUse
from ..job.model import is_name
from ..job.status import Pruned
from ..runtimes.base import Runtime
from ..staging.records import Record, Records
from . import lookup
from .run import Run
from .stop import stop

log = logging.getLogger(__name__)
_LONGEST_UPLOAD_SECONDS = 24 * 3600


def delete(runtime: Runtime, name: str, purge: bool) -> None:
    store, records = runtime.store, Records(runtime.store)
    folder = store.job_folder(name)
    numbers = records.numbers(name) if is_name(name) else []
    if not numbers and not (purge and is_name(name) and store.files.stat(folder)):
        raise lookup.not_found(runtime, name)
    try:
        history = list(records.history(name))
        if history:
            stop(Run(runtime, history[0]), None)
    except FormatError as error:
        log.warning("%s Deleting it all the same.", error)
        history = []
        runtime.release_name(name)  # Refuses if the job is live.
        store.files.delete(posixpath.join(folder, "runs"))
    if purge:
        _purge_chosen_paths(runtime, history)
    _release(runtime, name)
    for record in reversed(history):
        records.remove(record)
    for number in [] if history else numbers:
        store.files.delete(posixpath.join(folder, record_file(number)))
    if purge and not records.numbers(name):
        store.files.delete(posixpath.join(folder, "staging"))
    if not _tidy(runtime, name) and not purge:
        log.info("Its outputs stay in %s; --purge deletes them.", store.uri(posixpath.join(folder, "staging")))


def delete_run(run: Run) -> None:
    """One run alone, with no word about its outputs, which stay."""
    stop(run, None)
    _release(run.runtime, run.record.name)
    Records(run.runtime.store).remove(run.record)
    _tidy(run.runtime, run.record.name)


def delete_remains(runtime: Runtime, name: str, run_id: str) -> None:
    """Of a run that has no record."""
    runtime.store.files.delete(runtime.store.run_folder(name, run_id))
    _tidy(runtime, name)


def prune(runtime: Runtime, seconds: float, dry_run: bool) -> list[Pruned]:
    if not seconds >= 0:
        raise InvalidInput(f"The age to prune at must be 0 or more, not {seconds}.")
    now, records, pruned = time.time(), Records(runtime.store), []
    gone = set()
    for name in records.names():
        try:
            old = _old_runs(runtime, list(records.history(name)), now - seconds)
        except FormatError as error:
            log.warning("%s", error)
            continue
        for record, ended, is_latest in old:
            pruned.append(
                Pruned(
                    kind="job" if is_latest else "run",
                    name=name if is_latest else f"{name}/{record.run_id}",
                    age=now - ended,
                )
            )
            gone.add(record.run_id)
            if not dry_run:
                if is_latest:
                    _release(runtime, name)
                records.remove(record)
        if old and not dry_run:
            _tidy(runtime, name)
    return pruned + _prune_cache(runtime, gone, seconds, dry_run)


def _old_runs(runtime: Runtime, history: list[Record], cutoff: float) -> list[tuple[Record, float, bool]]:
    """Oldest first, so that an interrupted prune never makes an earlier run the latest."""
    old = []
    for record in reversed(history):
        run = Run(runtime, record)
        status = run.status() if record.created <= cutoff else None
        if not status or not status.state.ended:
            break
        ended = record.created if status.state == "UNKNOWN" else status.ended or record.created
        if ended > cutoff or (record is history[0] and run.is_live()):
            break
        old.append((record, ended, record is history[0]))
    return old


def _prune_cache(runtime: Runtime, gone: set[str], seconds: float, dry_run: bool) -> list[Pruned]:
    store, records = runtime.store, Records(runtime.store)
    entries = store.files.list(store.cache)
    try:
        # After the listing, and afresh, so that a job submitted meanwhile keeps its files.
        kept = [record for name in records.names() for record in records.history(name) if record.run_id not in gone]
    except FormatError:
        log.warning("Leaving the cache alone, since an unreadable record may need a part of it.")
        return []
    needed = {name for record in kept for name in record.cached}
    pruned = []
    for entry in entries:
        age = time.time() - entry.modified
        least = max(seconds, _LONGEST_UPLOAD_SECONDS) if entry.name.startswith(TEMPORARY_PREFIX) else seconds
        if entry.name not in needed and age >= least:
            pruned.append(Pruned(kind="cache", name=entry.name, age=age, size=entry.size))
            if not dry_run:
                store.files.delete(posixpath.join(store.cache, entry.name))
    return pruned


def _release(runtime: Runtime, name: str) -> None:
    try:
        runtime.release_name(name)
    except NameInUse:
        log.debug("Something else has the name %s by now, and is left alone.", name)


def _purge_chosen_paths(runtime: Runtime, history: list[Record]) -> None:
    """A path that the user chose goes only if this job began it, and no other job uses it."""
    records = Records(runtime.store)
    chosen = [
        r.outputs for r in history if r.outputs and r.outputs.path != runtime.store.default_checkpoint_path(r.name)
    ]
    others = [records.latest(name) for name in records.names() if name != history[0].name] if chosen else []
    for place in {place.path: place for place in chosen}.values():
        began = any(record.began_outputs and record.outputs == place for record in history)
        if not began:
            log.warning("Leaving %s: it held files before this job did. Delete it yourself.", place.path)
        elif user := next((other for other in others if other and _overlap(other.outputs, place)), None):
            log.warning("Leaving %s: the job %s uses it too.", place.path, user.name)
        else:
            runtime.locations.reopen(place).files.delete(place.path)


def _overlap(one: Place | None, other: Place) -> bool:
    return bool(
        one and one.store == other.store and posixpath.commonpath([one.path, other.path]) in (one.path, other.path)
    )


def _tidy(runtime: Runtime, name: str) -> bool:
    """Remove the job's folders where they are empty. Returns whether all were."""
    store = runtime.store
    folder = store.job_folder(name)
    if Records(store).numbers(name):
        return False
    for path in (store.default_checkpoint_path(name), f"{folder}/staging", f"{folder}/runs"):
        store.files.delete_if_empty(path)
    return store.files.delete_if_empty(folder)
