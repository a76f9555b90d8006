"""Files behind http and https URLs."""

import contextlib
from collections.abc import Iterator

import requests
import urllib3

from ...agent.files import CHUNK_BYTES, Content
from ...errors import InvalidInput, SubmarineError
from ...hadoop.http import root_cause
from ..item import Item, changed_meanwhile, exactly, fingerprint_of


def open_web(url: str, source: str, timeout: float) -> Item:
    # Not HEAD, which a signed URL refuses. The body is left unread.
    with _get(url, source, timeout) as response:
        version = _version(response)
    length, tag, modified = version
    size = int(length) if length.isdecimal() else None

    def chunks() -> Iterator[bytes]:
        with _get(url, source, timeout) as download:
            if _version(download)[:2] != (length, tag):
                raise changed_meanwhile(source)
            # As it is sent: some servers call a .gz file's own compression an encoding.
            body = download.raw.stream(CHUNK_BYTES, decode_content=False)
            yield from body if size is None else exactly(size, body, source)

    return Item(
        source=source,
        size=size,
        content=Content(chunks, size),
        fingerprint=fingerprint_of([url, version]) if tag or modified else None,
        is_local=False,
    )


def _version(response: requests.Response) -> tuple[str, str, str]:
    headers = response.headers
    length, tag, modified = (headers.get(name, "") for name in ("Content-Length", "ETag", "Last-Modified"))
    # A server that makes the page on request gives the present moment, which says nothing.
    return length, tag, "" if modified == headers.get("Date") else modified


@contextlib.contextmanager
def _get(url: str, source: str, timeout: float) -> Iterator[requests.Response]:
    try:
        with requests.get(url, stream=True, timeout=timeout, headers={"Accept-Encoding": "identity"}) as response:
            if not response.ok:
                raise InvalidInput(f"Cannot localize {source}: HTTP {response.status_code} {response.reason}.")
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise SubmarineError(f"Cannot download {source}: {root_cause(error)}.") from None
