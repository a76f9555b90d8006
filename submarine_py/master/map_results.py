"""A map's folder of results, and the list beside them of the inputs that they came from.

A batch is listed first, and its results are then renamed into place. It counts as done only while all of them are
there, so a master may die at any moment. The list is in the folder itself, and so outlives the job's records.
"""

import posixpath
import threading
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from ..common.checkpoints import commits
from ..common.checkpoints.commits import CommitRecord, Deletion, Move
from ..common.checkpoints.scan import parents
from ..common.files import ORDINARY_FILE, ORDINARY_FOLDER, TEMPORARY_PREFIX, FileSystem, content_of, documents
from ..common.files.transfer import THREADS, in_parallel
from ..common.protocol import Manifest, Plan
from ..common.protocol.snapshots import CONFLICTS
from ..common.protocol.stores import open_store

SUCCESS_FILE = "_SUCCESS"
_LIST_SUFFIX = ".done"
# A page of the list is written again and again until it names this many files.
_PAGE_FILES = 500


class DoneBatch(NamedTuple):
    """Inputs by their whole paths, and results by their paths in the folder. Each has its `Entry.version`."""

    inputs: Dict[str, str]
    results: Dict[str, str]


class DonePage(NamedTuple):
    batches: List[DoneBatch]


class MapResults:
    """All but `claim` blocks, and may be repeated after a fault."""

    def __init__(self, plan: Plan, store: FileSystem, master_number: int) -> None:
        assert plan.outputs
        self._plan = plan
        self._store = store
        self._place = plan.outputs
        self._files, self._root = open_store(plan, plan.outputs.store), plan.outputs.path
        self._master_number = master_number
        self._hidden = commits.hidden_folder(self._root, plan.run_id)
        # Pages are written through this folder, which a later master takes away.
        self._via = f"{self._hidden}/master-{master_number}"
        self._names: Set[str] = set()
        self._folders: Set[str] = set()
        self._page: List[DoneBatch] = []
        self._page_number = 1

    def take_over(self, inputs: Dict[str, str]) -> Set[str]:
        """Removes the results that are out of date or incomplete, and returns those of the inputs that are done."""
        files, root = self._files, self._root
        for earlier in range(1, self._master_number):
            files.fence(f"{self._hidden}/master-{earlier}")
        files.delete(commits.uploads_folder(root, self._plan.run_id))
        files.delete(f"{root}/{SUCCESS_FILE}")
        top = [entry.name for entry in files.list_in_pages(root) if entry.name.startswith(TEMPORARY_PREFIX)]
        self._names, done = set(self._walk("")), set()
        for folder in (f"{root}/{name}" for name in top if name.endswith(_LIST_SUFFIX)):
            for entry in files.list(folder):
                done.update(self._check_page(f"{folder}/{entry.name}", inputs))
        self._folders = {folder for name in self._names for folder in parents(name)}
        files.make_folder(self._hidden + _LIST_SUFFIX, ORDINARY_FOLDER)
        return done

    def claim(self, names: List[str]) -> Optional[str]:
        """Keeps these names for one batch's results. If one is taken, it returns that one and keeps none."""
        for name in names:
            is_taken = name in self._names or name in self._folders or name == SUCCESS_FILE
            if is_taken or not self._names.isdisjoint(parents(name)):
                return name
        self._names.update(names)
        self._folders.update(folder for name in names for folder in parents(name))
        return None

    def publish(self, batches: List[Tuple[DoneBatch, Dict[str, str]]]) -> None:
        """Puts the batches' results in place. Each comes with the name of each result's upload."""
        page, name = self._page + [batch for batch, _ in batches], f"{self._master_number}-{self._page_number}"
        self._save_page(f"{self._hidden}{_LIST_SUFFIX}/{name}.json", page)
        self._save_manifest(name, (item for batch in page for item in batch.results.items()))
        folder = posixpath.relpath(commits.uploads_folder(self._root, self._plan.run_id), self._root)
        moves = [
            Move(f"{folder}/{uploads[path]}", path, version)
            for batch, uploads in batches
            for path, version in batch.results.items()
        ]
        in_parallel(self._move, (moves[first::THREADS] for first in range(THREADS)), threading.Event())
        is_full = sum(len(batch.inputs) + len(batch.results) for batch in page) >= _PAGE_FILES
        self._page, self._page_number = ([], self._page_number + 1) if is_full else (page, self._page_number)

    def mark_success(self) -> None:
        path = f"{self._root}/{SUCCESS_FILE}"
        self._files.publish(path, content_of(b""), True, ORDINARY_FILE, self._via)
        entry = self._files.stat(path)
        self._save_manifest("success", [(SUCCESS_FILE, entry.version)] if entry else [])

    def _check_page(self, path: str, inputs: Dict[str, str]) -> List[str]:
        valid: List[DoneBatch] = []
        batches = (self._files.load(path, DonePage) or DonePage([])).batches
        for batch in batches:
            is_current = all(inputs.get(name, version) == version for name, version in batch.inputs.items())
            if is_current and self._names.issuperset(batch.results):
                valid.append(batch)
            else:
                self._remove({name: batch.results[name] for name in batch.results if name in self._names})
        if len(valid) < len(batches):
            self._save_page(path, valid)
        return [name for batch in valid for name in batch.inputs]

    def _remove(self, results: Dict[str, str]) -> None:
        """Deletes those of the results that are still as we stored them."""
        commits.apply(
            self._files, self._root, CommitRecord([], [Deletion(*each) for each in results.items()], [], [], "")
        )
        self._names.difference_update(name for name in results if not self._files.stat(f"{self._root}/{name}"))

    def _move(self, moves: List[Move]) -> None:
        done = commits.apply(
            self._files, self._root, CommitRecord(moves, [], [], [], f"{CONFLICTS}/{self._plan.run_id}")
        )
        for path, cause in done.refused.items():
            raise OSError(f"{path}: {cause}")

    def _save_page(self, path: str, batches: List[DoneBatch]) -> None:
        self._files.publish(path, content_of(documents.encode(DonePage(batches))), True, ORDINARY_FILE, self._via)

    def _save_manifest(self, name: str, versions: Iterable[Tuple[str, str]]) -> None:
        if self._plan.manifest_folder:
            manifest = Manifest(self._place, {path: [version] for path, version in versions}, {}, [])
            self._store.save(f"{self._plan.manifest_folder}/map-{name}.json", manifest, True)

    def _walk(self, below: str) -> Iterator[str]:
        """Yields the files' paths. It lists in pages, since a master has little memory."""
        for entry in self._files.list_in_pages(f"{self._root}/{below}".rstrip("/")):
            if not entry.name.startswith(TEMPORARY_PREFIX):
                is_folder = entry.is_folder and not entry.is_link
                yield from self._walk(f"{below}{entry.name}/") if is_folder else [below + entry.name]
