"""One task's writes to the checkpoint path, which it shares with other tasks, other runs and the user."""

import contextlib
import posixpath
from typing import AbstractSet, Dict, Iterable, List, NamedTuple, Optional, Set

from ..files import Content, Entry, FileSystem, temporary_beside
from ..protocol import StorePath
from .manifest import ManifestWriter
from .mirror import list_outputs
from .scan import parents


class Unreadable(Exception):
    """Holds a local file's `OSError`, which a transport would take for a fault of the connection."""


class Upload(NamedTuple):
    path: str
    content: Content
    mode: int


class OutputTarget:
    """Paths are relative to `remote`, and spelt as on the local disk."""

    def __init__(
        self,
        files: FileSystem,
        remote: str,
        is_chief: bool,
        run_began: float,
        manifest: Optional[ManifestWriter] = None,
        run_id: str = "",
    ) -> None:
        """`run_began`, by the store's clock, tells an earlier run's files from those of this run's other tasks."""
        self.files = files
        self._remote = remote
        self._is_chief = is_chief
        self._run_began = self._attempt_began = run_began
        self._manifest = manifest or ManifestWriter(files, None, StorePath({}, remote))
        self._run_id = run_id
        self.uploaded: Dict[str, Entry] = {}
        self._fetched: Dict[str, Entry] = {}
        # For the caller to report and clear: the files that this task replaced or had to give way to, and whether
        # another task of this run wrote them. If not, two tasks may still have replaced one at the same moment.
        self.contested: Dict[str, bool] = {}
        # Those of them that were there before this run, and that it did not resume from.
        self.overwritten: List[str] = []

    def path_of(self, path: str) -> str:
        return posixpath.join(self._remote, self.files.escape(path))

    def begin_attempt(self, is_chief: bool, began: Optional[float]) -> None:
        """Any task may replace an earlier attempt's files, since their writer may be gone or have another rank."""
        self._is_chief, self._attempt_began = is_chief, began or self._attempt_began

    def forget_replaced(self) -> None:
        """What another task has overwritten since is no longer this one's, and so is fetched like the rest."""
        listing = list_outputs(self.files, self._remote, self.uploaded.__contains__) if self.uploaded else {}
        for path, (_, there) in listing.items():
            if not _is_same(there, self.uploaded[path]):
                del self.uploaded[path]

    def note_fetched(self, path: str, entry: Entry) -> None:
        self._fetched[path] = entry
        if self._is_chief and entry.modified < self._run_began:
            self._manifest.add_fetched(self.path_of(path), entry)

    def publish(self, uploads: List[Upload], replaces: Iterable[str], done: Dict[str, Optional[OSError]]) -> None:
        """Uploads all under temporary names, deletes `replaces`, and then makes the files appear in their order.

        Fills `done` as it goes: None for a file that needs no further try, or the error that concerns it alone.
        """
        temporaries: Dict[str, str] = {}
        written: Dict[str, Entry] = {}
        try:
            for path, content, mode in uploads:
                # At the top, since a file may still have the name of the new file's folder.
                temporary = temporaries[path] = temporary_beside(f"{self._remote}/", self._run_id)
                try:
                    self.files.write(temporary, content, mode)
                except Unreadable as error:
                    done[path] = error.args[0]
                    continue
                entry = self.files.stat(temporary)
                if not entry:
                    raise FileNotFoundError(f"{temporary} was removed")
                written[path] = entry
            for path, entry in written.items():
                self._manifest.add_written(self.path_of(path), entry)
            self._manifest.save()
            self.delete(replaces, frozenset())
            folders: Set[str] = set()
            for path, entry in written.items():
                try:
                    if self._put_in_place(temporaries[path], path, folders):
                        self.uploaded[path] = entry
                        del temporaries[path]
                    done[path] = None
                except ConnectionError:
                    raise
                except OSError as error:
                    done[path] = error
        finally:
            with contextlib.suppress(OSError):
                for temporary in temporaries.values():
                    self.files.delete(temporary)

    def delete(self, paths: Iterable[str], kept_folders: AbstractSet[str]) -> None:
        """Only those that are still as this task stored or fetched them."""
        emptied: Set[str] = set()
        for path in paths:
            there = self.files.stat(self.path_of(path))
            if _is_same(there, self.uploaded.get(path)) or _is_same(there, self._fetched.get(path)):
                self.files.delete(self.path_of(path))
                emptied.update(parents(path))
            self.uploaded.pop(path, None)
            self._manifest.remove(self.path_of(path))
        for folder in sorted(emptied - kept_folders, reverse=True):
            self.files.delete_if_empty(self.path_of(folder))
        self._manifest.save()

    def make_empty_folders(self, folders: Iterable[str]) -> Dict[str, OSError]:
        """Returns the error of each one that the store refused."""
        refused = {}
        for folder in folders:
            try:
                self.files.make_folder(self.path_of(folder), 0o755)
                self._manifest.add_folder(self.path_of(folder))
            except ConnectionError:
                raise
            except OSError as error:
                refused[folder] = error
        self._manifest.save()
        return refused

    def _put_in_place(self, temporary: str, path: str, folders: Set[str]) -> bool:
        """False if another task's copy stays: the chief's wins, and otherwise the first."""
        target = self.path_of(path)
        if "/" in path and posixpath.dirname(target) not in folders:
            self.files.make_folder(posixpath.dirname(target), 0o755)
            folders.add(posixpath.dirname(target))
        there = self.files.stat(target)
        if not there or (there.is_folder and self.files.delete_if_empty(target)):
            try:
                self.files.rename(temporary, target, replace=False)
                return True
            except FileExistsError:
                there = self.files.stat(target)
        if there and there.is_folder:
            raise IsADirectoryError("the checkpoint path has a folder of that name")
        if not _is_same(there, self.uploaded.get(path)):
            by_a_peer = not there or there.modified >= self._attempt_began
            is_older_run = bool(there and there.modified < self._run_began)
            if by_a_peer or is_older_run:
                self.contested[path] = by_a_peer
            if by_a_peer and not self._is_chief:
                return False
            if is_older_run and not _is_same(there, self._fetched.get(path)):
                self.overwritten.append(path)
        self.files.rename(temporary, target, replace=True)
        return True


def _is_same(one: Optional[Entry], other: Optional[Entry]) -> bool:
    return bool(one and other and one.version == other.version)
