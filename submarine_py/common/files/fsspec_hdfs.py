"""`hdfs://` for fsspec, over WebHDFS. Only the user's own program imports this, since it needs fsspec."""

import contextlib
import datetime
import errno
import logging
import os
import posixpath
import re
import sys
import tempfile
from typing import Any, Dict, Iterator, List, Optional, Tuple

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from . import transfer
from .filesystem import CHUNK_BYTES, ORDINARY_FILE, ORDINARY_FOLDER, TEMPORARY_PREFIX, Content, Entry, temporary_beside
from .webhdfs import WebHdfs

_URL = re.compile(r"hdfs://([^/]*)(.*)", re.DOTALL)
log = logging.getLogger(__name__)


class HdfsFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """HDFS for fsspec. A subclass says how to connect. A written file appears whole when it is closed."""

    protocol = "hdfs"
    root_marker = "/"
    # The local folder that holds a written file until it is closed.
    spool_folder: Optional[str] = None

    def __init__(self, host: str = "default", port: Optional[int] = None, **options: Any) -> None:
        """Takes and ignores libhdfs's options, so that programs that give them still run."""
        super().__init__(**options)
        self._authority = f"{host}:{port}" if port else host or "default"
        self.locate("/")
        # fsspec strips a URL before most calls. With these, a URL of another HDFS stays one.
        self.__dict__.update(_strip_protocol=self._without_own_host, _parent=self._parent_on_its_host)

    def connect(self, authority: str, path: str) -> Tuple[WebHdfs, str]:
        """Returns the HDFS that has the path, and its absolute path there."""
        raise NotImplementedError

    def locate(self, path: Any) -> Tuple[WebHdfs, str]:
        named = self._get_kwargs_from_urls(str(path)).get("host")
        return self.connect(named or self._authority, type(self)._strip_protocol(path))

    def _other_host(self, path: Any) -> str:
        """Returns `hdfs://HOST` if the path is a URL of another HDFS than this object's, and else nothing."""
        named, bare = self._get_kwargs_from_urls(str(path)).get("host"), type(self)._strip_protocol(path)
        is_other = named and self.connect(named, bare) != self.connect(self._authority, bare)
        return f"hdfs://{named}" if is_other else ""

    def _without_own_host(self, path: Any) -> Any:
        if isinstance(path, list):
            return [self._without_own_host(each) for each in path]
        return self._other_host(path) + type(self)._strip_protocol(path)

    def _parent_on_its_host(self, path: str) -> str:
        return self._other_host(path) + str(type(self)._parent(path))

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        text = os.fspath(path)
        url = _URL.fullmatch(text)
        return (url.group(2) if url else text).rstrip("/") or "/"

    @staticmethod
    def _get_kwargs_from_urls(path: str) -> Dict[str, str]:
        url = _URL.fullmatch(path)
        return {"host": url.group(1)} if url and url.group(1) else {}

    def unstrip_protocol(self, name: str) -> str:
        authority = "" if self._authority == "default" else self._authority
        return name if name.startswith("hdfs://") else f"hdfs://{authority}{self.locate(name)[1]}"

    def info(self, path: str, **_: Any) -> Dict[str, Any]:
        return _details(self._strip_protocol(path), self._existing(path))

    def ls(self, path: str, detail: bool = True, **_: Any) -> List[Any]:
        (files, folder), name = self.locate(path), self._strip_protocol(path)
        entries = [entry for entry in files.list_in_pages(folder) if not entry.name.startswith(TEMPORARY_PREFIX)]
        found = [_details(posixpath.join(name, entry.name), entry) for entry in entries]
        if not found and not self._existing(path).is_folder:
            found = [self.info(path)]
        return found if detail else [each["name"] for each in found]

    # fsspec's versions of these four treat any fault as a missing file, so a job would train afresh or on partial data.
    def exists(self, path: str, **_: Any) -> bool:
        return bool(self._entry(path))

    def isdir(self, path: str) -> bool:
        entry = self._entry(path)
        return bool(entry and entry.is_folder)

    def isfile(self, path: str) -> bool:
        entry = self._entry(path)
        return bool(entry and not entry.is_folder)

    def walk(self, path: str, *arguments: Any, **options: Any) -> Any:
        def raise_unless_missing(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        return super().walk(path, *arguments, **dict({"on_error": raise_unless_missing}, **options))

    def modified(self, path: str) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(self._existing(path).modified, datetime.timezone.utc)

    def mkdir(self, path: str, create_parents: bool = True, **_: Any) -> None:
        if not create_parents:
            self._existing(self._parent(path))
        self.makedirs(path, exist_ok=create_parents)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        if not exist_ok and self.exists(path):
            raise FileExistsError(errno.EEXIST, "It exists", path)
        files, folder = self.locate(path)
        files.make_folder(folder, ORDINARY_FOLDER)

    def rmdir(self, path: str) -> None:
        if not self._existing(path).is_folder:
            raise NotADirectoryError(errno.ENOTDIR, "It is not a folder", path)
        self.rm_file(path)

    def rm_file(self, path: str) -> None:
        files, path = self.locate(path)
        if not files.ask("DELETE", path, "DELETE", recursive="false")["boolean"]:
            raise _missing(path)

    def rm(self, path: Any, recursive: bool = False, maxdepth: Optional[int] = None) -> None:
        if recursive and maxdepth is None and isinstance(path, str) and self.exists(path):
            files, path = self.locate(path)
            files.delete(path)
        else:
            super().rm(path, recursive=recursive, maxdepth=maxdepth)

    def mv(self, path1: Any, path2: Any, **options: Any) -> None:
        is_one = isinstance(path1, str) and isinstance(path2, str) and self.exists(path1)
        if not is_one or self.locate(path1)[0] is not self.locate(path2)[0]:
            super().mv(path1, path2, **options)
            return
        (files, source), (_, target) = self.locate(path1), self.locate(path2)
        if source != target and (path2.endswith("/") or self.isdir(path2)):
            target = posixpath.join(target, posixpath.basename(source))
        if source != target:
            files.make_folder(posixpath.dirname(target), ORDINARY_FOLDER)
            files.rename(source, target, replace=True)

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        entry, (source_files, source), (files, target) = self._existing(path1), self.locate(path1), self.locate(path2)
        if entry.is_folder:
            files.make_folder(target, ORDINARY_FOLDER)
        else:
            content = Content(lambda: transfer.read_whole(source_files, source, entry), entry.size)
            files.publish(target, content, replace=True, mode=ORDINARY_FILE)

    def note_read(self) -> None:
        """Is called after each read, for a subclass that reports progress."""

    def _open(self, path: str, mode: str = "rb", block_size: Any = None, **options: Any) -> "HdfsFile":
        there = self._entry(path) if mode != "rb" else None
        if there and (there.is_folder or mode == "xb"):
            raise OSError(errno.EISDIR if there.is_folder else errno.EEXIST, "It exists", path)
        known = {name: options[name] for name in ("autocommit", "cache_type", "cache_options") if name in options}
        return HdfsFile(self, path, mode, block_size or "default", **known)

    def _entry(self, path: str) -> Optional[Entry]:
        files, path = self.locate(path)
        return files.stat(path)

    def _existing(self, path: str) -> Entry:
        entry = self._entry(path)
        if not entry:
            raise _missing(path)
        return entry


class HdfsFile(AbstractBufferedFile):  # type: ignore[misc]
    mode: str

    def __init__(self, fs: HdfsFileSystem, path: str, mode: str, *arguments: Any, **options: Any) -> None:
        self._files, self._path = fs.locate(path)
        self._spool: Any = None
        self._temporary: Optional[str] = None
        self._is_discarded = False
        self._error_at_open = sys.exc_info()[1]
        super().__init__(fs, path, mode, *arguments, **options)
        if mode == "rb" and self.details["type"] != "file":
            raise IsADirectoryError(errno.EISDIR, "It is a folder", path)

    def __exit__(self, kind: Any, *_: Any) -> None:
        if kind and self.mode in ("wb", "xb"):
            self.discard()
        self.close()

    def _fetch_range(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        data = b"".join(transfer.read_exactly(self._files, self._path, start, end))
        self.fs.note_read()
        now = self._files.stat(self._path) if data else None
        if data and (not now or now.file_id != self.details["file_id"]):
            raise transfer.changed(self._path)
        return data

    def _initiate_upload(self) -> None:
        self._spool = tempfile.TemporaryFile(dir=self.fs.spool_folder)  # noqa: SIM115

    def _upload_chunk(self, final: bool = False) -> bool:
        if self._is_discarded:
            self._spool.close()
            return True
        self._spool.write(self.buffer.getbuffer())
        if final:
            with self._spool:
                self._send(Content(self._spooled, self._spool.tell()))
        return True

    def _send(self, content: Content) -> None:
        if self.mode == "ab" and self._files.stat(self._path):
            self._files.append(self._path, content)
            return
        error = sys.exc_info()[1]
        # Wrappers, such as fsspec.open's and that for text, close a file in the same way when an error ends its block.
        if error and error is not self._error_at_open:
            folder, name = posixpath.split(self._path)
            self._path, self.mode = posixpath.join(folder, f"_unfinished.{name}"), "wb"
            log.warning("%s was closed during %r, so it is stored as %s.", name, error, self._path)
        self._temporary = temporary_beside(self._path)
        try:
            self._files.write(self._temporary, content, ORDINARY_FILE)
            if self.autocommit:
                self.commit()
        except BaseException:
            self.discard()
            raise

    def _spooled(self) -> Iterator[bytes]:
        self._spool.seek(0)
        yield from iter(lambda: self._spool.read(CHUNK_BYTES), b"")

    def commit(self) -> None:
        if self._temporary:
            self._files.rename(self._temporary, self._path, replace=self.mode != "xb")
            self._temporary = None

    def discard(self) -> None:
        self._is_discarded = True
        if self._temporary:
            with contextlib.suppress(OSError):
                self._files.delete(self._temporary)
            self._temporary = None


def _details(name: str, entry: Entry) -> Dict[str, Any]:
    kind = "directory" if entry.is_folder else "file"
    return {"name": name, "size": entry.size, "type": kind, "mtime": entry.modified, "file_id": entry.file_id}


def _missing(path: str) -> OSError:
    return FileNotFoundError(errno.ENOENT, "There is no such file or folder", path)
