"""HDFS over WebHDFS. The client reuses it with a transport of its own, which carries the user's login."""

import contextlib
import errno
import http.client
import json
import posixpath
import re
import ssl
import time
from typing import Any, Callable, Dict, Iterator, List, Match, NamedTuple, Optional, Union
from urllib.parse import quote, urlencode, urlsplit

from ..system.text import to_bytes
from .documents import Json
from .filesystem import CHUNK_BYTES, PRIVATE, Content, Entry, FileSystem
from .tokens import HDFS_KIND

_TIMEOUT_SECONDS = 60
_FAILOVER_SECONDS = 90
_ESCAPE_CODE = "(?:3A|x[89A-F][0-9A-F])"
_NOT_ACTIVE = ("StandbyException", "RetriableException", "ObserverRetryOnActiveException")
_ERROR_NUMBERS = {
    "AccessControlException": errno.EACCES,
    "DSQuotaExceededException": errno.EDQUOT,
    "FileAlreadyExistsException": errno.EEXIST,
    "FileNotFoundException": errno.ENOENT,
    "HadoopIllegalArgumentException": errno.EINVAL,
    "IllegalArgumentException": errno.EINVAL,
    "InvalidPathException": errno.EINVAL,
    "MaxDirectoryItemsExceededException": errno.EMLINK,
    "NSQuotaExceededException": errno.EDQUOT,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "PathComponentTooLongException": errno.ENAMETOOLONG,
    "QuotaByStorageTypeExceededException": errno.EDQUOT,
    "SafeModeException": errno.EROFS,
    "SecurityException": errno.EACCES,
}


class Reply(NamedTuple):
    status: int
    location: Optional[str]
    body: Iterator[bytes]


Transport = Callable[[str, str, Optional[Content]], Reply]


class NotActive(ConnectionError):
    """This NameNode is a standby, or is still starting."""


class SourceFailed(Exception):
    """Carries an `OSError` of the data that is being written past the transport, which would take it for its own."""


class WebHdfs(FileSystem):
    def __init__(
        self,
        urls: List[str],
        login: Union[Dict[str, str], Callable[[], Dict[str, str]]],
        transport: Transport,
        on_failover: Callable[[str], None] = lambda url: None,
    ) -> None:
        """`login` is the query's part that says who calls, or gives that for each request."""
        self._urls = list(urls)
        self._login = login
        self._transport = transport
        self._on_failover = on_failover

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

    def read(self, path: str, offset: int = 0) -> Iterator[bytes]:
        yield from self._request("GET", path, {"op": "OPEN", "offset": offset}).body

    def write(self, path: str, content: Content, mode: int = PRIVATE) -> None:
        query = {"op": "CREATE", "overwrite": "true", "permission": f"{mode:o}"}

        def chunks() -> Iterator[bytes]:
            try:
                yield from content.chunks()
            except OSError as error:
                raise SourceFailed(error) from None

        try:
            b"".join(self._request("PUT", path, query, Content(chunks, content.size)).body)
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

    def escape(self, path: str) -> str:
        """HDFS refuses colons, and bytes that are not UTF-8. Any other % stays, unless it would read as an escape."""
        path = re.sub(f"%(?=(?:25)*{_ESCAPE_CODE})", "%25", path).replace(":", "%3A")
        return re.sub("[\udc80-\udcff]", lambda byte: f"%x{ord(byte.group()) & 0xFF:X}", path)

    def unescape(self, path: str) -> str:
        def original(escape: Match[str]) -> str:
            code = escape.group()[1:]
            return "%" if code == "25" else ":" if code == "3A" else chr(0xDC00 + int(code[1:], 16))

        return re.sub(f"%(?:{_ESCAPE_CODE}|25(?=(?:25)*{_ESCAPE_CODE}))", original, path)

    def make_folder(self, path: str, mode: int = 0o700) -> None:
        self.ask("PUT", path, "MKDIRS", permission=f"{mode:o}")

    def delegation_token(self, service: str, renewer: str) -> str:
        """In the form that a URL takes. Only a Kerberos login is given one."""
        answer = self.ask("GET", "/", "GETDELEGATIONTOKEN", renewer=renewer, kind=HDFS_KIND.decode(), service=service)
        return str(answer["Token"]["urlString"])

    def ask(self, method: str, path: str, operation: str, **query: str) -> Json:
        body = b"".join(self._request(method, path, dict(query, op=operation)).body)
        return _parse(body or b"{}", 200)

    def _request(self, method: str, path: str, query: Dict[str, Any], content: Optional[Content] = None) -> Reply:
        login = self._login() if callable(self._login) else self._login
        parameters = urlencode(dict(query, **login), quote_via=quote, errors="surrogateescape")
        resource = f"/webhdfs/v1{quote(to_bytes(path))}?{parameters}"
        deadline, in_failover = time.monotonic() + _FAILOVER_SECONDS, False
        while True:
            faults = []
            for url in self._urls:
                try:
                    return self._request_from(url, method, resource, content)
                except ConnectionError as fault:
                    faults.append(fault)
            # One that answers but is not active may be about to be. If none answers, waiting is no use.
            in_failover = in_failover or any(isinstance(fault, NotActive) for fault in faults)
            if not in_failover or time.monotonic() > deadline:
                raise next((fault for fault in faults if not isinstance(fault, NotActive)), faults[0])
            time.sleep(1)

    def _request_from(self, url: str, method: str, resource: str, content: Optional[Content]) -> Reply:
        reply = self._transport(method, url + resource, None)
        if reply.status == 307 and reply.location:
            b"".join(reply.body)
            reply = self._transport(method, reply.location, content)
        elif content and reply.status < 300:
            raise ConnectionError(f"{url.rpartition('@')[2]} named no DataNode to write to")
        if reply.status >= 300:
            raise _error(_parse(b"".join(reply.body), reply.status))
        # A standby hands out DataNodes to write to, just as the active one does.
        if url != self._urls[0] and not content:
            self._urls = sorted(self._urls, key=url.__ne__)
            self._on_failover(url)
        return reply


