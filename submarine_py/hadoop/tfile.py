"""Reads YARN's aggregated logs in the TFile format, as streams."""

import io
import struct
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..errors import SubmarineError

_MAGIC = bytes.fromhex("d111d36891b5d7b639df414092bae150")
_TAIL = struct.Struct(">q4s16s")
_PIECE_BYTES = 256 * 1024
_RESERVED_KEYS = ("VERSION", "APPLICATION_ACL", "APPLICATION_OWNER")
_MAX_TEXT_BYTES = 65536
_discard = deque[bytes](maxlen=0).extend


class Unsupported(SubmarineError):
    """Another format, or a compression that we lack."""


class Damaged(SubmarineError):
    def __init__(self) -> None:
        super().__init__("An aggregated log file is damaged. `yarn logs` may still read a part of it.")


class Block(NamedTuple):
    compression: str
    offset: int
    stored_size: int


class Stream:
    """Exact reads from pieces of any size."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = iter(pieces)
        self._piece = io.BytesIO()

    def at_end(self) -> bool:
        while self._piece.tell() == len(self._piece.getvalue()):
            piece = next(self._pieces, None)
            if piece is None:
                return True
            self._piece = io.BytesIO(piece)
        return False

    def take(self, size: int) -> Iterator[bytes]:
        if size < 0:
            raise Damaged
        while size:
            if self.at_end():
                raise Damaged
            piece = self._piece.read(min(size, _PIECE_BYTES))
            size -= len(piece)
            yield piece

    def skip(self, size: int) -> None:
        _discard(self.take(size))

    def read(self, size: int) -> bytes:
        if size > _MAX_TEXT_BYTES:
            raise Damaged
        return b"".join(self.take(size))

    def number(self) -> int:
        """Reads TFile's own variable-length integer, which is not that of Hadoop's writables."""
        first = int.from_bytes(self.read(1), signed=True)
        for lowest, bias, more in ((-32, 0, 0), (-72, 52, 1), (-104, 88, 2), (-120, 112, 3)):
            if first >= lowest:
                return (first + bias) << 8 * more | int.from_bytes(self.read(more))
        return int.from_bytes(self.read(first + 129), signed=True)

    def text(self) -> str:
        return self.read(self.number()).decode(errors="replace")

    def java_text(self) -> str:
        return self.read(int.from_bytes(self.read(2))).decode(errors="replace")


class AggregatedLogs:
    """One node's file. It has no index of containers, so blocks are searched in turn, and each only once."""

    def __init__(self, read: Callable[[int], Iterable[bytes]], size: int) -> None:
        """`read` gives the file's bytes from an offset on."""
        self._read = read
        tail = Stream(read(size - _TAIL.size)).read(_TAIL.size) if size >= _TAIL.size else bytes(_TAIL.size)
        index_offset, _version, magic = _TAIL.unpack(tail)
        if magic != _MAGIC:
            raise Unsupported("The aggregated logs are in neither the TFile nor the IFile format.")
        if not 0 <= index_offset < size:
            raise Damaged
        self._size = size
        self._unsearched = self._data_blocks(Stream(read(index_offset)))
        self._found: dict[tuple[str, str], tuple[Block, int]] = {}

    def size_of(self, container: str, name: str) -> int | None:
        while (container, name) not in self._found and self._unsearched:
            for key, size, _ in self._entries(self._unsearched[0]):
                self._found[key] = self._unsearched[0], size
                if key == (container, name):
                    break
            else:
                del self._unsearched[0]
        return self._found[container, name][1] if (container, name) in self._found else None

    def read(self, container: str, name: str, offset: int) -> Iterator[bytes]:
        for key, _, content in self._entries(self._found[container, name][0]):
            if key == (container, name):
                for piece in content:
                    if offset < len(piece):
                        yield piece[offset:]
                    offset = max(0, offset - len(piece))
                return

    def _data_blocks(self, meta_index: Stream) -> deque[Block]:
        for _ in range(meta_index.number()):
            name, block = meta_index.text(), Block(meta_index.text(), meta_index.number(), meta_index.number())
            meta_index.number()
            if name == "data:BCFile.index":
                return deque(self._listed_blocks(self._open(block)))
        raise Damaged

    def _listed_blocks(self, index: Stream) -> Iterator[Block]:
        """Yields the index's blocks. They must not overlap, so no index can make us read more than the file has."""
        compression, count, end = index.text(), index.number(), 0
        if not 0 <= count <= self._size:
            raise Damaged
        for _ in range(count):
            offset, stored_size, _raw_size = index.number(), index.number(), index.number()
            if not end <= offset <= offset + stored_size <= self._size:
                raise Damaged
            end = offset + stored_size
            yield Block(compression, offset, stored_size)

    def _open(self, block: Block) -> Stream:
        if not 0 <= block.offset < self._size:
            raise Damaged
        return open_block(self._read, block)

    def _entries(self, block: Block) -> Iterator[tuple[tuple[str, str], int, Iterator[bytes]]]:
        records = self._open(block)
        while not records.at_end():
            container = Stream([records.read(records.number())]).java_text()
            chunks = _value(records)
            value = Stream(chunks)
            while container not in _RESERVED_KEYS and not value.at_end():
                name, size = value.java_text(), value.java_text()
                if not (size.isascii() and size.isdecimal() and len(size) < 19):
                    raise Damaged
                content = value.take(int(size))
                yield (container, name), int(size), content
                _discard(content)
            _discard(chunks)


def check_compression(block: Block) -> None:
    if block.compression not in ("none", "gz"):
        raise Unsupported(f"The aggregated logs are compressed with {block.compression[:20]}.")


def open_block(read: Callable[[int], Iterable[bytes]], block: Block) -> Stream:
    check_compression(block)
    stored = Stream(read(block.offset)).take(block.stored_size)
    return Stream(stored if block.compression == "none" else _inflate(stored))


def _value(records: Stream) -> Iterator[bytes]:
    """Yields a record's value. It comes in chunks, and a negative length means that more follow."""
    while (length := records.number()) < 0:
        yield from records.take(-length)
    yield from records.take(length)


def _inflate(stored: Iterable[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    try:
        for piece in stored:
            while piece and not inflater.eof:
                yield inflater.decompress(piece, _PIECE_BYTES)
                piece = inflater.unconsumed_tail
        yield inflater.flush()
    except zlib.error:
        raise Damaged from None
