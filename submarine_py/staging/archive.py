"""Packs a folder as a tar stream of known length, whose bytes depend only on the content."""

import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..common.files import CHUNK_BYTES, Content

# This is 2000-01-01. A real time would change the content's hash, and one before 1980 breaks zip and `pip install`.
_FIXED_TIME = 946684800
_END = bytes(2 * tarfile.BLOCKSIZE)


@dataclass(frozen=True)
class Member:
    """An entry of the archive: a file if it has `read`, a symlink if it has `link`, and else a folder."""

    path: str
    size: int = 0
    executable: bool = False
    link: str | None = None
    read: Callable[[], Iterable[bytes]] | None = None
    modified: int = _FIXED_TIME
    is_private: bool = False


def tar(members: Sequence[Member]) -> Content:
    size = sum(_header_size(member) + member.size + _padding(member.size) for member in members) + len(_END)
    return Content(lambda: _gathered(pieces_of(members)), size)


def pieces_of(members: Iterable[Member]) -> Iterator[bytes]:
    """Yields the archive's bytes. It takes each member only when its turn has come."""
    for member in members:
        yield _header(member)
        if member.read:
            yield from member.read()
            yield bytes(_padding(member.size))
    yield _END


def _header(member: Member) -> bytes:
    info = tarfile.TarInfo(member.path)
    info.mtime, info.size, info.linkname = member.modified, member.size, member.link or ""
    info.type = tarfile.REGTYPE if member.read else tarfile.SYMTYPE if member.link else tarfile.DIRTYPE
    info.mode = (0o644 if member.read and not member.executable else 0o755) & (0o700 if member.is_private else 0o777)
    # GNU's format keeps names as bytes; with PAX, the node's tar would convert them to its own locale.
    return info.tobuf(tarfile.GNU_FORMAT)


def _header_size(member: Member) -> int:
    """Returns the size without making the header if it can. That is slow, and a cached folder needs no headers."""
    names = member.path + (member.link or "")
    is_plain = names.isascii() and len(names) < tarfile.LENGTH_NAME
    return tarfile.BLOCKSIZE if is_plain else len(_header(member))


def _padding(size: int) -> int:
    return -size % tarfile.BLOCKSIZE


def _gathered(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Joins small pieces, since many small files would otherwise be as many small packets."""
    buffer = bytearray()
    for piece in pieces:
        if len(piece) >= CHUNK_BYTES and not buffer:
            yield piece
            continue
        buffer += piece
        if len(buffer) >= CHUNK_BYTES:
            yield bytes(buffer)
            buffer.clear()
    if buffer:
        yield bytes(buffer)
