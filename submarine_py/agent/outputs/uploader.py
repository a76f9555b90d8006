"""Copies a task's output folder to the checkpoint path, so that a reader there sees only whole checkpoints.

Nothing tells us when a checkpoint is complete, so a pass waits for a moment when the task is not writing.
Logs and event files are never complete, and go as they are.
"""

import bisect
import contextlib
import itertools
import os
import posixpath
import time
from typing import AbstractSet, Dict, Iterator, List, Mapping, Optional, Set

from ..files import CHUNK_BYTES, Content, Entry, content_of
from ..system.text import from_native, to_bytes, to_native
from .closed_files import RecentlyClosedFiles
from .mirror import fetch
from .scan import LocalFile, Scan, describe, in_the_way, local_name, open_for_writing
from .target import OutputTarget, Unreadable, Upload

QUIET_SECONDS = 1
# A file that is open but this still, such as a database, is no checkpoint in the making.
_IDLE_SECONDS = 60
# A task that never stops writing still gets its finished files copied this often.
_LONGEST_HOLD_SECONDS = 300


class Changed(Exception):
    """The task wrote to a file while it was being copied."""


class Uploader:
    def __init__(self, target: OutputTarget, local: str, closed_files: Optional[RecentlyClosedFiles] = None) -> None:
        self.target = target
        self._local = local
        self._closed_files = closed_files
        self._open_since: Dict[str, float] = {}
        self._left_out: List[LocalFile] = []
        self._sent: Dict[str, LocalFile] = {}
        # Tried again once they change, and in the last copy.
        self._refused: Dict[LocalFile, OSError] = {}
        # Why each entry could not be copied in the latest pass. Only the lost ones hold data of the task's.
        self.skipped: Dict[str, str] = {}
        self.lost: Dict[str, OSError] = {}

    def adopt(self, path: str, entry: Entry) -> None:
        """The file was fetched from the checkpoint path, so it is not this task's to upload."""
        scan = Scan(self._local)
        scan.add(local_name(path))
        self._sent.update((file.path, file) for file in scan.files)
        self.target.note_fetched(path, entry)

    def copy_while_running(self) -> bool:
        """Returns whether it had to leave something for later."""
        now, scan = time.time(), Scan(self._local).add_all()
        changed = [file for file in self._changed(scan) if file not in self._refused]
        writing = self._relative(open_for_writing())
        self._open_since = {path: self._open_since.get(path, now) for path in writing}
        if self._closed_files:
            # They may have closed because the command died just now.
            writing |= self._relative(self._closed_files.since(now - QUIET_SECONDS))
        data = {file for file in changed if not file.is_log}
        fresh = {file for file in self._maybe_parts(sorted(data)) if now - file.modified < QUIET_SECONDS}
        unfinished = fresh | {file for file in data if file.path in writing}
        busy = any(now - file.modified < _IDLE_SECONDS for file in unfinished)
        finished = data - unfinished
        if busy and not any(now - file.modified > _LONGEST_HOLD_SECONDS for file in finished):
            finished = set()
        try:
            self._publish([file for file in changed if file.is_log or file in finished], scan)
        except Changed:
            return True
        self._delete(self._superseded(scan), scan)
        return busy

    def copy_last(self, exit_code: int, ended: float, open_at_kill: AbstractSet[str] = frozenset()) -> List[str]:
        """Returns the files that it left out, because the command may have died while writing them."""
        scan = Scan(self._local).add_all()
        changed = self._changed(scan)
        data = [file for file in changed if not file.is_log]
        cut_short = self._relative(open_at_kill)
        doubtful = {file for file in data if file.path in cut_short and not self._stays_open(file, ended)}
        if exit_code > 128 and any(ended - file.modified < QUIET_SECONDS for file in self._maybe_parts(data)):
            doubtful = set(data)
        elif data and exit_code and data[-1].size < 0.9 * self._sent.get(data[-1].path, data[-1]).size:
            doubtful.add(data[-1])
        # A link may lead to one of those files' folders.
        doubtful.update(file for file in data if doubtful and file.link)
        self._left_out, self._refused = sorted(doubtful), {}
        self._publish([file for file in changed if file not in doubtful], scan)
        if exit_code == 0 and not self.lost:
            empty = scan.folders - {posixpath.dirname(file.path) for file in scan.files}
            self._delete(self._gone(scan, self.target.uploaded), scan)
            self._delete(in_the_way(self._gone(scan, self._sent), empty), scan)
            for folder, error in self.target.make_empty_folders(sorted(empty)).items():
                self.skipped[folder] = cause_of(error)
        return [local_name(file.path) for file in self._left_out]

    def roll_back(self) -> None:
        """Undo what the last copy left out. A retry would load those files, and a later pass take them for whole."""
        for file in self._left_out:
            local, remote = os.path.join(self._local, to_native(file.path)), self.target.path_of(file.path)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(local_name(local))
            earlier = self.target.files.stat(remote) if file.path in self._sent else None
            if earlier:
                fetch(self.target.files, remote, earlier, from_native(self._local), file.path)
                self.adopt(file.path, earlier)
        self._left_out = []

    def _maybe_parts(self, data: List[LocalFile]) -> List[LocalFile]:
        """Those that may belong to a checkpoint of several files. One that is renamed into place again and again, with
        nothing else in between, is whole by itself, and a wait for a quiet moment could be a wait for ever.
        """
        if not data or not self._closed_files:
            return data
        *others, newest = data
        first_time = self._closed_files.replaced_again(os.path.join(self._local, to_native(newest.path)))
        return others if first_time and all(file.modified < first_time for file in others) else data

    def _stays_open(self, file: LocalFile, now: float) -> bool:
        """As a database or a running record does, of which a part is better than nothing."""
        return now - min(file.modified, self._open_since.get(file.path, now)) > _IDLE_SECONDS

    def _changed(self, scan: Scan) -> List[LocalFile]:
        return [file for file in scan.files if self._sent.get(file.path) != file]

    def _gone(self, scan: Scan, known: Mapping[str, object]) -> List[str]:
        return sorted(known.keys() - {file.path for file in scan.files})

    def _superseded(self, scan: Scan) -> List[str]:
        """Some scripts delete the old checkpoint before they write the new one, so wait for half as many new bytes."""
        stored = [file for file in scan.files if not file.is_log and self._sent.get(file.path) == file]
        times, sizes = [file.modified for file in stored], [0, *itertools.accumulate(file.size for file in stored)]

        def is_superseded(old: LocalFile) -> bool:
            older = bisect.bisect_left(times, old.modified)
            return old.is_log or (older < len(stored) and 2 * (sizes[-1] - sizes[older]) >= old.size)

        gone = [] if scan.unreadable else self._gone(scan, self.target.uploaded)
        return [path for path in gone if path in self._sent and is_superseded(self._sent[path])]

    def _publish(self, files: List[LocalFile], scan: Scan) -> None:
        uploads = [Upload(file.path, self._content(file), 0o755 if file.executable else 0o644) for file in files]
        replaces = in_the_way(self._gone(scan, self._sent), (file.path for file in files))
        done: Dict[str, Optional[OSError]] = {}
        try:
            self.target.publish(uploads, replaces, done)
            for path in replaces:
                del self._sent[path]
        finally:
            for file in files:
                error = done.get(file.path)
                if error:
                    self._refused[file] = error
                elif file.path in done:
                    self._sent[file.path] = file
        self._refused = {file: self._refused[file] for file in scan.files if file in self._refused}
        self.skipped = scan.skipped
        self.lost = dict(scan.unreadable, **{local_name(file.path): error for file, error in self._refused.items()})

    def _delete(self, paths: List[str], scan: Scan) -> None:
        self.target.delete(paths, scan.folders)
        for path in paths:
            self._sent.pop(path, None)

    def _content(self, file: LocalFile) -> Content:
        def chunks() -> Iterator[bytes]:
            try:
                with open(os.path.join(self._local, to_native(file.path)), "rb") as source:
                    for offset in range(0, file.size, CHUNK_BYTES):
                        chunk = source.read(min(CHUNK_BYTES, file.size - offset))
                        info = os.fstat(source.fileno())
                        grew = file.is_log and info.st_size >= file.size
                        if not grew and describe(file.path, info) != file:
                            raise Changed(file.path)
                        yield chunk
            except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
                raise Changed(file.path) from None
            except OSError as error:
                raise Unreadable(OSError(error.errno, error.strerror, file.path)) from None

        return content_of(to_bytes(file.link)) if file.link else Content(chunks, file.size)

    def _relative(self, paths: AbstractSet[str]) -> Set[str]:
        return {from_native(os.path.relpath(path, self._local)) for path in paths}


def cause_of(error: OSError) -> str:
    return (error.strerror or str(error)).partition("\n")[0].rstrip(".")
