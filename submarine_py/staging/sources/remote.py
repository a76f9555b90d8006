"""Opens a source on the web or on a remote file system. It streams through the client, and never reaches its disk."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import requests
import urllib3

from ...common.files import CHUNK_BYTES, Content, Entry
from ...errors import InvalidInput, SubmarineError
from ...hadoop.http import root_cause
from ..archive import Member, tar
from ..cache import Item, changed_meanwhile, exactly, fingerprint_of


def tree_item(
    source: str, identity: object, scan: Callable[[], list[tuple[str, Entry]]], read: Callable[[str], Iterable[bytes]]
) -> Item:
    """Opens a file or a folder. `scan` gives each entry with its relative path, which is "" for a single file."""
    entries = scan()

    def whole(path: str, entry: Entry) -> Iterator[bytes]:
        return exactly(entry.size, read(path), source)

    def member(path: str, entry: Entry) -> Member:
        return Member(path) if entry.is_folder else Member(path, entry.size, read=partial(whole, path, entry))

    is_file = [path for path, _ in entries] == [""]
    if is_file:
        content = Content(partial(whole, *entries[0]), entries[0][1].size)
    else:
        content = tar([member(path, entry) for path, entry in entries])
    versions = _versions(entries)

    def verified() -> Iterator[bytes]:
        """Holds the last chunk back until a second scan, so that a changed source never becomes a whole upload."""
        held = b""
        for chunk in content.chunks():
            if held:
                yield held
            held = chunk
        if _versions(scan()) != versions:
            raise changed_meanwhile(source)
        yield held

    return Item(
        source=source,
        size=sum(entry.size for _, entry in entries if not entry.is_folder),
        content=Content(verified, content.size),
        archive_suffix="" if is_file else ".tar",
        fingerprint=fingerprint_of([identity, versions], (entry.modified for _, entry in entries)),
        is_local=False,
    )


def _versions(entries: list[tuple[str, Entry]]) -> list[tuple[object, ...]]:
    return [(path,) if entry.is_folder else (path, entry.size, entry.modified) for path, entry in entries]


def open_web(url: str, source: str, timeout: float) -> Item:
    # A signed URL refuses HEAD, so this is a GET whose body is left unread.
    with _get(url, source, timeout) as response:
        version = _version(response)
    length, tag, modified = version
    size = int(length) if length.isdecimal() else None

    def chunks() -> Iterator[bytes]:
        with _get(url, source, timeout) as download:
            if _version(download)[:2] != (length, tag):
                raise changed_meanwhile(source)
            # Nothing is decoded, since some servers call a .gz file's own compression an encoding.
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
