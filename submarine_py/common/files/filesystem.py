"""The interface to where jobs are stored, and its implementation on the local disk."""

import contextlib
import errno
import os
import posixpath
import stat
import sys
from abc import ABC, abstractmethod
from typing import Any, Callable, Iterable, Iterator, List, NamedTuple, Optional, Tuple, Type, TypeVar

from ..system.text import from_native, to_native
from . import documents

T = TypeVar("T")
CHUNK_BYTES = 1024 * 1024
PRIVATE = 0o600
# Others get as much of these modes as the umask allows: the site's on HDFS, and the process's on the local disk.
ORDINARY_FILE, ORDINARY_FOLDER = 0o666, 0o777
TEMPORARY_PREFIX = "._submarine-"


class Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int
    modified: float
    executable: bool = False
    # Only the local disk has links. The other fields then describe the link's target.
    is_link: bool = False
    # The permissions and the file type, as in `st_mode`.
    mode: int = 0
    # On the local disk, these are numeric ids.
    owner: str = ""
    group: str = ""
    # This changes when another file takes the path.
    file_id: int = 0

    @property
    def version(self) -> str:
        """A text that stays the same when the file is renamed, and changes when it is written."""
        return f"{self.size}@{self.modified:.6f}"


class Content(NamedTuple):
    """Bytes to write. `chunks` starts again at each call, so that a write can be repeated."""

    chunks: Callable[[], Iterable[bytes]]
    size: Optional[int] = None


def content_of(data: bytes) -> Content:
    return Content(lambda: [data], len(data))


def temporary_beside(path: str, owner: str = "") -> str:
    """Returns a temporary path in the same folder, with a name that Hadoop, TensorBoard and our readers skip."""
    return posixpath.join(posixpath.dirname(path), TEMPORARY_PREFIX + owner + os.urandom(8).hex())


class FileSystem(ABC):
    """The operations that the local disk and HDFS both have. Paths are absolute, and faults are `OSError`s."""

    @abstractmethod
    def stat(self, path: str) -> Optional[Entry]: ...

    @abstractmethod
    def list(self, folder: str) -> List[Entry]:
        """Returns the folder's entries, or none if it does not exist."""

    @abstractmethod
    def read(self, path: str, offset: int = 0, length: Optional[int] = None) -> Iterator[bytes]: ...

    @abstractmethod
    def write(self, path: str, content: Content, mode: int = PRIVATE) -> None:
        """Writes the file, and makes missing parents. Others may see it half written: see `publish`."""

    @abstractmethod
    def rename(self, source: str, target: str, replace: bool) -> None:
        """Renames atomically. Without `replace`, all but one of those who race for `target` get `FileExistsError`."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Deletes a file, or a folder with all that it holds. A missing path is no error."""

    @abstractmethod
    def delete_if_empty(self, folder: str) -> bool: ...

    @abstractmethod
    def make_folder(self, path: str, mode: int = 0o700) -> None: ...

    def list_in_pages(self, folder: str) -> Iterator[Entry]:
        """Lists a folder that may hold very many entries."""
        return iter(self.list(folder))

    def takes_name(self, path: str) -> bool:
        return True

    def escape(self, path: str) -> str:
        """Returns a local file's path, spelt so that this file system accepts it."""
        return path

    def unescape(self, path: str) -> str:
        return path

    def publish(self, path: str, content: Content, replace: bool, mode: int = PRIVATE, via: str = "") -> None:
        """Makes the file appear whole, or not at all. If it is written `via` another folder, its own must exist."""
        temporary = temporary_beside(f"{via}/" if via else path)
        try:
            self.write(temporary, content, mode)
            self.rename(temporary, path, replace)
        except BaseException:
            with contextlib.suppress(Exception):
                self.delete(temporary)
            raise

    def fence(self, folder: str) -> None:
        """Puts a file in the folder's place, so that nothing can be written through it any more."""
        entry = self.stat(folder)
        if not entry or entry.is_folder:
            self.delete(folder)
            # This fails if its writer has made the folder again meanwhile.
            self.write(folder, content_of(b""))

    def walk(
        self, folder: str, prefix: str = "", is_wanted: Callable[[str], bool] = bool
    ) -> Iterator[Tuple[str, Entry]]:
        """Yields all below `folder`, with relative paths, parents first. `is_wanted` filters only the top level."""
        for entry in sorted(self.list(folder)):
            path = posixpath.join(folder, entry.name)
            if (
                is_wanted(entry.name)
                and not entry.name.startswith(TEMPORARY_PREFIX)
                and not (entry.is_link and leads_up(path))
            ):
                yield prefix + entry.name, entry
                if entry.is_folder:
                    yield from self.walk(path, f"{prefix}{entry.name}/")

    def save(self, path: str, document: Any, replace: bool, via: str = "") -> None:
        self.publish(path, content_of(documents.encode(document)), replace, via=via)

    def load(self, path: str, kind: Type[T], newest: int = documents.VERSION) -> Optional[T]:
        try:
            return documents.from_json(kind, documents.decode(b"".join(self.read(path)), newest))
        except FileNotFoundError:
            return None
        except documents.FormatError as error:
            raise type(error)(f"Cannot read {path}: {error}.") from error


