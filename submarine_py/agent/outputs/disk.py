"""A task's output folders on its node's disk. The rules for looks and uploads reach the disk only through this."""

import contextlib
import itertools
import os
import shutil
import stat
from typing import Callable, Dict, Iterator, List, Mapping, NamedTuple, Optional, Set, Tuple

from ...common.checkpoints.scan import LocalFile, Scan, describe, local_name
from ...common.files import CHUNK_BYTES
from ...common.protocol.snapshots import CONFLICTS
from ...common.system import process_tree
from ...common.system.text import to_native

_HELD_FOLDER = "__submarine_held"


class Changed(Exception):
    """The task has changed or removed a file since the look that found it."""


class Unreadable(Exception):
    """Holds a local file's `OSError`, which a transport would take for a fault of the connection."""


class Restored(NamedTuple):
    """A file that was here when the attempt began."""

    file: LocalFile
    # In the store. Empty for one that is not there, such as a file that came with the code.
    version: str


class Root(NamedTuple):
    # Where its files go in the checkpoint path.
    prefix: str
    # A real path.
    folder: str
    # If not, it may be the user's own, outside the container, and we never write or delete there.
    is_restored: bool = True


class Disk:
    def __init__(self, roots: List[Root], is_container_gone: Callable[[], bool] = bool) -> None:
        """The first root is the output folder, and has no prefix."""
        self.roots = roots
        self._is_container_gone = is_container_gone
        self._numbers = itertools.count()

    def scan(self, restored: Mapping[str, Restored]) -> Scan:
        scan = Scan()
        for root in self.roots:
            if os.path.realpath(root.folder) != root.folder:
                scan.unreadable[root.prefix or "."] = "it has become a link"
                continue
            own = Scan() if root.prefix else scan
            if not root.prefix or own.add(root.prefix, root.folder, root.folder):
                own.add_folder(root.folder, root.prefix)
            if own is not scan:
                # The output folder has a file of the same name, which is kept too if the task wrote it.
                for path in scan.files.keys() & own.files.keys():
                    if path not in restored or restored[path].file != scan.files[path]:
                        scan.add(f"{CONFLICTS}/output-dir/{local_name(path)}", scan.sources[path], self.roots[0].folder)
                scan.update(own)
        scan.is_container_gone = self._is_container_gone()
        return scan

    def place_of(self, path: str) -> Tuple[str, str]:
        """The root that a stored file is restored in, and the file's own path."""
        roots = (root for root in self.roots[1:] if root.is_restored and f"{path}/".startswith(f"{root.prefix}/"))
        root = next(roots, self.roots[0])
        below = to_native(local_name(path)[len(root.prefix) :].lstrip("/"))
        return root.folder, os.path.join(root.folder, below).rstrip("/")

    def writers(self) -> Dict[str, bool]:
        """The files that the task's processes have open to write to, each with whether it is only appended to."""
        found: Dict[str, bool] = {}
        for process in process_tree.descendants():
            with contextlib.suppress(OSError):
                for descriptor in list(os.scandir(f"/proc/{process.pid}/fd")):
                    with contextlib.suppress(OSError):
                        path = os.readlink(descriptor.path)
                        if path.startswith("/") and descriptor.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                            found[path] = found.get(path, True) and _appends(process.pid, descriptor.name)
        return found

    def orphans(self) -> Set[int]:
        """The task's processes whose parent has died, and which keep its pipe open."""
        children = (each.pid for each in process_tree.descendants() if each.parent == os.getpid())
        return set(filter(_holds_a_pipe, children))

    def is_unchanged(self, source: str, file: LocalFile) -> bool:
        with contextlib.suppress(OSError):
            return bool(file.link) or describe(os.stat(source)) == file
        return False

    def read_part(self, source: str, start: int, end: int) -> Optional[bytes]:
        with contextlib.suppress(OSError), open(source, "rb", buffering=0) as file:
            return os.pread(file.fileno(), end - start, start)
        return None

    def hold(self, source: str, file: LocalFile, as_copy: bool) -> str:
        """Returns a path at which this version stays, whatever is renamed or deleted.

        A hard link costs nothing, but only a copy outlasts a write in place.
        """
        held = f"{_HELD_FOLDER}/{next(self._numbers)}"
        try:
            os.makedirs(_HELD_FOLDER, exist_ok=True)
            if not as_copy:
                with contextlib.suppress(OSError):
                    os.link(os.path.realpath(source), held)
            if not os.path.exists(held):
                shutil.copyfile(source, held)
                os.utime(held, ns=(0, os.stat(source).st_mtime_ns))
        except OSError:
            # With a full disk, the file itself will do if it stays as it is.
            self.release(held)
            held = source
        if self.is_unchanged(source, file):
            return held
        self.release(held)
        raise Changed(source)

    def release(self, held: str) -> None:
        if held.startswith(_HELD_FOLDER):
            with contextlib.suppress(OSError):
                os.unlink(held)

    def chunks(self, source: str, file: LocalFile, is_log: bool) -> Iterator[bytes]:
        """Yields that version's bytes. A log may have grown since."""
        try:
            with open(source, "rb", buffering=0) as stream:
                for offset in range(0, file.size, CHUNK_BYTES):
                    wanted = min(CHUNK_BYTES, file.size - offset)
                    chunk, now = stream.read(wanted), describe(os.fstat(stream.fileno()))
                    is_same = now.inode == file.inode if is_log else now[:2] == file[:2]
                    if not is_same or len(chunk) < wanted:
                        raise Changed(source)
                    yield chunk
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            raise Changed(source) from None
        except OSError as error:
            raise Unreadable(error) from None


def _holds_a_pipe(pid: int) -> bool:
    """The agent's own children do not count. Each of those leads a session."""
    with contextlib.suppress(OSError):
        return os.getsid(pid) != pid and os.readlink(f"/proc/{pid}/fd/1").startswith("pipe:")
    return False


def _appends(pid: int, descriptor: str) -> bool:
    with open(f"/proc/{pid}/fdinfo/{descriptor}", "rb") as file:
        flags = next(line for line in file if line.startswith(b"flags:"))
    return bool(int(flags.split()[1], 8) & os.O_APPEND)
