"""Reads YARN's aggregated logs in the IFile format: each log by itself, then an index in Java's serialization."""

import hashlib
import io
import operator
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .tfile import Block, Damaged, Stream, Unsupported, check_compression, open_block

CHECKSUM_SUFFIX = "-checksum"
MAX_INDEX_BYTES = 16 * 1024 * 1024
# javaobj keeps an object for each value. A log takes 13, so this is about 75,000 logs on one node.
MAX_INDEX_VALUES = 1_000_000
# An object takes several times the memory of any other value. Each log is one, and so is each container's list.
MAX_INDEX_OBJECTS = 100_000
_MOST_SUPERCLASSES = 3
_TAIL = struct.Struct(">i32s")
_JAVA_MAGIC = bytes.fromhex("aced0005")
Read = Callable[[int], Iterable[bytes]]


def is_ifile(read: Read, size: int, application_id: str) -> bool:
    return size >= 32 and Stream(read(0)).read(32) == _mark_of(application_id)


def whole_part(checksum_file: bytes) -> tuple[str, int]:
    """Returns the name of the file that a node is appending to, and its length before that, from its checksum file."""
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
            if length <= 0 or start < 0:
                raise Damaged
            _check_limit(length, MAX_INDEX_BYTES, "bytes")
            self._found = _parse_index(b"".join(Stream(read(start)).take(length)), start)
            for block, _ in self._found.values():
                check_compression(block)

    def size_of(self, container: str, name: str) -> int | None:
        return self._found[container, name][1] if (container, name) in self._found else None

    def read(self, container: str, name: str, offset: int) -> Iterator[bytes]:
        block, size = self._found[container, name]
        if offset < size:
            # An uncompressed log can be read from the middle.
            jump = min(offset, block.stored_size) if block.compression == "none" else 0
            content = open_block(self._read, Block(block.compression, block.offset + jump, block.stored_size - jump))
            content.skip(offset - jump)
            yield from content.take(size - offset)
            # A compressed log's checksum comes after its last byte.
            content.at_end()


class _BoundedIndex(io.BytesIO):
    """Puts limits on javaobj, which has none. As its input and its first transformer, it sees all that is built."""

    _values = _objects = 0

    def read(self, size: int | None = -1) -> bytes:
        self._values += 1
        _check_limit(self._values, MAX_INDEX_VALUES, "values")
        return super().read(size)

    def create_instance(self, description: Any) -> None:
        self._objects += 1
        _check_limit(self._objects, MAX_INDEX_OBJECTS, "objects")
        # javaobj goes through an object's superclasses without reading anything.
        for _ in range(_MOST_SUPERCLASSES + 1):
            if (description := description.super_class) is None:
                return
        raise Damaged

    def load_array(self, *_: object) -> None:
        """Leaves arrays to javaobj, which reads each item, so that each is counted."""

    def load_custom_writeObject(self, *_: object) -> None:
        """Does nothing, since the index has no class that needs it."""


def _check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise Unsupported(f"The index of the aggregated logs has over {limit:,} {unit}, which is this client's limit.")


def _parse_index(data: bytes, end_of_logs: int) -> dict[tuple[str, str], tuple[Block, int]]:
    from javaobj import v2 as javaobj

    if not data.startswith(_JAVA_MAGIC):  # javaobj would inflate anything else that it takes for gzip.
        raise Damaged
    found, seen, bounded = {}, set[int](), _BoundedIndex(data)

    def each_once(items: Iterable[Any]) -> Iterator[Any]:
        """Yields the items, and refuses a repeat. Hadoop lists nothing twice, and shared items would multiply."""
        for item in items:
            if id(item) in seen:
                raise Damaged
            seen.add(id(item))
            yield item

    def text(value: Any) -> str:
        if not isinstance(value, javaobj.beans.JavaString):
            raise Damaged
        return str(value)

    try:
        index = javaobj.load(bounded, bounded)
        compression = text(index.compressName)
        lists = (files for cycle in each_once(index.logMetas) for files in each_once(cycle.logMetas.values()))
        # A node that aggregates while the job runs stores a log again when it has grown, so the last one is used.
        for file in (file for files in lists for file in each_once(files)):
            offset, stored_size, size = map(operator.index, (file.startIndex, file.fileCompressedSize, file.fileSize))
            found[text(file.containerId), text(file.fileName)] = Block(compression, offset, stored_size), size
    except Unsupported:
        raise
    except Exception:  # javaobj has no error of its own.
        raise Damaged from None
    if not all(
        size >= 0 and 0 <= at.offset <= at.offset + at.stored_size <= end_of_logs for at, size in found.values()
    ):
        raise Damaged
    return found


def _mark_of(application_id: str) -> bytes:
    return hashlib.sha256(application_id.encode()).digest()
