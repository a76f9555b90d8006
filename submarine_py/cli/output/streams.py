"""Standard streams that are closed, full or gone end a command with a message, not a traceback."""

import io
import os
import sys
from typing import Any, TextIO

from ... import SubmarineError


class _Stdout(io.FileIO):
    """Only here is it certain that an `OSError` is about stdout."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            discard(self.fileno())
            raise SubmarineError(f"Cannot write to stdout: {error.strerror}. Send it somewhere else.") from None


def set_up() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout is sys.__stdout__:
        buffer = io.BufferedWriter(_Stdout(sys.stdout.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(buffer, sys.stdout.encoding, line_buffering=True)
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def open_stdout() -> TextIO:
    """Returns stdout, or fails if it is closed. For commands that are of no use without it."""
    if not sys.stdout:
        raise SubmarineError("Cannot write to stdout: it is closed. Send it to a file, or to /dev/null.")
    return sys.stdout


def discard(descriptor: int) -> None:
    """Points the descriptor at /dev/null, or Python would report the error again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
