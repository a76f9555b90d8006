"""The end of a failed command's stderr, fit to be stored."""

import os
import re
from typing import List

from . import formats
from .text import to_bytes

_BYTES = 4096
_LINES = 20


def read(secrets: List[str]) -> str:
    values = sorted(map(to_bytes, secrets), key=len, reverse=True)
    # Far enough back that a secret on the edge of the tail is still found whole.
    length = _BYTES + (len(values[0]) if values else 0)
    try:
        with open(os.path.join(os.environ["LOG_DIR"], formats.STDERR_LOG), "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - length))
            tail = file.read(length)
    except OSError:
        return ""
    for value in values:
        tail = tail.replace(value, b"\0" * len(value))
    tail = re.sub(b"\0+", b"***", tail[-_BYTES:])
    return "\n".join(tail.decode("utf-8", "replace").splitlines()[-_LINES:])
