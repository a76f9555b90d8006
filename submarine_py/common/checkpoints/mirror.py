"""Copies from a checkpoint path to a local folder."""

import contextlib
import logging
import os
import posixpath
from functools import partial
from typing import Callable, Dict, Iterator, List, Optional, Tuple

from ..files import Content, Entry, FileSystem, LocalFileSystem
from ..protocol.snapshots import is_beside_snapshot
from ..system.text import to_native
from .scan import LINK_SUFFIX, in_the_way, is_event_file, local_name, parents

log = logging.getLogger(__name__)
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
