"""Reads YARN's aggregated logs in the IFile format: each log by itself, then an index in Java's serialization."""

import hashlib
import struct
from collections.abc import Callable, Iterable, Iterator

from .tfile import Block, Damaged, Stream, check_compression, open_block

CHECKSUM_SUFFIX = "-checksum"
MAX_INDEX_BYTES = 16 * 1024 * 1024
_TAIL = struct.Struct(">i32s")
_JAVA_MAGIC = bytes.fromhex("aced0005")
Read = Callable[[int], Iterable[bytes]]


def is_ifile(read: Read, size: int, application_id: str) -> bool:
    return size >= 32 and Stream(read(0)).read(32) == _mark_of(application_id)


def whole_part(checksum_file: bytes) -> tuple[str, int]:
    """While a node appends to a file, another beside it gives that file's name and its length before."""
    stream = Stream([checksum_file])
    return stream.read(int.from_bytes(stream.read(4))).decode(errors="replace"), int.from_bytes(stream.read(8))


class IndexedLogs:
    """One node's file. It has no logs until the node has written its index."""

    def __init__(self, read: Read, size: int, application_id: str) -> None:
        self._read = read
        self._found: dict[tuple[str, str], tuple[Block, int]] = {}
        length, mark = _TAIL.unpack(Stream(read(size - _TAIL.size)).read(_TAIL.size)) if size > _TAIL.size else (0, b"")
        if mark == _mark_of(application_id):
            start = size - _TAIL.size - length
            if not 0 < length <= MAX_INDEX_BYTES or start < 0:
                raise Damaged
            self._found = _parse_index(b"".join(Stream(read(start)).take(length)), start)
            for block, _ in self._found.values():
                check_compression(block)

    def size_of(self, container: str, name: str) -> int | None:
        return self._found[container, name][1] if (container, name) in self._found else None

    def read(self, container: str, name: str, offset: int) -> Iterator[bytes]:
        block, size = self._found[container, name]
        if offset < size:
            # An uncompressed log can be read from the middle.
            jump = offset if block.compression == "none" else 0
            content = open_block(self._read, Block(block.compression, block.offset + jump, block.stored_size - jump))
            content.skip(offset - jump)
            yield from content.take(size - offset)


def _parse_index(data: bytes, end_of_logs: int) -> dict[tuple[str, str], tuple[Block, int]]:
    from javaobj import v2 as javaobj

    if not data.startswith(_JAVA_MAGIC):  # The library would inflate anything else that it takes for gzip.
        raise Damaged
    found = {}
    try:
        index = javaobj.loads(data)
        # A node that aggregates while the job runs stores a log again when it has grown, so the last one is used.
        for file in (file for cycle in index.logMetas for files in cycle.logMetas.values() for file in files):
            block = Block(str(index.compressName), int(file.startIndex), int(file.fileCompressedSize))
            found[str(file.containerId), str(file.fileName)] = block, int(file.fileSize)
    except Exception:  # The library has no error of its own.
        raise Damaged from None
    if not all(
        size >= 0 and 0 <= at.offset <= at.offset + at.stored_size <= end_of_logs for at, size in found.values()
    ):
        raise Damaged
    return found


def _mark_of(application_id: str) -> bytes:
    return hashlib.sha256(application_id.encode()).digest()
