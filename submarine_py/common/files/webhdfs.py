"""HDFS over WebHDFS."""

import contextlib
import errno
import posixpath
import re
import stat
from typing import Any, Dict, Iterator, List, Match, Optional

from .documents import Json
from .filesystem import ORDINARY_FILE, ORDINARY_FOLDER, PRIVATE, Content, Entry, FileSystem
from .web_service import Reply, WebService

_ESCAPE_CODE = "(?:3A|x[89A-F][0-9A-F])"
_DEFAULT_MODES = {"CREATE": ORDINARY_FILE, "MKDIRS": ORDINARY_FOLDER}


class SourceFailed(Exception):
    """Wraps an `OSError` from the data that is being written, which the transport would mistake for a network fault."""


class WebHdfs(WebService, FileSystem):
    def __init__(self, *arguments: Any, umask: int = 0o022) -> None:
        super().__init__(*arguments)
        self._umask = umask

    def _request(self, method: str, path: str, query: Dict[str, Any], content: Optional[Content] = None) -> Reply:
        if query["op"] in _DEFAULT_MODES:
            # HDFS leaves the umask to its clients. Below a default ACL, it takes the unmasked mode instead.
            mode = int(str(query["permission"]), 8) if "permission" in query else _DEFAULT_MODES[query["op"]]
            query = dict(query, permission=f"{mode & ~self._umask:o}", unmaskedpermission=f"{mode:o}")
        return super()._request(method, path, query, content)

    def stat(self, path: str) -> Optional[Entry]:
        try:
            return _entry(self.ask("GET", path, "GETFILESTATUS")["FileStatus"], posixpath.basename(path))
        except FileNotFoundError:
            return None

    def list(self, folder: str) -> List[Entry]:
        try:
            statuses = self.ask("GET", folder, "LISTSTATUS")["FileStatuses"]["FileStatus"]
        except FileNotFoundError:
            return []
        # A file lists itself, with no name.
        return [_entry(status, status["pathSuffix"]) for status in statuses if status["pathSuffix"]]

    def list_in_pages(self, folder: str) -> Iterator[Entry]:
        after: Json = {}
        while True:
            try:
                page = self.ask("GET", folder, "LISTSTATUS_BATCH", **after)["DirectoryListing"]
            except OSError as error:
                # Before Hadoop 3.4, a router knows only the plain listing.
                if not after and (isinstance(error, FileNotFoundError) or "LISTSTATUS_BATCH" in str(error)):
                    yield from self.list(folder)
                    return
                raise
            statuses = page["partialListing"]["FileStatuses"]["FileStatus"]
            yield from (_entry(status, status["pathSuffix"]) for status in statuses if status["pathSuffix"])
            if not statuses or not page["remainingEntries"]:
                return
            after = {"startAfter": statuses[-1]["pathSuffix"]}

    def read(self, path: str, offset: int = 0, length: Optional[int] = None) -> Iterator[bytes]:
        query = dict({} if length is None else {"length": length}, op="OPEN", offset=offset)
        reply = self._request("GET", path, query)
        if reply.content_type.startswith(("text/html", "application/json")):
            raise ConnectionError("what came in place of the file is a web page, as from a proxy")
        yield from reply.body

    def write(self, path: str, content: Content, mode: int = PRIVATE) -> None:
        self._send("PUT", path, {"op": "CREATE", "overwrite": "true", "permission": f"{mode:o}"}, content)

    def append(self, path: str, content: Content) -> None:
        unsent = [content]

        def once() -> Iterator[bytes]:
            # A second try could add the same bytes again.
            if not unsent:
                raise OSError(errno.EIO, "The connection broke while this was appended to", path)
            yield from unsent.pop().chunks()

        self._send("POST", path, {"op": "APPEND"}, Content(once, content.size))

    def set_modified(self, path: str, modified: float) -> None:
        self.ask("PUT", path, "SETTIMES", modificationtime=str(round(modified * 1000)))

    def _send(self, method: str, path: str, query: Json, content: Content) -> None:
        def chunks() -> Iterator[bytes]:
            try:
                yield from content.chunks()
            except OSError as error:
                raise SourceFailed(error) from None

        try:
            b"".join(self._request(method, path, query, Content(chunks, content.size)).body)
        except SourceFailed as failed:
            raise failed.args[0] from None

    def rename(self, source: str, target: str, replace: bool) -> None:
        # With no option, a rename onto a folder moves the source into it.
        options = "OVERWRITE" if replace else "NONE"
        try:
            if self.ask("PUT", source, "RENAME", destination=target, renameoptions=options).get("boolean", True):
                return
        except FileNotFoundError:
            # It was done, but the reply was lost in a failover.
            if len(self._urls) > 1 and self.stat(target) and not self.stat(source):
                return
            raise
        # HttpFS knows no options, and only says "false".
        if not self.stat(source) or not self.stat(target):
            raise OSError(errno.EIO, f"HDFS did not rename {source} to {target}")
        if not replace:
            raise FileExistsError(errno.EEXIST, f"{target} already exists")
        self.delete(target)
        self.rename(source, target, replace=False)

    def delete(self, path: str) -> None:
        self.ask("DELETE", path, "DELETE", recursive="true")

    def delete_if_empty(self, folder: str) -> bool:
        with contextlib.suppress(OSError):
            return bool(self.ask("DELETE", folder, "DELETE", recursive="false")["boolean"])
        return False

    def takes_name(self, path: str) -> bool:
        return not re.search("[:\udc80-\udcff]", path)

    def escape(self, path: str) -> str:
        """Escapes colons and bytes that are not UTF-8, which HDFS refuses. A % stays, unless it reads as an escape."""
        path = re.sub(f"%(?=(?:25)*{_ESCAPE_CODE})", "%25", path).replace(":", "%3A")
        return re.sub("[\udc80-\udcff]", lambda byte: f"%x{ord(byte.group()) & 0xFF:X}", path)

    def unescape(self, path: str) -> str:
        def original(escape: Match[str]) -> str:
            code = escape.group()[1:]
            return "%" if code == "25" else ":" if code == "3A" else chr(0xDC00 + int(code[1:], 16))

        return re.sub(f"%(?:{_ESCAPE_CODE}|25(?=(?:25)*{_ESCAPE_CODE}))", original, path)

    def make_folder(self, path: str, mode: int = 0o700) -> None:
        self.ask("PUT", path, "MKDIRS", permission=f"{mode:o}")


def _entry(status: Json, name: str) -> Entry:
    is_folder, mode = status["type"] == "DIRECTORY", int(status["permission"], 8)
    basics = name, is_folder, status["length"], status["modificationTime"] / 1000, bool(mode & stat.S_IXUSR), False
    mode |= stat.S_IFDIR if is_folder else stat.S_IFREG
    return Entry(*basics, mode, status.get("owner", ""), status.get("group", ""), status.get("fileId", 0))
