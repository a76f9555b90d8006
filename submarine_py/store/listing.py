"""Expands globs, and lists folders several at a time."""

import posixpath
import stat
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ..common.files import TEMPORARY_PREFIX, Entry, FileSystem
from ..common.files.filesystem import leads_up
from ..common.files.globs import GLOB, alternatives, fits
from ..common.files.transfer import THREADS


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


def below(files: FileSystem, folders: list[str]) -> Iterator[tuple[str, Entry]]:
    """Yields everything in the folders, at any depth, with its absolute path."""
    while folders:
        level = list(children(files, folders))
        yield from level
        folders = [path for path, entry in level if entry.is_folder]


def is_special(entry: Entry) -> bool:
    """Whether it is a pipe, a socket or a device, on which a read could wait for ever."""
    return stat.S_IFMT(entry.mode) not in (0, stat.S_IFREG, stat.S_IFDIR)


def _matches_below(files: FileSystem, root: str, pattern: str) -> dict[str, Entry]:
    found = {root: Entry("", True, 0, 0)}
    for part in filter(None, pattern.split("/")):
        folders = [path for path, entry in found.items() if entry.is_folder]
        if part == "**":
            found |= dict(below(files, folders))
        elif GLOB.search(part):
            found = {path: entry for path, entry in children(files, folders) if fits(entry.name, part)}
        else:
            paths = [posixpath.join(folder, part) for folder in folders if part not in (".", "..")]
            with ThreadPoolExecutor(THREADS) as pool:
                found = {path: entry for path, entry in zip(paths, pool.map(files.stat, paths), strict=True) if entry}
    found.pop(root, None)
    return found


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
