"""Expands globs, and lists folders several at a time."""

import fnmatch
import posixpath
import re
import stat
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from ..common.files import TEMPORARY_PREFIX, Entry, FileSystem
from ..common.files.filesystem import leads_up
from ..common.files.transfer import THREADS
from ..errors import InvalidInput
from ..job.data import GLOB

_BRACES = re.compile(r"\{([^{}]*)\}")
_MOST_ALTERNATIVES = 10_000
_MOST_GLOB_CHARACTERS = 4096


def matches(files: FileSystem, pattern: str) -> tuple[str, dict[str, Entry]]:
    """Returns the path up to its first wildcard, and the matches by absolute path. A path that exists is no glob."""
    if entry := files.stat(pattern):
        return pattern, {pattern: entry}
    if not (wildcard := GLOB.search(pattern)):
        return pattern, {}
    root, found = posixpath.dirname(pattern[: wildcard.start()]), dict[str, Entry]()
    for alternative in alternatives(pattern[len(root) :].lstrip("/")):
        found |= _matches_below(files, root, alternative)
    return root, dict(sorted(found.items()))


def alternatives(pattern: str) -> list[str]:
    """Expands each `{a,b}` in the pattern."""
    done, pending = list[str](), [pattern]
    while pending:
        if len(done) + len(pending) > _MOST_ALTERNATIVES or len(pattern) > _MOST_GLOB_CHARACTERS:
            limits = f"{_MOST_GLOB_CHARACTERS:,} characters, and braces that stand for {_MOST_ALTERNATIVES:,} paths"
            raise InvalidInput(f"A glob may have {limits}. Use * or name a folder.")
        text = pending.pop()
        if braces := _BRACES.search(text):
            pending += [text[: braces.start()] + choice + text[braces.end() :] for choice in braces[1].split(",")]
        else:
            done.append(text)
    return list(dict.fromkeys(done))


def matcher(pattern: str) -> Callable[[str], bool]:
    """Returns a test of whether a relative path is one of the glob's matches, or below one."""

    def fits(names: list[str], parts: list[str]) -> bool:
        # These are the numbers of names that the parts so far can match. Backtracking would take exponential time.
        counts = {0}
        for part in parts:
            if part == "**":
                counts = set(range(min(counts, default=len(names)), len(names)))
            else:
                counts = {count + 1 for count in counts if count < len(names) and _fits(names[count], part)}
        return bool(counts)

    patterns = [each.split("/") for each in alternatives(pattern)]
    return lambda path: any(fits(path.split("/"), parts) for parts in patterns)


def below(files: FileSystem, folders: list[str]) -> Iterator[tuple[str, Entry]]:
    """Yields everything in the folders, at any depth, with its absolute path."""
    while folders:
        level = list(children(files, folders))
        yield from level
        folders = [path for path, entry in level if entry.is_folder]


def is_special(entry: Entry) -> bool:
    """Whether it is a pipe, a socket or a device, on which a read could wait for ever."""
    return stat.S_IFMT(entry.mode) not in (0, stat.S_IFREG, stat.S_IFDIR)


def is_hidden(path: str) -> bool:
    """Whether Hadoop's readers skip it, as they do _SUCCESS, _temporary and .crc files, but not a partition _a=1."""
    return any(
        name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith(("._COPYING_", "_$folder$"))
        for name in path.split("/")
    )


def _matches_below(files: FileSystem, root: str, pattern: str) -> dict[str, Entry]:
    found = {root: Entry("", True, 0, 0)}
    for part in filter(None, pattern.split("/")):
        folders = [path for path, entry in found.items() if entry.is_folder]
        if part == "**":
            found |= dict(below(files, folders))
        elif GLOB.search(part):
            found = {path: entry for path, entry in children(files, folders) if _fits(entry.name, part)}
        else:
            paths = [posixpath.join(folder, part) for folder in folders if part not in (".", "..")]
            with ThreadPoolExecutor(THREADS) as pool:
                found = {path: entry for path, entry in zip(paths, pool.map(files.stat, paths), strict=True) if entry}
    found.pop(root, None)
    return found


def _fits(name: str, pattern: str) -> bool:
    # Hadoop spells it [^a], and Python [!a].
    return fnmatch.fnmatchcase(name, pattern.replace("[^", "[!"))


def children(files: FileSystem, folders: list[str]) -> Iterator[tuple[str, Entry]]:
    pool = ThreadPoolExecutor(THREADS)
    try:
        for folder, entries in zip(folders, pool.map(lambda f: list(files.list_in_pages(f)), folders), strict=True):
            for entry in entries:
                path = posixpath.join(folder, entry.name)
                if not entry.name.startswith(TEMPORARY_PREFIX) and not (entry.is_link and leads_up(path)):
                    yield path, entry
    finally:
        pool.shutdown(cancel_futures=True)
