"""Reads the `job.info` that the Java client left: a serialized `HashMap` of strings, and nothing more general."""

import io
import struct

from ..common.files import FormatError

_HEADER = bytes.fromhex("aced0005 7372 0011") + b"java.util.HashMap"
# The class's id and its two fields, their values, and the start of the block with the sizes.
_BEFORE_SIZES = len(bytes.fromhex("0507dac1c31660d1 03 0002 46000a 490009 7870 3f400000 0000000c 7708"))
_FIELD_NAMES = len("loadFactor") + len("threshold")
_STRING, _LONG_STRING, _REFERENCE, _NULL = 0x74, 0x7C, 0x71, 0x70
_FIRST_HANDLE = 0x7E0002


def parse(data: bytes) -> dict[str, str]:
    if not data.startswith(_HEADER):
        raise FormatError("it is not a record of the Java client")
    stream = io.BytesIO(data[len(_HEADER) + _BEFORE_SIZES + _FIELD_NAMES :])
    strings: list[str] = []

    def take(size: int) -> bytes:
        chunk = stream.read(min(size, len(data)))
        if len(chunk) != size:
            raise FormatError("it stops short")
        return chunk

    def number(layout: str) -> int:
        return int(struct.unpack(layout, take(struct.calcsize(layout)))[0])

    def string() -> str:
        tag = number(">B")
        if tag == _NULL:
            return ""
        if tag == _REFERENCE and 0 <= (handle := number(">I") - _FIRST_HANDLE) < len(strings):
            return strings[handle]
        if tag not in (_STRING, _LONG_STRING):
            raise FormatError("it is damaged")
        strings.append(_modified_utf8(take(number(">H" if tag == _STRING else ">Q"))))
        return strings[-1]

    _buckets, count = number(">I"), number(">I")
    return dict((string(), string()) for _ in range(count))


def _modified_utf8(data: bytes) -> str:
    """Java writes NUL as two bytes, and each half of a surrogate pair by itself."""
    try:
        halves = data.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        raise FormatError("it is damaged") from None
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
