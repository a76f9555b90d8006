"""Opens files and folders on the client's disk."""

import logging
import os
import stat
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ...common.files import CHUNK_BYTES, Content
from ...common.protocol import name_list
from ...errors import InvalidInput
from .. import archive
from ..cache import Item, changed_meanwhile, fingerprint_of

log = logging.getLogger(__name__)
Found = list[tuple[str, os.stat_result]]


def open_local(source: str) -> Item:
    return item_from(source, scan(source))


def item_from(source: str, found: Found) -> Item:
    root = os.path.abspath(os.path.expanduser(source))
    is_folder = [path for path, _ in found] != [""]
    members = members_of(root, found)
    versions = [(path, _identity(details)) for path, details in found]
    return Item(
        source=source,
        size=sum(member.size for member in members),
        content=archive.tar(members) if is_folder else Content(partial(_read, root, found[0][1]), members[0].size),
        archive_suffix=".tar" if is_folder else "",
        executables=[member.path for member in members if member.executable],
        fingerprint=fingerprint_of([root, versions], (details.st_ctime for _, details in found)),
    )


def scan(source: str, is_left_out: Callable[[str], bool] = lambda path: False) -> Found:
    """Returns all that is in a folder, with relative paths, parents first. A single file has the path ""."""
    root = os.path.abspath(os.path.expanduser(source))
    try:
        info = os.stat(root)
        if stat.S_ISDIR(info.st_mode):
            return list(_scan(root, "", is_left_out))
    except FileNotFoundError as error:
        raise InvalidInput(
            f"Cannot localize {source}: {error.filename} does not exist. "
            "A path with no scheme is on this machine; write hdfs:///... for one on the cluster."
        ) from None
    except OSError as error:
        raise InvalidInput(f"Cannot localize {source}: {error.filename}: {error.strerror}.") from None
    if not stat.S_ISREG(info.st_mode):
        raise InvalidInput(f"Cannot localize {source}: it is neither a file nor a folder. Copy it to a file.")
    return [("", info)]


def members_of(
    root: str, found: Found, is_expected_outside: Callable[[str], object] = lambda path: False
) -> list[archive.Member]:
    """Returns the archive's members. No link is followed, since a repository could aim one at the user's keys."""
    members = [member_of(root, path, details) for path, details in found]
    links = (member for member in members if member.link and not is_expected_outside(member.path))
    if outside := [f"{each.path} -> {each.link}" for each in links if _leads_out(each.path, str(each.link))]:
        log.warning(
            "What these links lead to is outside %s, and is not shipped: %s. Unless the nodes have it at that very "
            "path, put a copy in the link's place.",
            root,
            name_list(outside),
        )
    return members


def _scan(folder: str, prefix: str, is_left_out: Callable[[str], bool]) -> Iterator[tuple[str, os.stat_result]]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_left_out(prefix + entry.name):
            continue
        info = entry.stat(follow_symlinks=False)
        if stat.S_IFMT(info.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            log.warning("Leaving out %s: it is not a file, a folder or a symlink.", entry.path)
            continue
        yield prefix + entry.name, info
        if stat.S_ISDIR(info.st_mode):
            yield from _scan(entry.path, f"{prefix}{entry.name}/", is_left_out)


def member_of(root: str, path: str, info: os.stat_result, may_grow: bool = False) -> archive.Member:
    full, is_private = os.path.join(root, path) if path else root, not info.st_mode & 0o044
    if stat.S_ISDIR(info.st_mode):
        return archive.Member(path, is_private=is_private)
    if stat.S_ISLNK(info.st_mode):
        return archive.Member(path, link=_link_in_archive(root, path))
    read = partial(_read, full, info, may_grow)
    return archive.Member(path, info.st_size, bool(info.st_mode & 0o100), read=read, is_private=is_private)


def _link_in_archive(root: str, path: str) -> str:
    """Returns the link's target. One that leaves the folder and comes back into it is made relative."""
    link, folder = os.readlink(os.path.join(root, path)), os.path.realpath(os.path.join(root, os.path.dirname(path)))
    parent, name = os.path.split(os.path.normpath(os.path.join(folder, link)))
    target = Path(os.path.realpath(parent), name)
    comes_back = _leads_out(path, link) and target.is_relative_to(os.path.realpath(root))
    return os.path.relpath(target, folder) if comes_back else link


def _leads_out(path: str, link: str) -> bool:
    return os.path.normpath(os.path.join(os.path.dirname(path), link)).split("/")[0] in ("", "..")


def _read(path: str, seen: os.stat_result, may_grow: bool = False) -> Iterator[bytes]:
    """Reads the file, and fails if it has changed since it was measured and its cache entry was named."""
    try:
        with open(path, "rb") as file:
            for offset in range(0, seen.st_size, CHUNK_BYTES):
                wanted = min(CHUNK_BYTES, seen.st_size - offset)
                chunk, now = file.read(wanted), os.fstat(file.fileno())
                has_grown = now.st_ino == seen.st_ino and now.st_size > seen.st_size and len(chunk) == wanted
                if _identity(now) != _identity(seen) and not (may_grow and has_grown):
                    raise changed_meanwhile(path)
                yield chunk
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None


def _identity(info: os.stat_result) -> tuple[int, ...]:
    return info.st_ino, info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns
