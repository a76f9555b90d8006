"""Protocol Buffers: the wire format, in which fields have numbers, and schemas, which give them names."""

import itertools
from typing import Any, Dict, Iterator, List, Mapping, Optional, Tuple, Union

from ..system.text import to_bytes

Fields = Mapping[int, Any]
# The limit for one reply, counting the inner messages that are read. A granted container has about 25.
MAX_FIELDS = 1_000_000
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class DecodeError(ConnectionError):
    """A message is damaged. Only replies are decoded, so this is a fault of the connection."""

    def __init__(self, fault: str = "is not Hadoop RPC") -> None:
        super().__init__(f"its reply {fault}")


def encode(fields: Fields) -> bytes:
    """Encodes a message. A value is an int, text, bytes, a message's dict, a list to repeat, or None to omit."""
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
    """Returns the value at `start`, and where it ends."""
    size, start = _read_varint(data, start)
    return _take(data, start, size)


class Schema:
    """Names the fields of one message. Calling it with values by name gives the fields to encode.

    A field that is only sent is declared by its number. One that is read is `(number, type)`, where the type is `int`,
    `str`, `bytes`, a schema, or `[schema]` if it is repeated. `(number, int, default)` gives an absent one a value.
    """

    def __init__(self, **fields: Union[int, Tuple[Any, ...]]) -> None:
        self.fields = {name: field if isinstance(field, tuple) else (field,) for name, field in fields.items()}

    def __call__(self, **values: Any) -> Fields:
        return {self.fields[name][0]: value for name, value in values.items()}


class Message:
    """A decoded message, whose attributes are its schema's fields. An absent field reads as empty."""

    __slots__ = ("_counter", "_fields", "_schema")

    def __init__(self, schema: Schema, data: bytes, counter: Optional[Iterator[int]] = None) -> None:
        """The messages of one reply share a `counter` of their fields."""
        self._schema = schema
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
                value -= value >> 63 << 64  # The top bit is the sign.
            elif key & 7 == _DELIMITED:
                value, position = split_delimited(data, position)
            elif key & 7 in _FIXED_SIZES:
                # No field that we read has a fixed size.
                value, position = None, _take(data, position, _FIXED_SIZES[key & 7])[1]
            else:
                raise DecodeError
            self._fields.setdefault(key >> 3, []).append(value)

    def __contains__(self, name: str) -> bool:
        return self._schema.fields[name][0] in self._fields

    def __getattr__(self, name: str) -> Any:
        """Reads a field. An inner message is decoded only now, and again at each read."""
        number, kind, *default = self._schema.fields[name]
        values = self._fields.get(number, default)
        if not all(isinstance(value, int if kind is int else bytes) for value in values):
            raise DecodeError
        if isinstance(kind, list):
            return [Message(kind[0], data, self._counter) for data in values]
        if kind is int:
            return values[-1] if values else 0
        data = bytes(values[-1]) if values else b""
        if isinstance(kind, Schema):
            return Message(kind, data, self._counter)
        return data.decode(errors="replace") if kind is str else data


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