def _entry(status: Json, name: str) -> Entry:
    executable = bool(int(status["permission"], 8) & 0o100)
    return Entry(name, status["type"] == "DIRECTORY", status["length"], status["modificationTime"] / 1000, executable)


def _parse(body: bytes, status: int) -> Json:
    try:
        return dict(json.loads(body.decode()))
    except (ValueError, TypeError):
        raise ConnectionError(f"WebHDFS is not at that address: it answered HTTP {status} with no JSON") from None


def _error(answer: Json) -> OSError:
    remote = answer.get("RemoteException", {})
    name, message = remote.get("exception", ""), (remote.get("message") or "HDFS refused").split("\n\tat ")[0]
    # A standby that is shown a token wraps its answer in a SecurityException.
    if "safe mode" not in message and any(word in name + message for word in _NOT_ACTIVE):
        return NotActive(message)
    if "InvalidToken" in name + message:
        # Hadoop's own text describes the token.
        return OSError(errno.EACCES, "the job's HDFS delegation token has expired, or was cancelled")
    return OSError(_ERROR_NUMBERS.get(name, errno.EIO), message.strip())


def standard_library_transport(
    tls: Optional[ssl.SSLContext], method: str, url: str, content: Optional[Content], authorization: str = ""
) -> Reply:
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=_TIMEOUT_SECONDS)
    if parts.scheme == "https":
        connection = http.client.HTTPSConnection(parts.netloc, timeout=_TIMEOUT_SECONDS, context=tls)
    headers = {"Content-Type": "application/octet-stream"} if content else {}
    if authorization:
        headers["Authorization"] = authorization
    if content and content.size is not None:
        headers["Content-Length"] = str(content.size)

    def body() -> Iterator[bytes]:
        with contextlib.closing(connection), _as_connection_error(parts.netloc):
            yield from iter(lambda: response.read(CHUNK_BYTES), b"")
            # Reading in pieces does not notice by itself that the body stopped short.
            if response.length:
                raise http.client.IncompleteRead(b"", response.length)

    with _as_connection_error(parts.netloc), contextlib.ExitStack() as on_error:
        on_error.callback(connection.close)
        connection.request(method, f"{parts.path}?{parts.query}", content and content.chunks(), headers)
        response = connection.getresponse()
        on_error.pop_all()
    return Reply(response.status, response.getheader("Location"), body())


@contextlib.contextmanager
def _as_connection_error(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, http.client.HTTPException) as error:
        raise ConnectionError(f"cannot reach HDFS at {address}: {error!r}") from error
