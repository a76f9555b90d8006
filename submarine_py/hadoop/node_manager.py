"""Containers' log files, from the node that still has them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import requests

from ..errors import ClusterUnavailable, SubmarineError
from .http import Access, Session
from .site import Site
from .tfile import Damaged, Stream

_CHUNK_BYTES = 256 * 1024
_FIRST_MARGIN_BYTES = 4096
# `yarn logs` may print its own log lines first.
_MAX_HEADER_BYTES = 256 * 1024


class LogGone(ClusterUnavailable):
    """The node does not have the file, or not any more."""


def read_log_header(stream: Stream) -> int | None:
    """Reads up to the content, and returns the whole file's length. `yarn logs` writes the same header."""
    header = bytearray()
    while not header.endswith(b"LogContents:\n"):
        if stream.at_end():
            return None
        if len(header) >= _MAX_HEADER_BYTES:
            raise Damaged
        header += stream.read(1)
    length = re.search(rb"LogLength:(\d{1,18})\nLogContents:\n$", header)
    return int(length[1]) if length else None


class NodeManagers:
    def __init__(self, site: Site, access: Access, user: str) -> None:
        self.user = user
        self._site = site
        self._session = Session("NodeManager", "This machine must be able to reach the nodes' web ports.", access)

    def refusal(self, whose: str) -> SubmarineError:
        return SubmarineError(
            f"YARN refused to show {self.user} the logs of {whose}. Ask the job's owner, or an admin of its queue."
        )

    def log_size(self, node: str, container: str, name: str) -> int:
        # Hadoop 3.2 sends the header, and so the length, only along with some content.
        with self._last_bytes(node, container, name, 1) as (length, _):
            return length

    def read_log(self, node: str, container: str, name: str, offset: int, known_size: int) -> Iterator[bytes]:
        """Yields a log from `offset` on. The node serves only a file's last bytes, and the file may grow meanwhile."""
        margin = _FIRST_MARGIN_BYTES
        while True:
            wanted = known_size - offset + margin
            with self._last_bytes(node, container, name, wanted) as (length, stream):
                start = max(0, length - wanted)
                if start <= offset:
                    stream.skip(min(offset, length) - start)
                    yield from stream.take(max(0, length - offset))
                    return
            known_size, margin = length, max(margin * 4, 2 * (start - offset))

    @contextmanager
    def _last_bytes(self, node: str, container: str, name: str, count: int) -> Iterator[tuple[int, Stream]]:
        url = f"{self._site.node_manager_url(node)}/ws/v1/node/containers/{container}/logs/{name}"
        with self._session.request("GET", url, params={"size": -count, "user.name": self.user}, stream=True) as reply:
            if reply.status_code != 200:
                if reply.status_code == 403 or "not authorized" in reply.text:
                    raise self.refusal(container)
                raise LogGone(f"{node} has no {name} of {container}.")
            try:
                stream = Stream(reply.iter_content(_CHUNK_BYTES))
                yield read_log_header(stream) or 0, stream
            except requests.RequestException as error:
                raise self._session.explain(error, url) from None
            except Damaged:
                raise LogGone(f"{node} stopped sending {name} of {container}.") from None
