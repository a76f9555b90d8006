"""The commands in the manual's pages."""

import re
import shlex
from dataclasses import dataclass
from itertools import groupby

from .parts import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
_BLOCK = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```", re.MULTILINE)
_OPERATORS = set("();<>|&")


@dataclass(frozen=True)
class Block:
    tags: list[str]
    """The words after the opening fence, the language first."""
    script: str


def shell_blocks(text):
    """Of a transcript, only what was typed after `$ `."""
    for fence, body in _BLOCK.findall(text):
        tags, script = fence.split(), body.replace("\\\n", "")
        if typed := re.findall(r"^ *\$ (.*)", script, re.MULTILINE):
            yield Block(tags, "\n".join(typed))
        elif tags[:1] in (["sh"], ["bash"], ["shell"], ["crontab"]):
            yield Block(tags, script)


def inline_code(text):
    return re.findall(r"`([^`]+)`", _BLOCK.sub("", text))


def submarine_commands(script):
    """The words after `submarine`, for each time that the script runs it."""
    for line in script.replace("\\\n", "").splitlines():
        for inner in re.findall(r'"\$\((submarine .*?)\)"', line):
            yield from submarine_commands(inner)
        lexer = shlex.shlex(re.sub(r" [12]>", " >", line), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for _, group in groupby(lexer, lambda word: bool(word) and set(word) <= _OPERATORS):
            words = list(group)
            starts = [n for n, word in enumerate(words[:-1]) if word == "submarine" or word.endswith("bin/submarine")]
            if starts:
                yield words[starts[0] + 1 :]
