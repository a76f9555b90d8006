"""What a task's output folders hold, and the names under which their entries are stored."""

import os
import posixpath
import stat
from typing import Callable, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set

from ..files import TEMPORARY_PREFIX
from ..system.text import from_native, to_native

# HDFS has no links, so a link to a folder is stored as a file that holds its target.
LINK_SUFFIX = ".submarine-link"


class LocalFile(NamedTuple):
    """What tells one version of a local file from another."""

    modified: float
    size: int
    inode: int
    executable: bool = False
    # For a link to a folder: the target, relative to the link.
    link: Optional[str] = None


def is_event_file(path: str) -> bool:
    return "tfevents" in posixpath.basename(path)


def local_name(path: str) -> str:
    return path[: -len(LINK_SUFFIX)] if path.endswith(LINK_SUFFIX) else path


def parents(path: str) -> Iterator[str]:
    """Yields the folders above a relative path, the nearest first."""
    while "/" in path:
        path = path.rpartition("/")[0]
        yield path


def in_the_way(old_paths: Iterable[str], new_paths: Iterable[str]) -> List[str]:
    """Returns the old files that must go first, because a file became a folder or a link, or the reverse."""
    names = {local_name(path) for path in new_paths}
    taken = names.union(*map(parents, names))
    return [path for path in old_paths if local_name(path) in taken or not names.isdisjoint(parents(path))]


def describe(info: os.stat_result) -> LocalFile:
    return LocalFile(info.st_mtime, info.st_size, info.st_ino, bool(info.st_mode & stat.S_IXUSR))


def cause_of(error: OSError) -> str:
    return (error.strerror or str(error)).partition("\n")[0].rstrip(".")


class Scan:
    """The entries found on the local disk, by their paths in the checkpoint path. A link to a file counts as a file."""

    def __init__(self) -> None:
        self.files: Dict[str, LocalFile] = {}
        self.folders: Set[str] = set()
        # Each file's place on this disk, and when it was last written or renamed.
        self.sources: Dict[str, str] = {}
        self.changed_at: Dict[str, float] = {}
        # The entries that cannot be stored, each with the reason. Only the unreadable ones hold the task's data.
        self.skipped: Dict[str, str] = {}
        self.unreadable: Dict[str, str] = {}
        # If so, the node may be deleting the files, and one that is missing says nothing about the task.
        self.is_container_gone = False

    def add_folder(self, root: str, prefix: str = "", is_wanted: Callable[[str], bool] = lambda source: True) -> "Scan":
        """Adds all that is below `root`, a real path. Its entries are stored below `prefix`."""
        pending = [(root, prefix)]
        while pending:
            folder, stored = pending.pop()
            try:
                names = os.listdir(folder)
            except OSError as error:
                self._note_unreadable(stored or ".", error)
                continue
            for name in names:
                path, source = (stored and f"{stored}/") + from_native(name), f"{folder}/{name}"
                if not name.startswith(TEMPORARY_PREFIX) and is_wanted(source) and self.add(path, source, root):
                    pending.append((source, path))
        return self

    def update(self, other: "Scan") -> None:
        self.files.update(other.files)
        self.folders.update(other.folders)
        self.sources.update(other.sources)
        self.changed_at.update(other.changed_at)
        self.skipped.update(other.skipped)
        self.unreadable.update(other.unreadable)

    def add(self, path: str, source: str, root: str) -> bool:
        """Adds one entry, and returns whether it is a folder."""
        try:
            info = own = os.lstat(source)
            if stat.S_ISLNK(own.st_mode):
                if not os.path.exists(source):
                    self.skipped[path] = "a link that leads nowhere"
                    return False
                info = os.stat(source)
        except OSError as error:
            self._note_unreadable(path, error)
            return False
        if stat.S_ISDIR(own.st_mode):
            self.folders.add(path)
            return True
        if stat.S_ISDIR(info.st_mode):
            self._add_link(path, source, root, own)
        elif not stat.S_ISREG(info.st_mode):
            self.skipped[path] = "not a file or a folder"
        elif path.endswith(LINK_SUFFIX):
            self.skipped[path] = f"names that end in {LINK_SUFFIX} are reserved"
        else:
            self._add_file(path, source, describe(info), max(info.st_ctime, own.st_ctime))
        return False

    def _add_link(self, path: str, source: str, root: str, info: os.stat_result) -> None:
        target = os.path.realpath(source)
        if os.path.commonpath([root, target]) != root:
            self.skipped[path] = "a link to a folder outside the output folder; move that folder here instead"
            return
        link = from_native(os.path.relpath(target, os.path.dirname(source)))
        file = LocalFile(info.st_mtime, len(to_native(link)), info.st_ino, link=link)
        self._add_file(path + LINK_SUFFIX, source, file, info.st_ctime)

    def _add_file(self, path: str, source: str, file: LocalFile, changed_at: float) -> None:
        self.files[path], self.sources[path], self.changed_at[path] = file, source, changed_at

    def _note_unreadable(self, path: str, error: OSError) -> None:
        # Otherwise the task has just removed or replaced it.
        if not isinstance(error, (FileNotFoundError, NotADirectoryError)):
            self.unreadable[path] = cause_of(error)
