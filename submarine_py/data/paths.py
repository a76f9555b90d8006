"""Finds the files that a user's path or glob names, and the prefix with which they are shown."""

from dataclasses import dataclass

from ..common.files import Entry, FileSystem
from ..common.files.globs import GLOB
from ..errors import InvalidInput
from ..job import is_url, mask_text
from ..runtimes import Runtime
from ..store import Location, listing


@dataclass(frozen=True)
class Match:
    files: FileSystem
    path: str
    entry: Entry
    prefix: str
    """What comes before a path when it is shown: nothing, unless the user named a file system."""
    name: str
    """Its base name or, for a glob's match, its path from the last folder before the first wildcard."""


def locate(runtime: Runtime, text: str) -> tuple[Location, str]:
    """Returns where the path is, and the prefix with which to show it."""
    text, locations = runtime.settings.data_path(text), runtime.locations
    location = locations.for_client(text) if text else None
    if not location:
        raise InvalidInput(f"{mask_text(text)!r} is not a path on HDFS. Write it like /data/x or hdfs://HOST:PORT/x.")
    # Under viewfs, the path on the HDFS is not the one that was typed.
    is_named = is_url(text) or (location.description and locations.site.mount_table(*locations.site.default_fs))
    return location, location.uri_prefix if is_named else ""


def find(runtime: Runtime, text: str) -> list[Match]:
    return matches_at(*locate(runtime, text))


def matches_at(location: Location, prefix: str) -> list[Match]:
    root, found = listing.matches(location.files, location.path)
    if not found:
        where = location.uri_prefix + location.path
        raise InvalidInput(f"Nothing matches {where}." if GLOB.search(location.path) else f"{where} does not exist.")
    return [
        Match(location.files, path, entry, prefix, path[len(root) :].lstrip("/") or entry.name)
        for path, entry in found.items()
    ]
