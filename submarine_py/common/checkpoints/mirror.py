"""Copies from checkpoint paths to a local folder: one job's outputs, or the event files of all of a user's jobs."""

import contextlib
import logging
import os
import posixpath
from functools import partial
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

from ..files import Content, Entry, FileSystem, FormatError, Json, LocalFileSystem
from ..protocol import RunState, StorePath, formats
from ..protocol.snapshots import is_beside_snapshot
from ..system.text import to_native
from .scan import LINK_SUFFIX, in_the_way, is_event_file, local_name, parents

log = logging.getLogger(__name__)
_MOST_PASSES_SKIPPED = 20
# Where each file or folder is stored, by its local path.
Listing = Dict[str, Tuple[str, Entry]]
_ATTEMPTS = 5


def list_outputs(files: FileSystem, remote: str, wanted: Callable[[str], bool] = lambda path: True) -> Listing:
    found = ((files.unescape(path), posixpath.join(remote, path), entry) for path, entry in files.walk(remote))
    return {path: (source, entry) for path, source, entry in found if wanted(path)}


def list_snapshot(files: FileSystem, folder: str) -> Listing:
    """Lists all that the folder holds, without our own folders beside the snapshot."""
    found = files.walk(folder, is_wanted=lambda path: not is_beside_snapshot(path))
    return {files.unescape(path): (posixpath.join(folder, path), entry) for path, entry in found}


def event_mirror(files: FileSystem, remote: str, local: str) -> "Mirror":
    return Mirror(files, partial(list_outputs, files, remote, is_event_file), local)


class Mirror:
    def __init__(self, files: FileSystem, listing: Callable[[], Listing], local: str) -> None:
        self._files = files
        self._listing = listing
        self._local = local
        self.copied: Dict[str, Entry] = {}

    def update(self) -> bool:
        """Fetches what is new, oldest first, and deletes what is gone. Returns whether anything changed."""
        for _ in range(_ATTEMPTS - 1):
            # A running job deleted it after our listing, so there is something newer.
            with contextlib.suppress(FileNotFoundError):
                return self._update()
        return self._update()

    @contextlib.contextmanager
    def _changing(self, path: str, entry: Optional[Entry]) -> Iterator[bool]:
        """Wraps each fetch and, with no entry, each deletion. It yields whether that may be done."""
        yield True

    def _update(self) -> bool:
        listing = self._listing()
        files = {path: entry for path, (_, entry) in listing.items() if not entry.is_folder}
        # Old event files stay, since TensorBoard still shows them.
        gone = [path for path in self.copied if path not in files and not is_event_file(path)]
        self._delete(in_the_way(gone, listing))
        for path in sorted(listing.keys() - files.keys()):
            os.makedirs(to_native(posixpath.join(self._local, path)), exist_ok=True)
        new = {path for path, entry in files.items() if self.copied.get(path) != entry}
        # Links come last, so that nothing is written through one.
        for path in sorted(new, key=lambda path: (path.endswith(LINK_SUFFIX), files[path].modified, path)):
            with self._changing(path, files[path]) as is_allowed:
                if is_allowed and not self._append(path, *listing[path]):
                    fetch(self._files, *listing[path], self._local, path)
            self.copied[path] = files[path]
        # Old checkpoints would fill the disk.
        self._delete([path for path in gone if path in self.copied])
        return bool(new or gone)

    def _append(self, path: str, source: str, entry: Entry) -> bool:
        """Appends to an event file, if it only grew. TensorBoard keeps it open, and would not notice a new file."""
        target = posixpath.join(self._local, path)
        here = LocalFileSystem().stat(target) if path in self.copied and is_event_file(path) else None
        if here and here.size < entry.size:
            with open(to_native(target), "ab") as file:
                file.writelines(self._files.read(source, here.size))
        return bool(here and here.size <= entry.size)

    def _delete(self, paths: List[str]) -> None:
        for path in paths:
            del self.copied[path]
            target = to_native(posixpath.join(self._local, local_name(path)))
            with self._changing(path, None) as is_allowed, contextlib.suppress(FileNotFoundError, IsADirectoryError):
                if is_allowed:
                    os.unlink(target)
            for folder in parents(path):
                LocalFileSystem().delete_if_empty(posixpath.join(self._local, folder))


