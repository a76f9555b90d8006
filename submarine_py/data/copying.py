"""Copies for `put` and `get`. A file with the same size and time is skipped, so a copy keeps its source's time."""

import contextlib
import errno
import logging
import posixpath
import shutil
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ..common.files import ORDINARY_FOLDER, Content, Entry, FileSystem, LocalFileSystem, temporary_beside, transfer
from ..common.files.webhdfs import WebHdfs
from ..common.protocol import name_list
from ..common.protocol.wording import size_text
from ..errors import InvalidInput, SubmarineError
from ..job import Copied
from ..staging.cache import Progress
from ..store import Location, listing
from .paths import Match

log = logging.getLogger(__name__)


class _Copy(NamedTuple):
    files: FileSystem
    source: str
    target: str
    entry: Entry
    allowed: int
    """The rights that the copy may have: none for a class of users who cannot read the source."""

    @property
    def mode(self) -> int:
        return self.allowed & (0o777 if self.entry.is_folder or self.entry.executable else 0o666)


class _Plan(NamedTuple):
    targets: list[str]
    copies: list[_Copy]
    folders: list[_Copy]
    """The folders to make, parents first."""
    skipped: int


def copy(sources: Sequence[Match], target: Location, prefix: str, is_folder: bool, progress: Progress | None) -> Copied:
    """Copies the sources. If `is_folder`, they go into the target under their own names."""
    plan, lock, done = _plan(sources, target, is_folder), threading.Lock(), 0
    total = sum(each.entry.size for each in plan.copies)

    def count(size: int) -> None:
        nonlocal done
        with lock:
            done += size
            if progress:
                progress(prefix + target.path, done, total)

    if isinstance(target.files, LocalFileSystem):
        _check_room(target.path, total)
    cancelled = threading.Event()
    # A folder that HDFS makes for a file by itself takes its parent's mode, and not the umask's.
    for parent in {posixpath.dirname(top) for top in plan.targets}:
        target.files.make_folder(parent, ORDINARY_FOLDER)
    for _, level in groupby(plan.folders, key=lambda folder: folder.target.count("/")):
        transfer.in_parallel(lambda each: target.files.make_folder(each.target, each.mode), list(level), cancelled)
    if isinstance(target.files, WebHdfs):
        transfer.in_parallel(partial(_upload, target.files, count, cancelled), plan.copies, cancelled)
    else:
        for files in {each.files for each in plan.copies}:
            downloads = [_as_download(each) for each in plan.copies if each.files is files]
            transfer.download_all(files, downloads, count, cancelled)
    targets = tuple(prefix + path for path in plan.targets)
    return Copied(targets=targets, files=len(plan.copies), size=total, skipped=plan.skipped)


def _plan(sources: Sequence[Match], target: Location, is_folder: bool) -> _Plan:
    """Decides what to copy, and refuses any clash of names before anything is copied."""
    there = target.files.stat(target.path)
    is_folder = is_folder or len(sources) > 1 or bool(there and there.is_folder and not sources[0].entry.is_folder)
    if is_folder and there and not there.is_folder:
        raise InvalidInput(f"{target.path} is a file, so nothing can go into it. Name a folder.")
    tops = {match: posixpath.join(target.path, match.name) if is_folder else target.path for match in sources}
    wanted: dict[str, _Copy] = {}
    for match, top in tops.items():
        inside = listing.below(match.files, [match.path]) if match.entry.is_folder else ()
        allowed = {posixpath.dirname(match.path): _allowed_by_folder_of(match)}
        for path, entry in [(match.path, match.entry), *sorted(inside)]:
            allowed[path] = allowed[posixpath.dirname(path)] & _allowed_by(entry.mode)
            copy_path = (top + "/" + path[len(match.path) :].lstrip("/")).rstrip("/") or "/"
            each = _Copy(match.files, path, copy_path, entry, allowed[path])
            if wanted.setdefault(each.target, each).source != path and not entry.is_folder:
                raise InvalidInput(f"Both {wanted[each.target].source} and {path} would become {each.target}.")
    if special := [each.source for each in wanted.values() if listing.is_special(each.entry)]:
        log.warning("Left out, as not plain files: %s", name_list(special))
        wanted = {path: each for path, each in wanted.items() if not listing.is_special(each.entry)}
    if refused := [each.source for path, each in wanted.items() if not target.files.takes_name(path)]:
        raise InvalidInput(f"HDFS takes no name with a colon or with bytes that are not UTF-8: {name_list(refused)}.")
    present = _present(target.files, wanted, list(tops.values()))
    for path in wanted.keys() & present.keys():
        if present[path].is_folder != wanted[path].entry.is_folder:
            kinds = ("a file", "a folder") if wanted[path].entry.is_folder else ("a folder", "a file")
            raise InvalidInput(f"{path} is {kinds[0]}, and {wanted[path].source} is {kinds[1]}. Move one of them.")
    files = [each for each in wanted.values() if not each.entry.is_folder]
    copies = [each for each in files if not _is_same(each.entry, present.get(each.target))]
    new = (each for path, each in wanted.items() if each.entry.is_folder and path not in present)
    folders = sorted(new, key=lambda folder: folder.target.count("/"))
    return _Plan(list(tops.values()), copies, folders, len(files) - len(copies))


