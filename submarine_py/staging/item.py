"""Something that tasks need on their disks, as the cache sees it."""

import hashlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..common.files import Content, content_of
from ..errors import SubmarineError

# File times are coarse, so a file this young could change again and keep its time.
_SETTLED_SECONDS = 2


@dataclass(frozen=True, kw_only=True)
class Item:
    source: str
    """Its name in messages, with secrets masked."""
    size: int | None
    """The size of its data, if that is known."""
    content: Content
    archive_suffix: str = ""
    """`.tar` or the like, if it is an archive. YARN unpacks a file by its suffix."""
    executables: list[str] | None = None
    """Its executable files, or None if they are not known. An item that is one file has the name ""."""
    fingerprint: str | None = None
    """A value that is cheap to find and changes whenever the content may have, if there is one."""
    is_local: bool = True
    """Whether it is cheap to read twice. If so, it is named for its content's hash, and else for its fingerprint."""
    in_place: str | None = None
    """Its path on the store's own file system, if it can be used from there."""
    copy: int = 0
    """A number that tells equal items of one job apart."""


def item_of(source: str, data: bytes) -> Item:
    return Item(source=source, size=len(data), content=content_of(data), executables=[])


def fingerprint_of(facts: object, times: Iterable[float] = ()) -> str | None:
    now = time.time()
    if any(abs(now - changed) < _SETTLED_SECONDS for changed in times):
        return None
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def changed_meanwhile(source: str) -> SubmarineError:
    return SubmarineError(f"{source} changed while it was being read. Submit again once it is still.")


def exactly(size: int, chunks: Iterable[bytes], source: str) -> Iterator[bytes]:
    for chunk in chunks:
        size -= len(chunk)
        if size < 0:
            break
        yield chunk
    if size:
        raise changed_meanwhile(source)
