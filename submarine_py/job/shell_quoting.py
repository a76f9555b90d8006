"""Follows a shell command far enough to tell how each place in it is quoted."""

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple


class Quoting(Enum):
    NONE = auto()
    SINGLE = auto()
    DOUBLE = auto()
    ESCAPES = auto()
    """Between $' and '."""
    ARITHMETIC = auto()
    DOCUMENT = auto()
    LITERAL_DOCUMENT = auto()
    """In a here-document whose word has quotes."""


class _Level(NamedTuple):
    quoting: Quoting
    # A pattern for what ends it.
    end: str


_EXPANSIONS = {
    "$((": _Level(Quoting.ARITHMETIC, r"\)\)"),
    "$(": _Level(Quoting.NONE, r"\)"),
    "`": _Level(Quoting.NONE, "`"),
}
_QUOTES = {"$'": _Level(Quoting.ESCAPES, "'"), "'": _Level(Quoting.SINGLE, "'"), '"': _Level(Quoting.DOUBLE, '"')}
_OPENERS = {
    Quoting.NONE: _EXPANSIONS | _QUOTES | {"((": _EXPANSIONS["$(("], "(": _EXPANSIONS["$("]},
    Quoting.DOUBLE: _EXPANSIONS,
    Quoting.DOCUMENT: _EXPANSIONS,
    Quoting.ARITHMETIC: _EXPANSIONS | {"(": _Level(Quoting.ARITHMETIC, r"\)")},
}
_ESCAPE = r"(?P<skip>\\[^%])"
_COMMENT = r"(?P<comment>(?<![^\s;&|(])#[^\n]*|<<<)"
_DOCUMENT = r"""<<(?P<dash>-?)[ \t]*(?P<word>(?:[^\s;&|<>()'"]|'[^'\n]*'|"[^"\n]*")++)|(?P<line_end>\n)"""


def substitute(command: str, pattern: str, replace: Callable[[str, Quoting], str]) -> str:
    """Replaces each match of the pattern outside comments. `replace` gets its one group, and its quoting."""
    levels, documents, pieces, position = [_Level(Quoting.NONE, "(?!)")], list[_Level](), [], 0
    while found := _tokens(pattern, levels[-1]).search(command, position):
        quoting, text = levels[-1].quoting, found[0]
        if found["match"] is not None:
            text = replace(found[2], quoting)
        elif found["end"] is not None:
            levels.pop()
        elif found.lastgroup == "word":
            word = re.sub(r"""['"\\]""", "", found["word"])
            end = r"(?<=\n)" + r"\t*" * bool(found["dash"]) + re.escape(word) + r"(?:\n|\Z)"
            documents.append(_Level(Quoting.DOCUMENT if word == found["word"] else Quoting.LITERAL_DOCUMENT, end))
        elif found.lastgroup == "line_end":
            levels += reversed(documents)
            documents.clear()
        elif found.lastgroup == "opener":
            levels.append(_OPENERS[quoting][text])
        pieces += [command[position : found.start()], text]
        position = found.end()
    return "".join(pieces) + command[position:]


@lru_cache
def _tokens(pattern: str, level: _Level) -> re.Pattern[str]:
    parts = [f"(?P<match>{pattern})", f"(?P<end>{level.end})"]
    parts += [] if level.quoting in (Quoting.SINGLE, Quoting.LITERAL_DOCUMENT) else [_ESCAPE]
    parts += [_COMMENT, _DOCUMENT] if level.quoting == Quoting.NONE else []
    if openers := _OPENERS.get(level.quoting):
        parts.append(f"(?P<opener>{'|'.join(map(re.escape, openers))})")
    return re.compile("|".join(parts))
