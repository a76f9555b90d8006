"""Hadoop's globs, and the names that its readers pass over."""

import fnmatch
import re
from typing import Callable, List

from ..refusals import Refusal

GLOB = re.compile(r"[*?\[{]")
_BRACES = re.compile(r"\{([^{}]*)\}")
_MOST_ALTERNATIVES = 10_000
_MOST_GLOB_CHARACTERS = 4096


def alternatives(pattern: str) -> List[str]:
    """Expands each `{a,b}` in the pattern."""
    done: List[str] = []
    pending = [pattern]
    while pending:
        if len(done) + len(pending) > _MOST_ALTERNATIVES or len(pattern) > _MOST_GLOB_CHARACTERS:
            limits = f"{_MOST_GLOB_CHARACTERS:,} characters, and braces that stand for {_MOST_ALTERNATIVES:,} paths"
            raise Refusal(f"A glob may have {limits}. Use * or name a folder.")
        text = pending.pop()
        braces = _BRACES.search(text)
        if braces:
            pending += [text[: braces.start()] + choice + text[braces.end() :] for choice in braces[1].split(",")]
        else:
            done.append(text)
    return list(dict.fromkeys(done))


def matcher(pattern: str) -> Callable[[str], bool]:
    """Returns a test of whether a relative path is one of the glob's matches, or below one."""

    def all_fit(names: List[str], parts: List[str]) -> bool:
        # These are the numbers of names that the parts so far can match. Backtracking would take exponential time.
        counts = {0}
        for part in parts:
            if part == "**":
                counts = set(range(min(counts, default=len(names)), len(names)))
            else:
                counts = {count + 1 for count in counts if count < len(names) and fits(names[count], part)}
        return bool(counts)

    patterns = [each.split("/") for each in alternatives(pattern)]
    return lambda path: any(all_fit(path.split("/"), parts) for parts in patterns)


def fits(name: str, pattern: str) -> bool:
    # Hadoop spells it [^a], and Python [!a].
    return fnmatch.fnmatchcase(name, pattern.replace("[^", "[!"))


def is_hidden(path: str) -> bool:
    """Whether Hadoop's readers skip it, as they do _SUCCESS, _temporary and .crc files, but not a partition _a=1."""
    return any(
        name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith(("._COPYING_", "_$folder$"))
        for name in path.split("/")
    )
