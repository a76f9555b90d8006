"""The agent's WebHDFS code, run over the client's own session."""

from collections.abc import Iterator
from dataclasses import dataclass

import requests

from ..agent.filesystem import CHUNK_BYTES, Content
from ..agent.webhdfs import Reply, WebHdfs
from ..hadoop.http import Session
from ..hadoop.site import Site


class Connections:
    """One for each HDFS, so that it remembers the active NameNode."""

    def __init__(self, site: Site, timeout: float) -> None:
        self._site = site
        self._timeout = timeout
        self._open: dict[tuple[str, ...], WebHdfs] = {}

    def to(self, urls: list[str]) -> WebHdfs:
        if tuple(urls) not in self._open:
            self._open[tuple(urls)] = _connect(self._site, urls, self._timeout)
        return self._open[tuple(urls)]


def _connect(site: Site, urls: list[str], timeout: float) -> WebHdfs:
    hint = f"Check that it is up, and its address in {site.folder / 'hdfs-site.xml'}."
    name_node = Session("NameNode", hint, timeout)
    data_node = Session("DataNode", "This machine must be able to reach the DataNodes' web ports.", timeout)

    def send(method: str, url: str, content: Content | None) -> Reply:
        session = name_node if url.startswith(tuple(f"{base}/" for base in urls)) else data_node
        headers = {"Content-Type": "application/octet-stream"} if content else {}
        response = session.request(method, url, data=_body(content), headers=headers, stream=True)

        def chunks() -> Iterator[bytes]:
            with response:
                try:
                    yield from response.iter_content(CHUNK_BYTES)
                except requests.RequestException as error:
                    raise session.explain(error, url) from None

        return Reply(response.status_code, response.headers.get("Location"), chunks())

    return WebHdfs(urls, {"user.name": site.user}, send)


@dataclass
class _SizedBody:
    """With a length, requests sends no chunked encoding, which costs three times the processor time."""

    content: Content

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.content.chunks())

    def __len__(self) -> int:
        return self.content.size or 0


def _body(content: Content | None) -> object:
    if content is None:
        return None
    return _SizedBody(content) if content.size else iter(content.chunks())
