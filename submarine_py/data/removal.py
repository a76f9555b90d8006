"""Removes files for `rm`, through the trash as Hadoop's own command does."""

import itertools
import posixpath
import time
from collections.abc import Sequence

from ..common.files.webhdfs import WebHdfs
from ..errors import InvalidInput
from ..job import Removed
from ..runtimes import Runtime
from .paths import Match


def remove(runtime: Runtime, matches: Sequence[Match], recursive: bool, skip_trash: bool) -> list[Removed]:
    """Removes the matches. If any of them is refused, none is removed."""
    for match in matches:
        if match.entry.is_folder and not recursive:
            raise InvalidInput(f"{match.path} is a folder. Add -r to remove it with all that it holds.")
        holds_jobs = type(match.files) is type(runtime.store.files) and _holds(match.path, runtime.store.jobs)
        if match.path == "/" or holds_jobs:
            raise InvalidInput(f"{match.path} holds your jobs' records. Remove jobs with `submarine delete`.")
    has_trash = {files: not skip_trash and _has_trash(runtime, files) for files in {match.files for match in matches}}
    removed = []
    for match in {(match.prefix, match.path): match for match in matches}.values():
        if not match.files.stat(match.path):  # It was in a folder that has gone.
            continue
        files = match.files
        moved = _move_to_trash(files, match.path) if isinstance(files, WebHdfs) and has_trash[files] else None
        if not moved:
            files.delete(match.path)
        removed.append(Removed(path=match.prefix + match.path, trash_path=moved and match.prefix + moved))
    return removed


def _has_trash(runtime: Runtime, files: object) -> bool:
    """Whether the trash is on, by the NameNode's setting or else by the client's."""
    if not isinstance(files, WebHdfs):
        return False
    if files.ask("GET", "/", "GETSERVERDEFAULTS")["FsServerDefaults"]["trashInterval"]:
        return True
    return bool(runtime.settings.configuration.get("fs.trash.interval").strip("0."))


def _move_to_trash(files: WebHdfs, path: str) -> str | None:
    """Returns its path in the trash, or None if it is in the trash already."""
    # Each encryption zone has a trash of its own.
    trash = str(files.ask("GET", path, "GETTRASHROOT")["Path"])
    if _holds(trash, path):
        return None
    if _holds(path, trash):
        raise InvalidInput(f"{path} holds the trash, so it cannot go there. Add --skip-trash to remove it for good.")
    folder, stamp = f"{trash}/Current", str(int(time.time() * 1000))
    # A file that was removed earlier may have the name of one of its folders.
    for name in filter(None, posixpath.dirname(path).split("/")):
        earlier = files.stat(f"{folder}/{name}")
        folder += f"/{name}{stamp}" if earlier and not earlier.is_folder else f"/{name}"
    files.make_folder(folder, 0o700)
    suffixes = itertools.chain([""], map(str, itertools.count(int(stamp))))
    target = next(each for suffix in suffixes if not files.stat(each := f"{folder}/{posixpath.basename(path)}{suffix}"))
    files.rename(path, target, replace=False)
    return target


def _holds(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
