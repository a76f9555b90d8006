"""Copies a task's output folder to the checkpoint path, so that a reader there sees only whole checkpoints.

Nothing tells us when a checkpoint is complete, so a pass waits for a moment when the task is not writing.
Logs and event files are never complete, and go as they are.
"""

import contextlib
import logging
import os
import posixpath
import stat
import time
from functools import partial
from typing import AbstractSet, Dict, Iterator, List, NamedTuple, Optional, Set

from . import process_tree
from .closings import Closings
from .filesystem import CHUNK_BYTES, TEMPORARY_PREFIX, Content, Entry, FileSystem, LocalFileSystem, temporary_beside
from .text import from_native, to_native

log = logging.getLogger(__name__)
_LOG_SUFFIXES = (".log", ".out", ".err", ".csv", ".tsv", ".jsonl")
QUIET_SECONDS = 1
# A file that is open but this still, such as a database, is no checkpoint in the making.
_IDLE_SECONDS = 60
# A task that never stops writing still gets its finished files copied this often.
_LONGEST_HOLD_SECONDS = 300
_SHARED = 0o644


class LocalFile(NamedTuple):
    modified: float
    path: str
    size: int
    inode: int

    @property
    def is_log(self) -> bool:
        return is_event_file(self.path) or self.path.endswith(_LOG_SUFFIXES)


class Changed(Exception):
    """The task wrote to a file while it was being copied."""


def is_event_file(path: str) -> bool:
    return "tfevents" in posixpath.basename(path)


def open_for_writing() -> Set[str]:
    """The absolute paths that the task's processes have open to write to."""
    paths = set()
    for process in process_tree.descendants():
        with contextlib.suppress(OSError):
            for descriptor in list(os.scandir(f"/proc/{process.pid}/fd")):
                with contextlib.suppress(OSError):
                    if descriptor.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                        paths.add(os.readlink(descriptor.path))
    return paths


