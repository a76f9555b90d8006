"""What a task's output folder holds, and the names under which its entries are stored."""

import contextlib
import os
import posixpath
import stat
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Set

from ..files import TEMPORARY_PREFIX
from ..system import process_tree
from ..system.text import from_native, to_native

# HDFS has no links, so a link to a folder is stored as a file that holds its target.
LINK_SUFFIX = ".submarine-link"
_LOG_SUFFIXES = (".log", ".out", ".err", ".csv", ".tsv", ".jsonl")


class LocalFile(NamedTuple):
    modified: float
    path: str
    size: int
    inode: int
    executable: bool = False
    # For a link to a folder: the target, relative to the link.
    link: Optional[str] = None

    @property
    def is_log(self) -> bool:
        return not self.link and (is_event_file(self.path) or self.path.endswith(_LOG_SUFFIXES))


def is_event_file(path: str) -> bool:
    return "tfevents" in posixpath.basename(path)


def local_name(path: str) -> str:
    return path[: -len(LINK_SUFFIX)] if path.endswith(LINK_SUFFIX) else path


def parents(path: str) -> Iterator[str]:
    """The folders above a relative path, the nearest first."""
    while "/" in path:
        path = posixpath.dirname(path)
        yield path


def in_the_way(old_paths: Iterable[str], new_paths: Iterable[str]) -> List[str]:
    """The old files that must go first, because a file became a folder or a link, or the reverse."""
    names = {local_name(path) for path in new_paths}
    taken = names.union(*map(parents, names))
    return [path for path in old_paths if local_name(path) in taken or not names.isdisjoint(parents(path))]


def describe(path: str, info: os.stat_result) -> LocalFile:
    return LocalFile(info.st_mtime, path, info.st_size, info.st_ino, bool(info.st_mode & stat.S_IXUSR))


def open_for_writing() -> Set[str]:
    """The absolute paths that the task's processes have open to write to."""
    paths = set()
    for process in process_tree.descendants():
        with contextlib.suppress(OSError):
            for descriptor in list(os.scandir(f"/proc/{process.pid}/fd")):
                with contextlib.suppress(OSError):
                    if descriptor.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                        paths.add(os.readlink(descriptor.path))
    return paths


class Scan:
    """Paths are relative to the folder. A link to a file counts as that file."""

    def __init__(self, root: str) -> None:
        self._root = root
        self.files: List[LocalFile] = []
        self.folders: Set[str] = set()
        # Why each of these cannot be copied. Only the unreadable ones hold data of the task's.
        self.skipped: Dict[str, str] = {}
        self.unreadable: Dict[str, OSError] = {}

    def add_all(self) -> "Scan":
        """Leaves the files oldest first."""
        pending = [""]
        while pending:
            folder, names = pending.pop(), []
            with self._reading(folder or "."):
                names = os.listdir(os.path.join(self._root, to_native(folder)))
            for name in names:
                path = posixpath.join(folder, from_native(name))
                if not name.startswith(TEMPORARY_PREFIX):
                    self.add(path)
                if path in self.folders:
                    pending.append(path)
        self.files.sort()
        return self

    def add(self, path: str) -> None:
        full = os.path.join(self._root, to_native(path))
        with self._reading(path):
            own = os.lstat(full)
            is_link = stat.S_ISLNK(own.st_mode)
            if is_link and not os.path.exists(full):
                self.skipped[path] = "a link that leads nowhere"
                return
            info = os.stat(full) if is_link else own
            if stat.S_ISDIR(info.st_mode):
                self._add_link(path, full, own) if is_link else self.folders.add(path)
            elif not stat.S_ISREG(info.st_mode):
                self.skipped[path] = "not a file or a folder"
            elif path.endswith(LINK_SUFFIX):
                self.skipped[path] = f"names that end in {LINK_SUFFIX} are reserved"
            else:
                self.files.append(describe(path, info))

    def _add_link(self, path: str, full: str, info: os.stat_result) -> None:
        root, target = os.path.realpath(self._root), os.path.realpath(full)
        if os.path.commonpath([root, target]) != root:
            self.skipped[path] = "a link to a folder outside the output folder; move that folder here instead"
            return
        link = from_native(os.path.relpath(target, os.path.realpath(os.path.dirname(full))))
        self.files.append(LocalFile(info.st_mtime, path + LINK_SUFFIX, info.st_size, info.st_ino, link=link))

    @contextlib.contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):
            pass  # The task has just removed or replaced it.
        except OSError as error:
            self.unreadable[path] = error
