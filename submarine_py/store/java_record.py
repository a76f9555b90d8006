"""Reads the `job.info` that the Java client left, which is a serialized `HashMap` of strings."""

import logging

from ..common.files import FormatError

_HEADER = bytes.fromhex("aced0005 7372 0011") + b"java.util.HashMap"


def parse(data: bytes) -> dict[str, str]:
    if not data.startswith(_HEADER):
        raise FormatError("it is not a record of the Java client")
    from javaobj.v2 import beans, loads

    # javaobj's own decoder refuses U+D000 to U+D7FF, which hold common Korean syllables.
    beans.decode_modified_utf8 = _decode_modified_utf8
    # Its debug log would show the record, which may hold secrets.
    logging.getLogger("javaobj").setLevel(logging.ERROR)
    try:
        fields = loads(data)
    except Exception as error:  # javaobj raises errors of many types.
        raise FormatError("it stops short" if isinstance(error, EOFError) else "it is damaged") from None
    is_map = isinstance(fields, dict)
    if not is_map or not all(isinstance(each, beans.JavaString | None) for each in [*fields, *fields.values()]):
        raise FormatError("it is damaged")
    return {str(key or ""): str(value or "") for key, value in fields.items()}


def _decode_modified_utf8(data: bytes) -> tuple[str, int]:
    """Returns the text and its length. Java writes NUL as two bytes, and each half of a surrogate pair by itself."""
    halves = data.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
    text = halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text, len(text)
