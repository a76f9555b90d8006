"""Writes results to stdout, and messages and progress bars to stderr.

A stream that is closed, full or gone ends the command with a message, not a traceback.
"""

import contextlib
import dataclasses
import io
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

import click

from ... import LogChunk, SubmarineError

_LONGEST_HELD_LINE = 1024 * 1024
_WORTH_A_BAR_BYTES = 1024 * 1024
_REFRESH_SECONDS = 2


def prefixed(chunks: Iterable[LogChunk], name_files: bool) -> Iterator[bytes]:
    """Names each line's task. An unfinished line waits for its end, unless a carriage return marks a progress bar."""
    unfinished: dict[tuple[bytes, str], bytes] = {}
    owner_of_open_line = None
    for chunk in chunks:
        prefix = (f"[{chunk.task} {chunk.file}] " if name_files else f"[{chunk.task}] ").encode()
        source = prefix, chunk.file
        before = unfinished.pop(source, b"")
        if source != owner_of_open_line and b"\r" in before and chunk.data.startswith(b"\r"):
            before = b""  # It has been shown, and would only be overwritten.
        *lines, rest = (before + chunk.data).split(b"\n")
        if len(rest) > _LONGEST_HELD_LINE:
            lines, rest = [*lines, rest], b""
        is_bar = b"\r" in rest
        text = b"".join(_named(prefix, line) + b"\n" for line in lines) + (_named(prefix, rest) if is_bar else b"")
        if source == owner_of_open_line:
            text = text.removeprefix(_named(prefix, before))
        elif owner_of_open_line and text:
            text = b"\n" + text
        if text:
            owner_of_open_line = source if is_bar else None
        if rest:
            # Only the latest state of a progress bar is kept.
            unfinished[source] = rest[max(0, rest.rstrip(b"\r").rfind(b"\r")) :]
        yield text
    held = [prefix + rest + b"\n" for (prefix, _), rest in unfinished.items() if b"\r" not in rest]
    yield (b"\n" if owner_of_open_line else b"") + b"".join(held)


def _named(prefix: bytes, line: bytes) -> bytes:
    """Puts the prefix before the line, and again after each carriage return, since that would overwrite it."""
    return prefix + re.sub(rb"\r(?=[^\r])", lambda _: b"\r" + prefix, line)


class _Stdout(io.FileIO):
    """Stdout's file. It reports its own errors, since a caller cannot tell which file an `OSError` is about."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            discard(self.fileno())
            raise SubmarineError(f"Cannot write to stdout: {error.strerror}. Send it somewhere else.") from None


def set_up_streams() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout is sys.__stdout__:
        buffer = io.BufferedWriter(_Stdout(sys.stdout.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(buffer, sys.stdout.encoding, line_buffering=True)
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def open_stdout() -> TextIO:
    """Returns stdout, or raises if it is closed. Commands that are useless without it call this first."""
    if not sys.stdout:
        raise SubmarineError("Cannot write to stdout: it is closed. Send it to a file, or to /dev/null.")
    return sys.stdout


def discard(descriptor: int) -> None:
    """Points the descriptor at /dev/null, or Python would report the error again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def plain(text: str, keep: str = "") -> str:
    """The text with control characters as escapes, since they could garble a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text)


def say(message: str) -> None:
    click.echo(plain(message, keep="\n\t"), err=True)


def as_text(document: Any, output_format: str) -> str:
    """The document as JSON or YAML. It may hold the API's dataclasses, which come out as their fields."""
    text = json.dumps(document, indent=4, default=dataclasses.asdict)
    if output_format == "json":
        return text
    import yaml

    # Reading the JSON back turns enums and tuples into plain values.
    return yaml.safe_dump(json.loads(text), sort_keys=False, allow_unicode=True).rstrip("\n")


def print_document(document: Any, output_format: str) -> None:
    click.echo(as_text(document, output_format))


@contextlib.contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int | None], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        console=console.Console(stderr=True),
        transient=True,
    )
    tasks: dict[str, progress.TaskID] = {}

    def show(name: str, done: int, total: int | None) -> None:
        if name not in tasks and (total or done) >= _WORTH_A_BAR_BYTES:
            bars.start()
            tasks[name] = bars.add_task(plain(name[-60:]))
        if name in tasks:
            bars.update(tasks[name], completed=done, total=total)

    try:
        yield show
    finally:
        bars.stop()


def show_frames(frames: Iterable[str], refresh: bool) -> None:
    """Prints the first frame or, with `refresh`, each until Ctrl-C. On a terminal, a frame replaces the last."""
    if not refresh:
        click.echo(next(iter(frames)))
        return
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        view = None
        if open_stdout().isatty():
            from rich.live import Live
            from rich.text import Text

            view = stack.enter_context(Live(auto_refresh=False))
        for frame in frames:
            if view:
                view.update(Text(frame, no_wrap=True, overflow="ellipsis"), refresh=True)
            else:
                click.echo(frame + "\n")
            time.sleep(_REFRESH_SECONDS)