def leads_up(link: str) -> bool:
    folder, target = os.path.realpath(to_native(posixpath.dirname(link))), os.path.realpath(to_native(link))
    return os.path.commonpath([folder, target]) == target


class LocalFileSystem(FileSystem):
    def stat(self, path: str) -> Optional[Entry]:
        try:
            info = os.lstat(to_native(path))
            is_link = stat.S_ISLNK(info.st_mode)
            info = os.stat(to_native(path)) if is_link else info
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG):
                return None
            raise
        is_folder, executable = stat.S_ISDIR(info.st_mode), bool(info.st_mode & stat.S_IXUSR)
        access = info.st_mode, str(info.st_uid), str(info.st_gid), info.st_ino
        return Entry(posixpath.basename(path), is_folder, info.st_size, info.st_mtime, executable, is_link, *access)

    def list(self, folder: str) -> List[Entry]:
        try:
            names = os.listdir(to_native(folder))
        except FileNotFoundError:
            return []
        entries = (self.stat(posixpath.join(folder, from_native(name))) for name in names)
        return [entry for entry in entries if entry]

    def read(self, path: str, offset: int = 0, length: Optional[int] = None) -> Iterator[bytes]:
        try:
            with open(to_native(path), "rb") as file:
                file.seek(offset)
                end = sys.maxsize if length is None else offset + length
                yield from iter(lambda: file.read(min(CHUNK_BYTES, end - file.tell())), b"")
        except OSError as error:
            error.filename = path  # A failed read names no file by itself.
            raise

    def write(self, path: str, content: Content, mode: int = PRIVATE) -> None:
        os.makedirs(os.path.dirname(to_native(path)), exist_ok=True)
        try:
            with open(to_native(path), "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.writelines(content.chunks())
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # These name no file by themselves.
                error.filename = posixpath.dirname(path)
            raise

    def rename(self, source: str, target: str, replace: bool) -> None:
        source, target = to_native(source), to_native(target)
        if replace or os.path.isdir(source):
            os.replace(source, target)
        else:
            os.link(source, target)
            os.unlink(source)

    def delete(self, path: str) -> None:
        path = to_native(path)
        try:
            if os.path.isdir(path) and not os.path.islink(path):
                # This import loads three compression libraries, for which a master on YARN has no use.
                import shutil

                # Another process may be deleting it too, or still writing. The second pass reports what is left.
                shutil.rmtree(path, ignore_errors=True)
                shutil.rmtree(path)
            else:
                os.unlink(path)
        except FileNotFoundError:
            pass
        except OSError as error:
            error.filename = path  # rmtree gives only the last part of a path.
            raise

    def delete_if_empty(self, folder: str) -> bool:
        with contextlib.suppress(OSError):
            os.rmdir(to_native(folder))
            return True
        return False

    def make_folder(self, path: str, mode: int = 0o700) -> None:
        os.makedirs(to_native(path), mode, exist_ok=True)
