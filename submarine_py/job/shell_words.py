"""Words as one line that a shell splits into those very words."""

import re
import shlex
from collections.abc import Sequence


def pasteable(words: Sequence[str]) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    escaped = re.sub(r"[\\']", r"\\\g<0>", word).replace("\n", r"\n")
    return "$'" + "".join(c if c.isprintable() else _as_bytes(c) for c in escaped) + "'"


def _as_bytes(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))
