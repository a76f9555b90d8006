"""Several tasks' output as one stream, with a name before each line."""

import re
from collections.abc import Iterable, Iterator

from ... import LogChunk

_LONGEST_HELD_LINE = 1024 * 1024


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
