"""Makes a task's output folders hold one stored snapshot, and nothing else."""

import contextlib
import errno
import hashlib
import os
import shutil
import threading
from functools import partial
from typing import Callable, Dict, Iterator, List, Optional, Set

from ...common.checkpoints.mirror import Listing, Mirror, restore_link
from ...common.checkpoints.scan import LINK_SUFFIX, LocalFile, Scan, local_name, parents
from ...common.files import Entry, FileSystem, transfer
from ...common.files.transfer import Download, locked, node_folder
from ...common.protocol import Manifest, Plan
from ...common.system.text import from_native, to_bytes, to_native
from ..inputs.disk_room import DiskRoom
from .disk import Disk, Restored
from .watching import Watcher

_TRIES = 20


def of_run(listing: Listing, plan: Plan, manifest: Optional[Manifest], escape: Callable[[str], str]) -> Listing:
    """What the run has stored itself, and what it resumes from."""
    written, empty = (manifest.written, set(manifest.folders)) if manifest else ({}, set())
    passed_over = set(plan.not_resumed).union(*map(parents, plan.not_resumed))
    own = {
        path: (source, entry)
        for path, (source, entry) in listing.items()
        if entry.version in written.get(escape(path), ())
        or (entry.is_folder and escape(path) in empty)
        or (plan.resume and path not in passed_over)
    }
    return {**{folder: listing[folder] for path in own for folder in parents(path)}, **own}


class Restorer:
    def __init__(
        self, disk: Disk, files: FileSystem, patience: float, cancelled: threading.Event, room: DiskRoom
    ) -> None:
        self._room = room
        self._disk = disk
        self._files = files
        self._patience = patience
        self._cancelled = cancelled
        # Links that lead out of the folder.
        self._unrestorable: Set[str] = set()
        self._foreign = tuple(f"{root.folder}/" for root in disk.roots if not root.is_restored)

    def restore(self, listing: Callable[[], Listing], held: Dict[str, Restored], is_shared: bool) -> None:
        """Makes the folders hold the snapshot. `held` has each local file's stored version, and is updated.

        With `is_shared`, other tasks on this node need the same files.
        """
        for _ in range(_TRIES):
            stored = transfer.despite_outages(listing, self._patience, self._cancelled)
            missing = self._remove_the_rest(stored, held)
            if not missing:
                return self._date_folders(stored)
            try:
                self._fetch({path: stored[path] for path in missing}, held, is_shared)
            except OSError as error:
                # Otherwise a running job has committed its next snapshot, which the next listing shows.
                if error.errno not in (errno.ENOENT, errno.ESTALE):
                    raise
        raise OSError(errno.ESTALE, "the checkpoint path keeps changing, or cannot be restored here")

    def _remove_the_rest(self, stored: Listing, held: Dict[str, Restored]) -> List[str]:
        """Removes what is not in the snapshot. Returns the files to fetch."""
        for root in self._disk.roots:
            if root.is_restored and os.path.islink(root.folder):
                os.unlink(root.folder)
            if root.is_restored and os.path.realpath(root.folder) != root.folder:
                raise OSError(errno.ELOOP, "a folder above it has become a link", root.folder)
        os.makedirs(self._disk.roots[0].folder, exist_ok=True)
        scan, was_held = self._disk.scan(held), dict(held)
        held.clear()
        for path, file in scan.files.items():
            version = stored[path][1].version if path in stored else ""
            if scan.sources[path].startswith(self._foreign) or was_held.get(path) == Restored(file, version):
                held[path] = Restored(file, version)
            else:
                os.unlink(scan.sources[path])
        for path in scan.skipped.keys() - map(local_name, self._unrestorable):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                os.unlink(self._disk.place_of(path)[1])
        folders = {path for path, (_, entry) in stored.items() if entry.is_folder}
        for path in sorted(scan.folders - folders, reverse=True):
            with contextlib.suppress(OSError):
                os.rmdir(self._disk.place_of(path)[1])
        for path in sorted(folders):
            os.makedirs(self._disk.place_of(path)[1], exist_ok=True)
        return sorted(stored.keys() - folders - held.keys() - self._unrestorable)

    def _fetch(self, missing: Listing, held: Dict[str, Restored], is_shared: bool) -> None:
        downloads = [
            Download(source, from_native(self._disk.place_of(path)[1]), entry.size, entry.modified, _mode(entry))
            for path, (source, entry) in missing.items()
            if not path.endswith(LINK_SUFFIX)
        ]
        self._fetch_through_node(downloads) if is_shared and downloads else self._download(downloads)
        scan = Scan()
        for path, (source, entry) in missing.items():
            root, target = self._disk.place_of(path)
            if path.endswith(LINK_SUFFIX):
                step = partial(restore_link, self._files, source, entry, target, root)
                transfer.despite_outages(step, self._patience, self._cancelled)
        # Only now, since a link may lead to another.
        for path, (_, entry) in missing.items():
            root, target = self._disk.place_of(path)
            scan.add(local_name(path), target, root)
            if path in scan.files:
                held[path] = Restored(scan.files[path], entry.version)
            else:
                self._unrestorable.add(path)

    def _download(self, downloads: List[Download]) -> None:
        self._room.download(self._files, downloads, lambda size: None, self._cancelled, self._patience)

    def _fetch_through_node(self, downloads: List[Download]) -> None:
        """Fetches files once for each node, and copies them, as hard links would share the tasks' writes."""
        folder = f"{node_folder()}/snapshot"
        names = (hashlib.sha256(to_bytes(f"{each.source} {each.size} {each.modified}")) for each in downloads)
        shared = [each._replace(target=f"{folder}/{name.hexdigest()}") for each, name in zip(downloads, names)]
        with locked(f"{folder}.lock", self._cancelled):
            self._download([each for each in shared if not os.path.exists(to_native(each.target))])
            self._room.check(self._disk.roots[0].folder, sum(each.size for each in downloads))
            for copy, download in zip(shared, downloads):
                os.makedirs(os.path.dirname(to_native(download.target)), exist_ok=True)
                shutil.copy2(to_native(copy.target), to_native(download.target))

    def _date_folders(self, stored: Listing) -> None:
        """Gives each folder the time of its files, by which scripts find the oldest checkpoint."""
        times: Dict[str, float] = {}
        for path, (_, entry) in stored.items():
            for folder in () if entry.is_folder else parents(path):
                times[folder] = max(times.get(folder, 0), entry.modified)
        for folder, modified in times.items():
            with contextlib.suppress(OSError):
                os.utime(self._disk.place_of(folder)[1], (modified, modified))


def drop_node_copy() -> None:
    """Deletes the node's copy of the snapshot. Call it once every task has restored."""
    folder = f"{node_folder()}/snapshot"
    with locked(f"{folder}.lock", threading.Event()):
        shutil.rmtree(to_native(folder), ignore_errors=True)


class Follower(Mirror):
    """Keeps fetching the other tasks' checkpoints for an evaluator, and leaves the files that it wrote itself."""

    def __init__(
        self, files: FileSystem, listing: Callable[[], Listing], root: str, watcher: Watcher, lock: threading.Lock
    ) -> None:
        super().__init__(files, listing, from_native(root))
        self._root = root
        self._watcher = watcher
        self._lock = lock

    @contextlib.contextmanager
    def _changing(self, path: str, entry: Optional[Entry]) -> Iterator[bool]:
        with self._lock:
            known = self._watcher.restored.get(path)
            is_own = self._look_at(path) not in (None, known and known.file)
            if not is_own and not (known and entry and known.version == entry.version):
                self._watcher.fetching.add(path)
        if path not in self._watcher.fetching:
            yield False
            return
        try:
            yield True
            with self._lock:
                self._watcher.adopt(path, self._look_at(path), entry.version if entry else "")
        finally:
            with self._lock:
                self._watcher.fetching.discard(path)

    def _look_at(self, path: str) -> Optional[LocalFile]:
        scan = Scan()
        scan.add(local_name(path), os.path.join(self._root, to_native(local_name(path))), self._root)
        return scan.files.get(path)


def _mode(entry: Entry) -> int:
    return 0o777 if entry.executable else 0o666