class Uploader:
    def __init__(
        self,
        files: FileSystem,
        remote: str,
        local: str,
        is_chief: bool,
        run_began: float,
        closings: Optional[Closings] = None,
    ) -> None:
        """`run_began`, by the store's clock, tells an earlier run's files from those of this run's other tasks."""
        self._files = files
        self._remote = remote
        self._local = local
        self._is_chief = is_chief
        self._run_began = run_began
        self._closings = closings
        self._open_since: Dict[str, float] = {}
        self._left_out: List[LocalFile] = []
        self._folders: Set[str] = set()
        self._sent: Dict[str, LocalFile] = {}
        self._uploaded: Dict[str, Optional[Entry]] = {}

    def adopt(self, path: str) -> None:
        """The file was fetched from the checkpoint path, so it is not this task's to upload."""
        self._sent[path] = _describe(path, os.stat(os.path.join(self._local, to_native(path))))

    def has_uploaded(self, path: str) -> bool:
        return path in self._uploaded

    def copy_while_running(self) -> bool:
        """Returns whether it had to leave something for later."""
        now, present = time.time(), self._scan()
        changed, writing = self._changed(present), self._relative(open_for_writing())
        self._open_since = {path: self._open_since.get(path, now) for path in writing}
        if self._closings:
            # They may have closed because the command died just now.
            writing |= self._relative(self._closings.since(now - QUIET_SECONDS))
        data = [file for file in changed if not file.is_log]
        unfinished = [file for file in data if file.path in writing or now - file.modified < QUIET_SECONDS]
        busy = any(now - file.modified < _IDLE_SECONDS for file in unfinished)
        finished = [file for file in data if file not in unfinished]
        if busy and not any(now - file.modified > _LONGEST_HOLD_SECONDS for file in finished):
            finished = []
        try:
            self._publish([file for file in changed if file.is_log or file in finished])
        except Changed:
            return True
        self._delete([path for path in self._gone(present) if self._is_superseded(path, present)])
        return busy

    def copy_last(self, exit_code: int, ended: float, open_at_kill: AbstractSet[str] = frozenset()) -> List[str]:
        """Returns the files that it left out, because the command may have died while writing them."""
        present = self._scan()
        changed = self._changed(present)
        data = [file for file in changed if not file.is_log]
        doubtful = []
        if data and exit_code > 128 and ended - data[-1].modified < QUIET_SECONDS:
            doubtful = data
        elif data and exit_code and data[-1].size < 0.9 * self._sent.get(data[-1].path, data[-1]).size:
            doubtful = data[-1:]
        cut_short = self._relative(open_at_kill)
        doubtful = [f for f in data if f in doubtful or (f.path in cut_short and not self._stays_open(f, ended))]
        self._left_out = doubtful
        self._publish([file for file in changed if file not in doubtful])
        if exit_code == 0:
            self._delete(self._gone(present))
            for folder in sorted(self._folders - {posixpath.dirname(file.path) for file in present} - {"."}):
                self._files.make_folder(self._target(folder), 0o755)
        return [file.path for file in doubtful]

    def roll_back(self) -> None:
        """Undo what the last copy left out. A retry would load those files, and a later pass take them for whole."""
        for file in self._left_out:
            local = os.path.join(self._local, to_native(file.path))
            with contextlib.suppress(FileNotFoundError):
                os.unlink(local)
            if file.path in self._sent:
                with contextlib.suppress(FileNotFoundError):
                    earlier = Content(partial(self._files.read, self._target(file.path)))
                    LocalFileSystem().publish(from_native(local), earlier, replace=True, mode=_SHARED)
                    self.adopt(file.path)
        self._left_out = []

    def _stays_open(self, file: LocalFile, now: float) -> bool:
        """As a database or a running record does, of which a part is better than nothing."""
        return now - min(file.modified, self._open_since.get(file.path, now)) > _IDLE_SECONDS

    def _changed(self, present: List[LocalFile]) -> List[LocalFile]:
        return [file for file in present if self._sent.get(file.path) != file]

    def _gone(self, present: List[LocalFile]) -> List[str]:
        return sorted(set(self._uploaded) - {file.path for file in present})

    def _is_superseded(self, path: str, present: List[LocalFile]) -> bool:
        """Some scripts delete the old checkpoint before they write the new one."""
        old = self._sent[path]
        newer = [f for f in present if not f.is_log and f.modified >= old.modified and self._sent.get(f.path) == f]
        return old.is_log or (bool(newer) and 2 * sum(file.size for file in newer) >= old.size)

    def _publish(self, files: List[LocalFile]) -> None:
        """All go up under temporary names, and then appear in the order in which the task wrote them."""
        temporaries: Dict[LocalFile, str] = {}
        try:
            for file in files:
                temporaries[file] = temporary_beside(self._target(file.path))
                self._files.write(temporaries[file], self._content(file), _SHARED)
            for file in files:
                if self._put_in_place(temporaries[file], file.path):
                    del temporaries[file]
                self._sent[file.path] = file
        finally:
            with contextlib.suppress(OSError):
                for temporary in temporaries.values():
                    self._files.delete(temporary)

    def _put_in_place(self, temporary: str, path: str) -> bool:
        target = self._target(path)
        written = self._files.stat(temporary)
        there = None if self._is_chief else self._files.stat(target)
        try:
            if there and there.modified >= self._run_began and not self._is_ours(path, there):
                raise FileExistsError(target)
            self._files.rename(temporary, target, replace=self._is_chief or bool(there))
        except FileExistsError:
            log.info("another task wrote %s; keeping that", target)
            return False
        self._uploaded[path] = written
        return True

    def _is_ours(self, path: str, there: Optional[Entry]) -> bool:
        ours = self._uploaded.get(path)
        return bool(ours and there and (ours.size, ours.modified) == (there.size, there.modified))

    def _delete(self, paths: List[str]) -> None:
        for path in paths:
            if self._is_ours(path, self._files.stat(self._target(path))):
                self._files.delete(self._target(path))
            del self._uploaded[path], self._sent[path]
            folder = posixpath.dirname(path)
            while folder and folder not in self._folders and self._files.delete_if_empty(self._target(folder)):
                folder = posixpath.dirname(folder)

    def _content(self, file: LocalFile) -> Content:
        def chunks() -> Iterator[bytes]:
            try:
                with open(os.path.join(self._local, to_native(file.path)), "rb") as source:
                    for offset in range(0, file.size, CHUNK_BYTES):
                        chunk = source.read(min(CHUNK_BYTES, file.size - offset))
                        info = os.fstat(source.fileno())
                        grew = file.is_log and info.st_size >= file.size
                        if not grew and _describe(file.path, info) != file:
                            raise Changed(file.path)
                        yield chunk
            except FileNotFoundError:
                raise Changed(file.path) from None

        return Content(chunks, file.size)

    def _target(self, path: str) -> str:
        return posixpath.join(self._remote, self._files.escape(path))

    def _scan(self) -> List[LocalFile]:
        """Oldest first. A link to a file counts as that file; a link to a folder is not followed."""
        found, self._folders = [], set()
        for parent, _, names in os.walk(self._local, onerror=_unless_vanished):
            folder = from_native(os.path.relpath(parent, self._local))
            self._folders.add(folder)
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    info = os.stat(os.path.join(parent, name))
                    if stat.S_ISREG(info.st_mode) and not name.startswith(TEMPORARY_PREFIX):
                        found.append(_describe(posixpath.normpath(f"{folder}/{from_native(name)}"), info))
        return sorted(found)

    def _relative(self, paths: AbstractSet[str]) -> Set[str]:
        return {from_native(os.path.relpath(path, self._local)) for path in paths}


def _describe(path: str, info: os.stat_result) -> LocalFile:
    return LocalFile(info.st_mtime, path, info.st_size, info.st_ino)


def _unless_vanished(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
