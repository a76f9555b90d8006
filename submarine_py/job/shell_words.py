"""Words as one line that a shell splits into those very words, and the words of such a line."""

import re
import shlex
from collections.abc import Iterator, Sequence

_PIECE = re.compile(
    r"""(?P<single>\$?'[^']*+')|(?P<double>"(?:\\.|[^"\\])*+")|(?P<escaped>\\[^\n])|[^\s;&|'"\\$]++|['"$]""", re.DOTALL
)
_WORD = re.compile(f"(?:{re.sub('P<[a-z]+>', ':', _PIECE.pattern)})++", re.DOTALL)
_IN_DOUBLE_QUOTES = re.compile(r"""\\["\\$`]|.""", re.DOTALL)


def pasteable(words: Sequence[str]) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    escaped = re.sub(r"[\\']", r"\\\g<0>", word).replace("\n", r"\n")
    return "$'" + "".join(c if c.isprintable() else _as_bytes(c) for c in escaped) + "'"


def _as_bytes(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))


def words_of(line: str) -> Iterator[re.Match[str]]:
    """Each word as it is written. Any text will do: a quote that is never closed is an ordinary character."""
    return _WORD.finditer(line)


def unquoted(word: str) -> tuple[str, Sequence[int]]:
    """What a shell makes of the word, before any expansion, and where in the word each of those characters is."""
    if not re.search(r"""['"\\]""", word):
        return word, range(len(word))
    kept: list[int] = []
    for piece in _PIECE.finditer(word):
        start, end = piece.span()
        if piece["single"]:
            kept += range(word.index("'", start) + 1, end - 1)
        elif piece["double"]:
            kept += (character.end() - 1 for character in _IN_DOUBLE_QUOTES.finditer(word, start + 1, end - 1))
        else:
            kept += range(start + bool(piece["escaped"]), end)
    return "".join(word[index] for index in kept), kept
