"""Reads the end of a failed command's stderr, with secrets masked so that it can be stored."""

import itertools
import os
import re
from typing import List

from ..common.protocol import formats
from ..common.system.text import to_bytes

_BYTES = 4096
_LINES = 20


def read(secrets: List[str], name: str = formats.STDERR_LOG) -> str:
    values = sorted(map(to_bytes, secrets), key=len, reverse=True)
    # The read starts far enough back to find a whole secret that lies across the start of the tail.
    length = _BYTES + (len(values[0]) if values else 0)
    try:
        with open(os.path.join(os.environ["LOG_DIR"], name), "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - length))
            tail = file.read(length)
    except OSError:
        return ""
    hidden = bytearray(len(tail))
    for value in values:
        # Looking ahead finds occurrences that overlap, too.
        for match in re.finditer(b"(?=" + re.escape(value) + b")", tail):
            hidden[match.start() : match.start() + len(value)] = b"\1" * len(value)
    runs = itertools.groupby(zip(hidden[-_BYTES:], tail[-_BYTES:]), key=lambda pair: pair[0])
    tail = b"".join(b"***" if is_hidden else bytes(byte for _, byte in run) for is_hidden, run in runs)
    return "\n".join(tail.decode("utf-8", "replace").replace("\0", "\\x00").splitlines()[-_LINES:])
