"""Requests to WebHDFS and the KMS, whose protocols are alike. The client gives a transport with the user's login."""

import contextlib
import errno
import http.client
import json
import ssl
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Union
from urllib.parse import quote, urlencode, urlsplit

from .. import refusals
from ..system.retry import Backoff, TryNext, fail_over
from ..system.text import to_bytes
from .documents import Json
from .filesystem import Content

# A sign-on filter redirects every caller that it takes for a browser, which is any that does not say curl or the like.
HEADERS = {"User-Agent": "submarine-py (like curl)", "X-XSRF-HEADER": "submarine-py"}
# No such file exists, and the error shows how the server understood its name.
_PROBE = "/._submarine+probe"
_TIMEOUT_SECONDS = 60
_FAILOVER_SECONDS = 90
# Larger pieces come from fresh pages of memory each time, which costs more than the extra calls.
_READ_BYTES = 64 * 1024
_NOT_ACTIVE = ("StandbyException", "RetriableException", "ObserverRetryOnActiveException")
_ERROR_NUMBERS = {
    "AccessControlException": errno.EACCES,
    "AuthorizationException": errno.EACCES,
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
    "PathIsNotEmptyDirectoryException": errno.ENOTEMPTY,
    "QuotaByStorageTypeExceededException": errno.EDQUOT,
    "SafeModeException": errno.EROFS,
    "SecurityException": errno.EACCES,
}
# A DataNode passes these on from the NameNode without their class.
_LIMITS = {"The directory item limit of": errno.EMLINK, "The maximum path component name limit": errno.ENAMETOOLONG}


class Reply(NamedTuple):
    status: int
    location: Optional[str]
    body: Iterator[bytes]
    content_type: str = ""


Transport = Callable[[str, str, Optional[Content]], Reply]


class NotActive(ConnectionError):
    """This NameNode is a standby, or is still starting."""


class TokenRefused(PermissionError):
    """The delegation token has expired, or was cancelled."""


class WebService:
    api = "/webhdfs/v1"

    def __init__(
        self,
        urls: List[str],
        login: Union[Dict[str, str], Callable[[], Dict[str, str]]],
        transport: Transport,
        on_failover: Callable[[str], None] = lambda url: None,
    ) -> None:
        """`login` is the query parameters that say who calls, or a function that returns them for each request."""
        self._urls = list(urls)
        self._login = login
        self._transport = transport
        self._on_failover = on_failover
        self._has_second_decoding: Optional[bool] = None

    def ask(self, method: str, path: str, operation: str, **query: str) -> Json:
        body = b"".join(self._request(method, path, dict(query, op=operation)).body)
        return _parse(body or b"{}", 200)

    def _request(self, method: str, path: str, query: Dict[str, Any], content: Optional[Content] = None) -> Reply:
        login = self._login() if callable(self._login) else self._login
        parameters = urlencode(dict(query, **login), quote_via=quote, errors="surrogateescape")
        once = twice = self.api + quote(to_bytes(path))
        if ("+" in path or "%" in path) and path != _PROBE and self._decodes_twice():
            twice = once.replace("%25", "%2525").replace("%2B", "%252B")
        resource = f"{twice if method == 'GET' else once}?{parameters}"

        def call(url: str) -> Reply:
            try:
                return self._request_from(url, method, resource, content, twice if twice != once else "")
            except ConnectionError as fault:
                # A standby may be about to become active. If no NameNode answers, waiting is no use.
                raise TryNext(fault, may_wait=isinstance(fault, NotActive)) from None

        def error_of(faults: List[Exception]) -> Exception:
            return next((fault for fault in faults if not isinstance(fault, NotActive)), faults[0])

        return fail_over(self._urls, call, Backoff(_FAILOVER_SECONDS, first=1, longest=1), error_of)

    def _decodes_twice(self) -> bool:
        """Whether this is Hadoop 3.1.1, whose DataNodes decode a path twice, as its NameNode does for a GET."""
        if self._has_second_decoding is None:
            try:
                self.ask("GET", _PROBE, "GETFILESTATUS")
                said = ""
            except (FileNotFoundError, PermissionError) as error:
                said = str(error)
            self._has_second_decoding = _PROBE.replace("+", " ") in said
        return self._has_second_decoding

    def _request_from(self, url: str, method: str, resource: str, content: Optional[Content], data_path: str) -> Reply:
        """With a `data_path`, the DataNode is asked for that in place of the path that the NameNode gave."""
        reply = self._transport(method, url + resource, None)
        if reply.status == 307 and reply.location:
            b"".join(reply.body)
            location = urlsplit(reply.location)._replace(path=data_path).geturl() if data_path else reply.location
            reply = self._transport(method, location, content)
        elif content and reply.status < 300:
            raise ConnectionError(f"{url.rpartition('@')[2]} named no DataNode to write to")
        if 300 <= reply.status < 400 and reply.location:
            raise ConnectionError(redirect_message(url.rpartition("@")[2], reply.location))
        if reply.status >= 400:
            raise _error(_parse(b"".join(reply.body), reply.status))
        # A standby hands out DataNodes to write to, just as the active one does.
        if url != self._urls[0] and not content:
            self._urls = sorted(self._urls, key=url.__ne__)
            self._on_failover(url)
        return reply


