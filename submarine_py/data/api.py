"""`Client.data`, the public API for files."""

import os
import posixpath
import stat
from collections.abc import Iterator
from typing import Annotated, Any

from ..common.files import Entry, transfer
from ..common.files.webhdfs import WebHdfs
from ..errors import InvalidInput, SubmarineError
from ..job import Copied, DiskUse, FileInfo, Removed, values
from ..operations.error_translation import public_api, translate_errors
from ..runtimes import Runtime
from ..staging.cache import Progress
from ..store import listing
from ..store.locations import on_local_disk
from . import copying, paths, removal
from .paths import Match


def _one_or_more(value: Any, name: str) -> list[str]:
    texts = [values.text(each, name) for each in (value if values.is_list(value) else [value])]
    if not texts:
        raise InvalidInput(f"{name} needs at least one path.")
    return texts


Paths = Annotated[Any, _one_or_more]
"""A path or a glob, or a list of them."""
_Path = str | os.PathLike[str]


@public_api
class DataFiles:
    """The user's files. A path with no scheme is in the HDFS home or, on the local runtime, on this machine."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def ls(self, path: Paths = ".", *, recursive: bool = False) -> list[FileInfo]:
        """Lists what a folder holds, a file itself, or a glob's matches."""
        found = []
        for text in _as_list(path):
            location, prefix = paths.locate(self._runtime, text)
            matches = paths.matches_at(location, prefix)
            is_plain_folder = matches[0].path == location.path and matches[0].entry.is_folder
            entries = {} if is_plain_folder else {match.path: match.entry for match in matches}
            folders = [match.path for match in matches if match.entry.is_folder and (recursive or is_plain_folder)]
            entries |= (listing.below if recursive else listing.children)(location.files, folders)
            found += [_info(prefix + name, entry) for name, entry in sorted(entries.items())]
        return found

    def du(self, path: Paths = ".") -> list[DiskUse]:
        """Returns one total for each path, or for each of a glob's matches."""
        return list(map(_disk_use, self._find(path)))

    def cat(self, path: Paths) -> Iterator[bytes]:
        """Returns the content of the files, one after another."""
        matches = self._find(path)
        if folder := next((m for m in matches if m.entry.is_folder or listing.is_special(m.entry)), None):
            raise InvalidInput(f"{folder.path} is not a file. Name one, or use a glob such as '{folder.path}/*'.")

        def chunks() -> Iterator[bytes]:
            with translate_errors():
                for match in matches:
                    yield from transfer.read_whole(match.files, match.path, match.entry)

        return chunks()

    def put(self, source: Paths, target: _Path = ".", *, on_progress: Progress | None = None) -> Copied:
        """Copies from this machine. `target` is the copy's path or, if it ends in / or is `.`, its folder."""
        sources = [match for text in source for match in paths.matches_at(on_local_disk(text), "")]
        return copying.copy(sources, *paths.locate(self._runtime, str(target)), _names_a_folder(target), on_progress)

    def get(self, source: Paths, target: _Path = ".", *, on_progress: Progress | None = None) -> Copied:
        """Copies to this machine. `target` is as in `put`."""
        return copying.copy(self._find(source), on_local_disk(str(target)), "", _names_a_folder(target), on_progress)

    def rm(self, path: Paths, *, recursive: bool = False, skip_trash: bool = False) -> list[Removed]:
        """Moves to the trash where the site has one, and else deletes. A folder needs `recursive`."""
        return removal.remove(self._runtime, self._find(path), recursive, skip_trash)

    def head(self, path: _Path, rows: int = 10) -> Any:
        """Returns the first rows as a `pyarrow.Table`. For a folder or a glob, it reads the first file."""
        from .tables import head

        if rows < 0:
            raise InvalidInput("rows must be 0 or more.")
        return head(paths.find(self._runtime, str(path)), rows)

    def file_system(self) -> Any:
        """Returns the fsspec file system that tasks have for `hdfs://`, with this client's login."""
        try:
            from ..common.files.fsspec_hdfs import HdfsFileSystem
        except ImportError:
            raise SubmarineError("This needs fsspec. Run: pip install fsspec.") from None
        locations = self._runtime.locations

        class ClientFileSystem(HdfsFileSystem):
            cachable = False

            def connect(self, authority: str, path: str) -> tuple[WebHdfs, str]:
                location = locations.on_hadoop(f"hdfs://{authority}{posixpath.join(locations.home, path)}")
                assert isinstance(location.files, WebHdfs)
                return location.files, location.path

        return ClientFileSystem()

    def hdfs(self, url: str | None = None) -> Any:
        """Returns an `hdfs.Client` of HdfsCLI that has the site's addresses, login, TLS and failover.

        Its relative paths start in the user's home on the default HDFS, or in the folder that `url` names.
        """
        from .hdfs_cli import make_client

        return make_client(self._runtime.locations, url)

    def _find(self, path: Any) -> list[Match]:
        return [match for text in _as_list(path) for match in paths.find(self._runtime, text)]


def _as_list(path: Any) -> list[str]:
    return [path] if isinstance(path, str) else list(path)


def _names_a_folder(target: object) -> bool:
    return posixpath.basename(str(target)) in ("", ".", "..", "~")


def _info(path: str, entry: Entry) -> FileInfo:
    size = 0 if entry.is_folder else entry.size
    details: dict[str, Any] = {name: getattr(entry, name) for name in ("is_folder", "modified", "owner", "group")}
    return FileInfo(path=path, size=size, permissions=stat.filemode(entry.mode), **details)


def _disk_use(match: Match) -> DiskUse:
    path = match.prefix + match.path
    if isinstance(match.files, WebHdfs):
        total = match.files.ask("GET", match.path, "GETCONTENTSUMMARY")["ContentSummary"]
        return DiskUse(path=path, size=total["length"], stored_size=total["spaceConsumed"], files=total["fileCount"])
    found = listing.below(match.files, [match.path]) if match.entry.is_folder else [(match.path, match.entry)]
    sizes = [entry.size for _, entry in found if not entry.is_folder]
    return DiskUse(path=path, size=sum(sizes), stored_size=sum(sizes), files=len(sizes))