def fetch(files: FileSystem, source: str, entry: Entry, local: str, path: str) -> None:
    target = posixpath.join(local, local_name(path))
    LocalFileSystem().delete_if_empty(target)  # It was a folder before.
    if path.endswith(LINK_SUFFIX):
        restore_link(files, source, entry, to_native(target), to_native(local))
        return
    mode = 0o777 if entry.executable else 0o666
    LocalFileSystem().publish(target, Content(partial(files.read, source)), replace=True, mode=mode)
    # Scripts find the latest checkpoint by its time.
    os.utime(to_native(target), (entry.modified, entry.modified))


def restore_link(files: FileSystem, source: str, entry: Entry, path: str, root: str) -> None:
    link = os.fsdecode(b"".join(files.read(source)) if entry.size < 4096 else b"")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        root, target = os.path.realpath(root), os.path.realpath(os.path.join(os.path.dirname(path), link))
        if not link or os.path.commonpath([root, target]) != root:
            raise ValueError("it leads out of the folder")
        if os.path.islink(path):
            os.unlink(path)
        os.symlink(link, path)
    except (FileExistsError, ValueError) as error:
        log.warning("Cannot restore the link %s: %s", os.path.basename(path), getattr(error, "strerror", error))


class _Record(NamedTuple):
    """The part of the client's job record that matters here."""

    number: int
    run_id: str
    outputs: Optional[StorePath] = None


class _Watch:
    """When to look at a job next: less often while nothing changes, and never once it has ended."""

    def __init__(self, mirror: Mirror, has_ended: Callable[[], bool]) -> None:
        self._mirror = mirror
        self._has_ended = has_ended
        self._idle_passes = 0
        self._to_skip: float = 0

    def update(self) -> None:
        if self._to_skip >= 1:
            self._to_skip -= 1
            return
        self._to_skip = min(self._idle_passes // 2, _MOST_PASSES_SKIPPED)
        self._idle_passes += 1
        ended = self._has_ended()
        if self._mirror.update():
            self._idle_passes = self._to_skip = 0
        if ended:
            self._to_skip = float("inf")


class AllJobs:
    def __init__(self, store: FileSystem, jobs: str, local: str, open_store: Callable[[Json], FileSystem]) -> None:
        self._store = store
        self._jobs = jobs
        self._local = local
        self._open_store = open_store
        self._seen: Dict[str, Entry] = {}
        self._watches: Dict[str, Optional[_Watch]] = {}

    def update(self) -> None:
        # A new record changes its folder's time, so one listing shows every new job and rerun.
        for folder in sorted(self._store.list(self._jobs), key=lambda entry: -entry.modified):
            try:
                if folder.is_folder and self._seen.get(folder.name) != folder:
                    self._watches[folder.name] = self._watch(folder.name)
                    self._seen[folder.name] = folder
                watch = self._watches.get(folder.name)
                if watch:
                    watch.update()
            except (OSError, FormatError) as error:
                log.warning("cannot fetch the events of %s: %s", folder.name, error)

    def _watch(self, name: str) -> Optional[_Watch]:
        folder = posixpath.join(self._jobs, name)
        numbers = formats.record_numbers(entry.name for entry in self._store.list(folder))
        if not numbers:  # A job of the Java client.
            remote = posixpath.join(folder, formats.DEFAULT_CHECKPOINT_PATH)
            return _Watch(event_mirror(self._store, remote, posixpath.join(self._local, name)), bool)
        record = self._store.load(posixpath.join(folder, formats.record_file(numbers[-1])), _Record)
        if not record or not record.outputs:
            return None
        state_file = posixpath.join(folder, "runs", record.run_id, formats.STATE_FILE)

        def has_ended() -> bool:
            state = self._store.load(state_file, RunState)
            return bool(state and state.ended)

        local = posixpath.join(self._local, name if record.number == 1 else f"{name}.{record.number}")
        files = self._open_store(record.outputs.store)
        return _Watch(event_mirror(files, record.outputs.path, local), has_ended)
