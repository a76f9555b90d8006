"""Protocol Buffers with no schema: a message is its fields by number."""

import itertools
from typing import Any, Dict, Iterator, List, Mapping, Optional, Tuple, Union

from ..system.text import to_bytes

Fields = Mapping[int, Any]
# With those of the inner messages that are read. A granted container has about 25.
MAX_FIELDS = 1_000_000
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class DecodeError(ConnectionError):
    """Only replies are decoded, so a bad message is a fault of the connection."""

    def __init__(self, fault: str = "is not Hadoop RPC") -> None:
        super().__init__(f"its reply {fault}")


def encode(fields: Fields) -> bytes:
    """A value is an int, text, bytes, a dict for a message, a list for a repeated field, or None to leave it out."""
    parts = []
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += [_varint(number << 3 | _VARINT), _varint(value)]
            elif value is not None:
                parts += [_varint(number << 3 | _DELIMITED), delimited(value)]
    return b"".join(parts)


def delimited(value: Union[str, bytes, Fields]) -> bytes:
    data = to_bytes(value) if isinstance(value, str) else value if isinstance(value, bytes) else encode(value)
    return _varint(len(data)) + data


def split_delimited(data: bytes, start: int = 0) -> Tuple[bytes, int]:
    """The value at `start`, and where it ends."""
    size, start = _read_varint(data, start)
    return _take(data, start, size)


class Message:
    """A decoded message. An absent field reads as empty."""

    __slots__ = ("_counter", "_fields")

    def __init__(self, data: bytes, counter: Optional[Iterator[int]] = None) -> None:
        """The messages of one reply share a `counter` of their fields."""
        self._counter = counter or itertools.count(1)
        self._fields: Dict[int, List[Any]] = {}
        position = 0
        while position < len(data):
            key, position = _read_varint(data, position)
            if key >> 3 == 0:
                raise DecodeError
            if next(self._counter) > MAX_FIELDS:
                raise DecodeError(f"has over {MAX_FIELDS:,} fields")
            value: Any
            if key & 7 == _VARINT:
                value, position = _read_varint(data, position)
            elif key & 7 == _DELIMITED:
                value, position = split_delimited(data, position)
            elif key & 7 in _FIXED_SIZES:
                # No field that we read has a fixed size.
                value, position = None, _take(data, position, _FIXED_SIZES[key & 7])[1]
            else:
                raise DecodeError
            self._fields.setdefault(key >> 3, []).append(value)

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def integer(self, number: int, default: int = 0) -> int:
        values = self._values(number, int)
        return int(values[-1] - (values[-1] >> 63 << 64)) if values else default

    def data(self, number: int) -> bytes:
        return bytes((self._values(number, bytes) or [b""])[-1])

    def text(self, number: int) -> str:
        return self.data(number).decode(errors="replace")

    def message(self, number: int) -> "Message":
        return Message(self.data(number), self._counter)

    def messages(self, number: int) -> List["Message"]:
        return [Message(data, self._counter) for data in self._values(number, bytes)]

    def _values(self, number: int, kind: type) -> List[Any]:
        values = self._fields.get(number, [])
        if not all(isinstance(value, kind) for value in values):
            raise DecodeError
        return values


def _varint(number: int) -> bytes:
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{number} does not fit in 64 bits")
    number %= 2**64
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes(encoded) + bytes([number])


def _read_varint(data: bytes, start: int) -> Tuple[int, int]:
    number = 0
    for index, byte in enumerate(data[start : start + 10]):
        number |= (byte & 127) << 7 * index
        if byte < 128:
            return number % 2**64, start + index + 1
    raise DecodeError


def _take(data: bytes, start: int, size: int) -> Tuple[bytes, int]:
    if start + size > len(data):
        raise DecodeError
    return data[start : start + size], start + size
