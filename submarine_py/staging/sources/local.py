"""Files and folders on the client's disk."""

import logging
import os
import stat
from collections.abc import Iterator
from functools import partial

from ...agent.files import CHUNK_BYTES, Content
from ...errors import InvalidInput
from .. import archive
from ..item import Item, changed_meanwhile, fingerprint_of

log = logging.getLogger(__name__)


def open_local(source: str) -> Item:
    root = os.path.abspath(os.path.expanduser(source))
    try:
        info = os.stat(root)
        found = list(_scan(root, "")) if stat.S_ISDIR(info.st_mode) else [("", info)]
    except FileNotFoundError as error:
        raise InvalidInput(
            f"Cannot localize {source}: {error.filename} does not exist. "
            "A path with no scheme is on this machine; write hdfs:///... for one on the cluster."
        ) from None
    except OSError as error:
        raise InvalidInput(f"Cannot localize {source}: {error.filename}: {error.strerror}.") from None
    if not stat.S_ISDIR(info.st_mode) and not stat.S_ISREG(info.st_mode):
        raise InvalidInput(f"Cannot localize {source}: it is neither a file nor a folder. Copy it to a file.")
    members = [_member(root, path, details) for path, details in found]
    versions = [(path, _identity(details)) for path, details in found]
    is_folder = stat.S_ISDIR(info.st_mode)
    return Item(
        source=source,
        size=sum(member.size for member in members),
        content=archive.tar(members) if is_folder else Content(partial(_read, root, info), info.st_size),
        archive_suffix=".tar" if is_folder else "",
        executables=[member.path for member in members if member.executable],
        fingerprint=fingerprint_of([root, versions], (details.st_ctime for _, details in found)),
    )


def _scan(folder: str, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        info = entry.stat(follow_symlinks=False)
        if stat.S_IFMT(info.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            log.warning("Leaving out %s: it is not a file, a folder or a symlink.", entry.path)
            continue
        yield prefix + entry.name, info
        if stat.S_ISDIR(info.st_mode):
            yield from _scan(entry.path, f"{prefix}{entry.name}/")


def _member(root: str, path: str, info: os.stat_result) -> archive.Member:
    full = os.path.join(root, path) if path else root
    if stat.S_ISDIR(info.st_mode):
        return archive.Member(path)
    if stat.S_ISLNK(info.st_mode):
        return archive.Member(path, link=os.readlink(full))
    return archive.Member(path, info.st_size, bool(info.st_mode & 0o100), read=partial(_read, full, info))


def _read(path: str, seen: os.stat_result) -> Iterator[bytes]:
    """Never gives other bytes than those that were measured, and that the cache entry is named for."""
    try:
        with open(path, "rb") as file:
            for offset in range(0, seen.st_size, CHUNK_BYTES):
                chunk = file.read(min(CHUNK_BYTES, seen.st_size - offset))
                if _identity(os.fstat(file.fileno())) != _identity(seen):
                    raise changed_meanwhile(path)
                yield chunk
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None


def _identity(info: os.stat_result) -> tuple[int, ...]:
    return info.st_ino, info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns
