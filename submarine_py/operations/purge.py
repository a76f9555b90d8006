"""Deletes a job's outputs, but only the files that it wrote and that nobody has changed since."""

import contextlib
import logging
import math
import os
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from ..common.checkpoints.scan import parents
from ..common.files import TEMPORARY_PREFIX, Entry, FileSystem
from ..common.protocol import Manifest, StorePath, name_list
from ..common.protocol.snapshots import CONFLICTS
from ..runtimes import Runtime
from ..store import ManifestFolder, Manifests, Records, checkpoint_paths, new_run_id
from .run import Run
from .run_outputs import period_of

log = logging.getLogger(__name__)
# A later run moves a file into such a folder if it needs the file's path.
_DISPLACED = re.compile(rf"{CONFLICTS}/\d{{8}}-\d{{6}}-\w+/")


def purge(runtime: Runtime, name: str, runs: Sequence[Run], run_ids: Collection[str]) -> None:
    """Deletes the outputs of `run_ids`, with or without records, and of deleted runs in the default checkpoint path."""
    store, manifests = runtime.store, Manifests(runtime.store)
    staging = store.location(posixpath.dirname(store.default_checkpoint_path(name))).place
    manifests.take_back(name)
    stored = {folder: manifests.read(folder) for folder in manifests.folders() if folder.job == name}
    own = {
        folder: listed
        for folder, listed in stored.items()
        if folder.run_id in run_ids or all(checkpoint_paths.is_default(store, name, each.outputs) for each in listed)
    }
    evidence = [*(each for listed in own.values() for each in listed), *filter(None, map(_unlisted_outputs, runs))]
    if not runs and not own:
        # The Java client submitted this job, or release 0.1 deleted it. No manifest lists what it wrote.
        evidence = [Manifest(staging, {}, {}, [], [0, sys.float_info.max])]
    by_place = defaultdict[str, list[Manifest]](list)
    for manifest in evidence:
        by_place[repr(manifest.outputs)].append(manifest)
    deletion = _Deletion(runtime, name, {*run_ids, *(folder.run_id for folder in own)})
    for listed in by_place.values():
        for path in checkpoint_paths.possible_paths(store, listed[0].outputs):
            deletion.clear(listed[0].outputs._replace(path=path), listed)
    deletion.warn_of_kept_files()
    for folder in own:
        manifests.remove(folder)
    if not store.files.delete_if_empty(staging.path) and store.files.stat(staging.path):
        # An empty manifest keeps a later purge from taking the remaining files for those of a job with no manifest.
        default = store.location(store.default_checkpoint_path(name)).place
        with contextlib.suppress(OSError):
            manifests.add(ManifestFolder(name, new_run_id()), Manifest(default, {}, {}, []))


def prepare_manifests_for_removal(run: Run) -> None:
    """Leaves only the manifests that a later purge or download needs, before the run's record is removed."""
    store, record, manifests = run.runtime.store, run.record, Manifests(run.runtime.store)
    # A full disk, or a checkpoint path that is out of reach, must not keep a job from being deleted.
    with contextlib.suppress(OSError):
        listed = manifests.read(record.manifest_folder)
        if listed and not any(_has_files_left(run.runtime, manifest) for manifest in listed):
            manifests.remove(record.manifest_folder)
            listed = []
        is_listed = listed and record.lists_outputs
        if record.outputs and not is_listed and checkpoint_paths.is_default(store, record.name, record.outputs):
            folders = checkpoint_paths.possible_paths(store, record.outputs)
            if any(map(store.files.list, folders)) and (manifest := _unlisted_outputs(run)):
                manifests.add(record.manifest_folder, manifest)


def put_away_manifests(runtime: Runtime, cutoff: float, removed: set[str]) -> None:
    """Clears away the manifests of jobs that have no record, if they are of `removed` runs or older than `cutoff`.

    One that lists files in the default checkpoint path moves beside those, since a later purge goes by it. One stays
    where another job's purge can reach its files, since that purge must leave them.
    """
    store, manifests, records = runtime.store, Manifests(runtime.store), Records(runtime.store)
    old = [folder for folder, changed in manifests.folders().items() if folder.run_id in removed or changed <= cutoff]
    orphans = [folder for folder in old if not records.numbers(folder.job)]
    in_use = [record.outputs for name in records.names() for record in records.readable(name)] if orphans else []
    for folder in orphans:
        places = [manifest.outputs for manifest in manifests.read(folder)]
        is_default = all(checkpoint_paths.is_default(store, folder.job, place) for place in places)
        # A default checkpoint path can be purged even after its job's records are gone.
        others = in_use if is_default else [*in_use, store.location(store.jobs).place]
        is_needed = any(_overlap(place, other) for place in places for other in others if other)
        if not is_needed and not (is_default and manifests.move_beside_outputs(folder)):
            manifests.remove(folder)


def _overlap(first: StorePath, second: StorePath) -> bool:
    """Whether one of the folders is the other, or lies inside it."""
    paths = [checkpoint_paths.real_path(first), checkpoint_paths.real_path(second)]
    return first.store == second.store and posixpath.commonpath(paths) in paths