class Kms(WebService):
    api = "/v1"


def redirect_message(service: str, location: str) -> str:
    # The query may hold a token.
    return f"{service} sends this caller to {location.partition('?')[0]}, as to a sign-on page"


def _parse(body: bytes, status: int) -> Json:
    try:
        return dict(json.loads(body.decode()))
    except (ValueError, TypeError):
        advice = refusals.advice_on(body.decode(errors="replace"))
        if advice:
            raise OSError(errno.EACCES, f"WebHDFS refused with HTTP {status}. {advice}") from None
        raise ConnectionError(f"WebHDFS is not at that address: it answered HTTP {status} with no JSON") from None


def _error(answer: Json) -> OSError:
    remote = answer.get("RemoteException", {})
    name, message = remote.get("exception", ""), (remote.get("message") or "HDFS refused").split("\n\tat ")[0]
    # A standby that is shown a token wraps its answer in a SecurityException.
    if "safe mode" not in message and any(word in name + message for word in _NOT_ACTIVE):
        return NotActive(message)
    if "InvalidToken" in name + message:
        # Hadoop's own text describes the token.
        return TokenRefused(errno.EACCES, "the job's HDFS delegation token has expired, or was cancelled")
    number = next((number for words, number in _LIMITS.items() if words in message), errno.EIO)
    return OSError(_ERROR_NUMBERS.get(name, number), refusals.with_advice(message.strip()))


def standard_library_transport(
    tls: Optional[ssl.SSLContext], method: str, url: str, content: Optional[Content], authorization: str = ""
) -> Reply:
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=_TIMEOUT_SECONDS)
    if parts.scheme == "https":
        connection = http.client.HTTPSConnection(parts.netloc, timeout=_TIMEOUT_SECONDS, context=tls)
    headers = dict(HEADERS, **({"Content-Type": "application/octet-stream"} if content else {}))
    if authorization:
        headers["Authorization"] = authorization
    if content and content.size is not None:
        headers["Content-Length"] = str(content.size)

    def body() -> Iterator[bytes]:
        with contextlib.closing(connection), _as_connection_error(parts.netloc):
            yield from iter(lambda: response.read(_READ_BYTES), b"")
            # Reading in pieces does not notice by itself that the body stopped short.
            if response.length:
                raise http.client.IncompleteRead(b"", response.length)

    with _as_connection_error(parts.netloc), contextlib.ExitStack() as on_error:
        on_error.callback(connection.close)
        connection.request(method, f"{parts.path}?{parts.query}", content and content.chunks(), headers)
        response = connection.getresponse()
        on_error.pop_all()
    return Reply(response.status, response.getheader("Location"), body(), response.getheader("Content-Type", ""))


@contextlib.contextmanager
def _as_connection_error(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, http.client.HTTPException) as error:
        raise ConnectionError(f"cannot reach HDFS at {address}: {error!r}") from error