def _allowed_by(mode: int) -> int:
    # A folder's files can be read by whoever may enter it.
    needed = 0o011 if stat.S_ISDIR(mode) else 0o044
    return 0o700 | (0o070 if mode & needed & 0o070 else 0) | (0o007 if mode & needed & 0o007 else 0)


def _allowed_by_folder_of(match: Match) -> int:
    """What a local source's own folder allows. A home does not count, since it is private whatever it holds."""
    folder = Path(match.path).parent
    is_telling = isinstance(match.files, LocalFileSystem) and folder.resolve() != Path.home().resolve()
    return _allowed_by(folder.stat().st_mode) if is_telling else 0o777


def _present(files: FileSystem, wanted: dict[str, _Copy], tops: list[str]) -> dict[str, Entry]:
    """Returns what the target has already. It lists only the folders that are copied to, since there may be many."""
    if len(tops) > 1:
        present = dict(listing.children(files, sorted(set(map(posixpath.dirname, tops)))))
    else:
        present = {top: entry for top in tops if (entry := files.stat(top))}
    level = list(present)
    while level := [path for path in level if path in wanted and present[path].is_folder]:
        found = dict(listing.children(files, level))
        present, level = present | found, list(found)
    return present


def _is_same(source: Entry, target: Entry | None) -> bool:
    # HDFS keeps times only to the millisecond.
    return bool(target and target.size == source.size and abs(target.modified - source.modified) < 0.001)


def _check_room(path: str, needed: int) -> None:
    folder = next(each for each in (Path(path), *Path(path).parents) if each.exists())
    if needed > (free := shutil.disk_usage(folder).free):
        raise SubmarineError(f"This needs {size_text(needed)}, and the disk of {folder} has {size_text(free)} free.")


def _as_download(copy: _Copy) -> transfer.Download:
    entry = copy.entry
    return transfer.Download(copy.source, copy.target, entry.size, entry.modified, copy.mode, entry.file_id)


def _upload(files: WebHdfs, count: Callable[[int], None], cancelled: threading.Event, copy: _Copy) -> None:
    counted, entry, temporary = 0, copy.entry, temporary_beside(copy.target)

    def chunks() -> Iterator[bytes]:
        nonlocal counted
        count(-counted)  # The upload starts again after a failover.
        counted = 0
        for chunk in transfer.read_exactly(copy.files, copy.source, 0, entry.size):
            if cancelled.is_set():
                raise transfer.Cancelled
            yield chunk
            counted += len(chunk)
            count(len(chunk))

    try:
        files.write(temporary, Content(chunks, entry.size), copy.mode)
        if not (now := copy.files.stat(copy.source)) or now.version != entry.version:
            raise OSError(errno.ESTALE, "It changed while it was copied. Copy it again", copy.source)
        files.set_modified(temporary, entry.modified)
        files.rename(temporary, copy.target, replace=True)
    except BaseException:
        with contextlib.suppress(Exception):
            files.delete(temporary)
        raise