def _has_files_left(runtime: Runtime, manifest: Manifest) -> bool:
    files = runtime.locations.reopen(manifest.outputs).files
    listed = [*manifest.written.items(), *manifest.fetched.items(), *((folder, []) for folder in manifest.folders)]
    return any(
        (entry := files.stat(posixpath.join(folder, path))) and (entry.is_folder or entry.version in versions)
        for folder in checkpoint_paths.possible_paths(runtime.store, manifest.outputs)
        for path, versions in listed
    )


def _unlisted_outputs(run: Run) -> Manifest | None:
    """A manifest of the run's period. If only this job uses the folder, files of that period are the run's."""
    record = run.record
    if not record.outputs:
        return None
    is_its_own = record.began_outputs or checkpoint_paths.is_default(run.runtime.store, record.name, record.outputs)
    period = period_of(run) if is_its_own and not record.lists_outputs else None
    return Manifest(record.outputs, {}, {}, [], [min(time, sys.float_info.max) for time in period] if period else None)


class _Deletion:
    def __init__(self, runtime: Runtime, name: str, run_ids: Collection[str]) -> None:
        self._runtime = runtime
        self._name = name
        self._temporaries = tuple(TEMPORARY_PREFIX + run_id for run_id in run_ids)
        # Each kept file's checkpoint path, path and reason. The key is the real path, since checkpoint paths can nest.
        self._left: dict[str, tuple[StorePath, str, str]] = {}

    def clear(self, place: StorePath, manifests: list[Manifest]) -> None:
        files = self._runtime.locations.reopen(place).files
        entries = dict(_walk(files, place.path))
        versions = {(path, each) for m in manifests for path, listed in m.written.items() for each in listed}
        periods = [manifest.period for manifest in manifests if manifest.period]
        in_period = {path for path, e in entries.items() if any(a <= e.modified <= b for a, b in periods)}
        written = {
            path
            for path, entry in entries.items()
            if {(path, entry.version), (_DISPLACED.sub("", path), entry.version)} & versions
        }
        written |= {path for path in entries if path.startswith(self._temporaries)}
        guessed = {path for path in in_period - written if not entries[path].is_folder}
        why_left = self._reasons_to_leave(place, entries, written, guessed)
        emptied = {*(folder for manifest in manifests for folder in manifest.folders), *(in_period - guessed - written)}
        for path, entry in entries.items():
            full = posixpath.join(place.path, path)
            key = full if place.store else os.path.join(os.path.realpath(place.path), path)
            if (path in written or path in guessed) and path not in why_left:
                files.delete(full)
                emptied.update(parents(path))
                self._left.pop(key, None)
            elif not entry.is_folder:
                self._left[key] = place, path, why_left.get(path, f"not written by {self._name}, or changed since")
        for folder in sorted(emptied.union(*map(parents, emptied)), reverse=True):
            files.delete_if_empty(posixpath.join(place.path, folder))
        files.delete_if_empty(place.path)

    def warn_of_kept_files(self) -> None:
        groups = defaultdict[tuple[str, str], list[str]](list)
        for place, path, why in self._left.values():
            groups[place.path, why].append(path)
        for (folder, why), paths in sorted(groups.items()):
            log.warning("Leaving %s in %s: %s.", name_list(paths), folder, why)

    def _reasons_to_leave(
        self, place: StorePath, entries: dict[str, Entry], written: set[str], guessed: set[str]
    ) -> dict[str, str]:
        manifests = Manifests(self._runtime.store)
        users = manifests.owners([entries[path] for path in written], lambda f: f.resumed and f.job != self._name, True)
        users |= manifests.owners([entries[path] for path in guessed], lambda f: f.job != self._name, True)
        reasons = {path: f"the job {users[entry].job} uses it too" for path, entry in entries.items() if entry in users}
        for other in self._other_runs(place) if guessed - reasons.keys() else ():
            began, ended = period_of(other) or (other.record.created, math.inf)
            # Release 0.1 does not record whether a run resumed.
            since = began if other.record.lists_outputs and not other.record.resumed else 0
            theirs = (path for path in guessed if since <= entries[path].modified <= ended)
            reasons |= dict.fromkeys(theirs, f"the job {other.record.name} uses it too")
        return reasons

    def _other_runs(self, place: StorePath) -> Iterator[Run]:
        """Other jobs' runs whose checkpoint path is inside this one, or contains it."""
        store = self._runtime.store
        records = Records(store)
        for record in (each for name in records.names() if name != self._name for each in records.readable(name)):
            if (other := record.outputs) and other.store == place.store:
                moved = (other._replace(path=path) for path in checkpoint_paths.possible_paths(store, other))
                if any(_overlap(place, each) for each in moved):
                    yield Run(self._runtime, record)


def _walk(files: FileSystem, folder: str, prefix: str = "") -> Iterator[tuple[str, Entry]]:
    """Walks a folder. Unlike `FileSystem.walk`, it includes temporary files and never follows a link."""
    with contextlib.suppress(NotADirectoryError):
        for entry in files.list(folder):
            yield prefix + entry.name, entry._replace(is_folder=entry.is_folder and not entry.is_link)
            if entry.is_folder and not entry.is_link:
                yield from _walk(files, posixpath.join(folder, entry.name), f"{prefix}{entry.name}/")
