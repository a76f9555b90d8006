"""The commands in the manual's pages."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from itertools import groupby

from .parts import REPOSITORY
from .user import DEADLINE

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
USERS_PAGES = [page for page in PAGES if page.parent.name != "contributing" and page.name != "commands.md"]
_BLOCK = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```", re.MULTILINE)
_OPERATORS = set("();<>|&")


@dataclass(frozen=True)
class Block:
    tags: list[str]
    """The words after the opening fence, the language first."""
    script: str


def shell_blocks(text):
    """Of a transcript, only what was typed after `$ `. A Python program comes as the command that runs it."""
    for fence, body in _BLOCK.findall(text):
        tags, script = fence.split(), body.replace("\\\n", "")
        if typed := re.findall(r"^ *\$ (.*)", script, re.MULTILINE):
            yield Block(tags, "\n".join(typed))
        elif tags[:1] in (["sh"], ["bash"], ["shell"], ["crontab"]):
            yield Block(tags, script)
        elif tags[:1] == ["python"]:
            yield Block(tags, f"python - <<'PROGRAM'\n{body}PROGRAM")


def shown_lines(text):
    """What the transcripts say that their commands printed."""
    bodies = (body.replace("\\\n", "") for fence, body in _BLOCK.findall(text) if fence.startswith("console"))
    return [line for body in bodies for line in body.splitlines() if not line.startswith("$ ")]


def run_script(user, script, *first_on_path, seconds=DEADLINE):
    """Runs it in the user's folder, with a link to examples/. It must exit 0. Returns stdout and stderr together."""
    program = user.write("bin/submarine", f'#!/bin/sh\nexec {shlex.join(user.program)} "$@"\n', 0o755)
    (user.folder / "examples").symlink_to(REPOSITORY / "examples")
    path = [program.parent, *first_on_path, os.path.dirname(sys.executable), user.env["PATH"]]
    # A file, since a pipe would stay open for as long as anything that the script left running.
    with open(user.folder / "printed.txt", "w+", errors="replace") as printed:
        try:
            code = subprocess.call(
                ["bash", "-euxo", "pipefail", "-c", script],
                cwd=user.folder,
                env=user.env | {"PATH": os.pathsep.join(map(str, path))},
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=subprocess.STDOUT,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            code = None
        printed.seek(0)
        text = printed.read()
    assert code == 0, text
    return text


def inline_code(text):
    return re.findall(r"`([^`]+)`", _BLOCK.sub("", text))


def submarine_commands(script):
    """The words after `submarine`, for each time that the script runs it."""
    outside_documents = re.sub(r"<<'?([A-Z]+)'?\n.*?^\1$", "", script, flags=re.DOTALL | re.MULTILINE)
    for line in outside_documents.replace("\\\n", "").splitlines():
        for inner in re.findall(r'"\$\((submarine .*?)\)"', line):
            yield from submarine_commands(inner)
        lexer = shlex.shlex(re.sub(r" [12]>", " >", line), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for _, group in groupby(lexer, lambda word: bool(word) and set(word) <= _OPERATORS):
            words = list(group)
            starts = [n for n, word in enumerate(words[:-1]) if word == "submarine" or word.endswith("bin/submarine")]
            if starts:
                yield words[starts[0] + 1 :]
