"""Changes a checkpoint path from one snapshot to the next.

A commit is first stored as one record. Its renames and deletes can be repeated, so if their writer dies, whoever next
reads the folder finishes them. They delete and replace only the versions that the record names.
"""

import contextlib
import errno
import logging
import posixpath
from typing import Dict, Iterable, List, NamedTuple, Optional, Set

from ..files import (
    ORDINARY_FILE,
    ORDINARY_FOLDER,
    TEMPORARY_PREFIX,
    Entry,
    FileSystem,
    FormatError,
    content_of,
    documents,
)
from ..files.transfer import is_outage
from .scan import cause_of, parents

log = logging.getLogger(__name__)
# This stands for whichever version is there.
ANY_VERSION = "*"
_RECORD_PREFIX = "commit-"


class Move(NamedTuple):
    """One rename of a commit. Paths are relative to the checkpoint path, and spelt as its file system has them."""

    source: str
    target: str
    version: str
    # The version that it may replace. Any other is moved to the record's folder for displaced files.
    replaces: str = ""


class Deletion(NamedTuple):
    path: str
    version: str
    # Whether it must be done before the moves, whose way it blocks. Otherwise it comes after them all.
    is_first: bool = False


class CommitRecord(NamedTuple):
    moves: List[Move]
    deletions: List[Deletion]
    new_folders: List[str]
    # Each of these is removed if it is empty.
    old_folders: List[str]
    displaced_folder: str


class Applied(NamedTuple):
    # The files that were moved out of the way.
    displaced: List[str]
    # The targets that the store refused, each with the reason.
    refused: Dict[str, str]


def hidden_folder(root: str, run_id: str) -> str:
    """Returns the folder that holds a run's uploads and the records of its commits."""
    return posixpath.join(root, TEMPORARY_PREFIX + run_id)


def uploads_folder(root: str, run_id: str) -> str:
    return posixpath.join(hidden_folder(root, run_id), "uploads")


def record_path(root: str, run_id: str, name: str) -> str:
    return posixpath.join(hidden_folder(root, run_id), f"{_RECORD_PREFIX}{name}.json")


def store_record(files: FileSystem, path: str, record: CommitRecord, via: str) -> None:
    """Stores a commit's record, so that whoever may read the outputs may read it too."""
    files.publish(path, content_of(documents.encode(record)), True, ORDINARY_FILE, via)


def pending_records(files: FileSystem, root: str, run_id: str = "") -> List[str]:
    """Returns the records of unfinished commits, oldest first, for one run or for all."""
    if run_id:
        folders = [hidden_folder(root, run_id)]
    else:
        hidden = (entry for entry in files.list(root) if entry.is_folder and entry.name.startswith(TEMPORARY_PREFIX))
        folders = [posixpath.join(root, entry.name) for entry in hidden]
    entries = ((folder, entry) for folder in folders for entry in files.list(folder))
    found = [(entry.modified, f"{folder}/{entry.name}") for folder, entry in entries if _is_record(entry)]
    return [path for _, path in sorted(found)]


def finish_commits(files: FileSystem, root: str, run_id: str = "") -> bool:
    """Finishes the unfinished commits, and returns whether there were any."""
    paths = pending_records(files, root, run_id)
    for path in paths:
        record = files.load(path, CommitRecord)
        if record:
            apply(files, root, _checked(record, path))
            files.delete(path)
    return bool(paths)


def clear_up(files: FileSystem, root: str, run_id: str) -> None:
    """Finishes the commits of a run that has ended, and removes its uploads."""
    finish_commits(files, root, run_id)
    files.delete(hidden_folder(root, run_id))


def apply(files: FileSystem, root: str, record: CommitRecord) -> Applied:
    """Carries out a commit. If a new file cannot be put in place, the old ones stay."""
    commit = _Commit(files, root, record.displaced_folder)
    commit.delete((each for each in record.deletions if each.is_first), [])
    for move in record.moves:
        try:
            commit.move(move)
        except OSError as error:
            if is_outage(error):
                raise
            commit.done.refused[move.target] = cause_of(error)
    if not commit.done.refused:
        commit.delete((each for each in record.deletions if not each.is_first), record.old_folders)
    for folder in record.new_folders:
        with contextlib.suppress(FileExistsError, NotADirectoryError):
            files.make_folder(posixpath.join(root, folder), ORDINARY_FOLDER)
    return commit.done


class _Commit:
    def __init__(self, files: FileSystem, root: str, displaced_folder: str) -> None:
        self._files = files
        self._root = root
        self._displaced_folder = displaced_folder
        self._folders: Set[str] = set()
        self.done = Applied([], {})

    def delete(self, deletions: Iterable[Deletion], old_folders: List[str]) -> None:
        emptied = set(old_folders)
        for deletion in deletions:
            there = self._stat(deletion.path)
            if there and not there.is_folder and there.version == deletion.version:
                self._files.delete(self._full(deletion.path))
            emptied.update(parents(deletion.path))
        for folder in sorted(emptied, reverse=True):
            self._files.delete_if_empty(self._full(folder))

    def move(self, move: Move) -> None:
        # Another writer may take the name between the look at it and the rename.
        for _ in range(3):
            with contextlib.suppress(FileExistsError):
                return self._move_once(move)
        return self._move_once(move)

    def _move_once(self, move: Move) -> None:
        there = self._stat(move.target)
        if there or not move.source.startswith(TEMPORARY_PREFIX):
            source = self._stat(move.source)
            is_linked = bool(source and there and source.file_id and source.file_id == there.file_id)
            if not source or source.version != move.version or is_linked:
                return self._check_moved(move)
        if there and there.is_folder and not self._files.delete_if_empty(self._full(move.target)):
            raise IsADirectoryError(errno.EISDIR, "the checkpoint path has a folder of that name")
        replace = bool(there and not there.is_folder and move.replaces in (there.version, ANY_VERSION))
        if there and not there.is_folder and not replace:
            with contextlib.suppress(FileNotFoundError):
                self._rename(move.target, f"{self._displaced_folder}/{move.target}", False)
                self.done.displaced.append(move.target)
        try:
            return self._rename(move.source, move.target, replace)
        except FileNotFoundError:
            # Either the move was done already, or another writer has just removed the target's folder.
            self._folders.clear()
            if self._stat(move.source):
                return self._rename(move.source, move.target, replace)
        return self._check_moved(move)

    def _check_moved(self, move: Move) -> None:
        there = self._stat(move.target)
        if not there or there.version != move.version:
            raise FileNotFoundError(errno.ENOENT, "its upload was removed")

    def _rename(self, source: str, target: str, replace: bool) -> None:
        folder = posixpath.dirname(target)
        if folder and folder not in self._folders:
            self._files.make_folder(self._full(folder), ORDINARY_FOLDER)
            self._folders.add(folder)
        self._files.rename(self._full(source), self._full(target), replace)

    def _stat(self, path: str) -> Optional[Entry]:
        return self._files.stat(self._full(path))

    def _full(self, path: str) -> str:
        return posixpath.join(self._root, path)


def _is_record(entry: Entry) -> bool:
    return entry.name.startswith(_RECORD_PREFIX) and not entry.is_folder


def _checked(record: CommitRecord, path: str) -> CommitRecord:
    """Refuses a record that leads out of the checkpoint path, since other users may be able to write there."""
    paths = [record.displaced_folder, *record.new_folders, *record.old_folders]
    paths += [each.path for each in record.deletions] + [each for move in record.moves for each in move[:2]]
    if any({"", ".", ".."}.intersection(each.split("/")) for each in paths):
        raise FormatError(f"Cannot read {path}: it is damaged.")
    return record
