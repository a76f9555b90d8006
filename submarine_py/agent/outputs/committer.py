"""Merges the tasks' parts into one snapshot, commits it, and keeps the list of the files that the run has stored."""

import contextlib
import os
import posixpath
import time
from functools import partial
from typing import Dict, Iterable, List, NamedTuple, Optional, Set, Tuple

from ...common.checkpoints import commits
from ...common.checkpoints.commits import CommitRecord, Deletion, Move
from ...common.checkpoints.scan import in_the_way, local_name, parents
from ...common.files import FileSystem
from ...common.protocol import Manifest, StorePath
from ...common.protocol.snapshots import CONFLICTS, UNFINISHED, WORKING_DIR, Part, SentFile


class Committed(NamedTuple):
    """What the user is told of a commit. Each list of files is by the folder that they went to."""

    has_changes: bool
    unfinished: Dict[str, List[str]]
    conflicts: Dict[str, List[str]]
    displaced: Dict[str, List[str]]
    # Why the store refused each of these.
    refused: Dict[str, str]


class ManifestFile(NamedTuple):
    store: FileSystem
    path: str
    # The folder through which it is written, which a later master takes away.
    via: str = ""


def unfinished_folder(task: str) -> str:
    """The name has milliseconds, since two attempts can end within a second."""
    seconds, milliseconds = divmod(int(time.time() * 1000), 1000)
    return f"{UNFINISHED}/{time.strftime('%Y%m%d-%H%M%S', time.gmtime(seconds))}-{milliseconds:03d}.{task}"


class Committer:
    """Merges the tasks' parts and commits them. Only a part spells its paths as the task's disk does."""

    def __init__(
        self, files: FileSystem, outputs: StorePath, run_id: str, manifest: Optional[ManifestFile], below: str = ""
    ) -> None:
        """`below` is a trial's folder in the checkpoint path."""
        self._files = files
        self._root = outputs.path
        self._run_id = run_id
        self._below = below and f"{below}/"
        self._manifest_file = manifest
        self._manifest = Manifest(outputs, {}, {}, [])
        self._via = ""
        self._name, self._count = os.urandom(6).hex(), 0
        self._resumes = False
        self._interrupted: Optional[partial[Committed]] = None
        self.begin_attempt()

    def take_over(self, master_number: int) -> None:
        """Keeps the earlier masters from committing, finishes what they left, and goes on from their list."""
        hidden = commits.hidden_folder(self._root, self._run_id)
        self._via = f"{hidden}/master-{master_number}"
        if master_number == 1:
            return
        for earlier in range(1, master_number):
            self._files.fence(f"{hidden}/master-{earlier}")
        commits.finish_commits(self._files, self._root, self._run_id)
        self._files.delete(commits.uploads_folder(self._root, self._run_id))
        stored = self._manifest_file and self._manifest_file.store.load(self._manifest_file.path, Manifest)
        self._manifest = stored or self._manifest

    def note_resumed(self, versions: Dict[str, str]) -> None:
        """Lists the files that the run resumes from, so that a purge of the job that wrote them leaves them."""
        self._resumes = True
        if versions and not self._manifest.fetched and not self._manifest.written:
            self._manifest.fetched.update((path, [version]) for path, version in versions.items())
            self._save_manifest()

    def begin_attempt(self) -> None:
        # Where each upload of this attempt is, and those that were replaced, deleted or never needed.
        self._placed: Dict[str, Tuple[str, SentFile]] = {}
        self._spent: Set[str] = set()
        self._superseded: Set[str] = set()
        self._told_conflicts: Set[str] = set()
        self._unfinished_folders: Dict[str, str] = {}

    def commit(
        self, parts: Dict[str, Part], unfinished: Dict[str, Dict[str, SentFile]], abandoned: Set[str]
    ) -> Committed:
        """Makes the parts the snapshot, after finishing any commit that a fault interrupted."""
        if self._interrupted and self._interrupted.args[0] is not parts:
            self._interrupted()
        self._interrupted = partial(self._commit, parts, unfinished, abandoned)
        committed, self._interrupted = self._interrupted(), None
        return committed

    def _commit(
        self, parts: Dict[str, Part], unfinished: Dict[str, Dict[str, SentFile]], abandoned: Set[str]
    ) -> Committed:
        wanted, conflicts, needless = self._merge(parts)
        aside: Dict[str, List[str]] = {}
        for path, file in (item for part in parts.values() for item in part.files.items()):
            if path.startswith(f"{UNFINISHED}/") and path.count("/") > 1 and file.upload not in self._placed:
                _, name, below = path.split("/", 2)
                aside.setdefault(f"{self._below}{UNFINISHED}/{name}", []).append(below)
        for task, files in unfinished.items():
            folder = self._unfinished_folders.setdefault(task, unfinished_folder(task))
            for path, file in files.items():
                if file.upload not in self._placed and file.upload not in self._spent:
                    wanted[self._stored(f"{folder}/{path}")] = file
                    aside.setdefault(self._below + folder, []).append(path)
        record = self._record(parts, wanted)
        has_changes = bool(record.moves or record.deletions or record.new_folders or record.old_folders)
        done = self._carry_out(record) if has_changes else commits.Applied([], {})
        placed = {file.upload: (path, file) for path, file in wanted.items() if path not in done.refused}
        if done.refused:
            placed = {**self._placed, **placed}
        else:
            self._superseded.update(path for part in parts.values() for path in part.superseded)
        self._spent.update(needless, self._placed.keys() - placed.keys())
        self._placed = placed
        for upload in needless | (abandoned - self._spent):
            with contextlib.suppress(OSError):
                self._files.delete(posixpath.join(commits.uploads_folder(self._root, self._run_id), upload))
        news = {self._below + folder: set(paths) - self._told_conflicts for folder, paths in conflicts.items()}
        self._told_conflicts.update(*news.values())
        unescape = self._files.unescape
        return Committed(
            has_changes,
            aside,
            {folder: sorted(paths) for folder, paths in news.items() if paths},
            {record.displaced_folder: list(map(unescape, done.displaced))} if done.displaced else {},
            {unescape(path[len(self._below) :]): cause for path, cause in done.refused.items()},
        )

    def _merge(self, parts: Dict[str, Part]) -> Tuple[Dict[str, SentFile], Dict[str, List[str]], Set[str]]:
        """Returns the files by their paths, those that gave way to another task's, and the needless uploads.

        Of two files with one name, that of the earlier task stays. If the chief removes a folder, the files that the
        others had in it go too, as on one disk.
        """
        wanted: Dict[str, SentFile] = {}
        names: Dict[str, SentFile] = {}
        folders: Set[str] = set()
        conflicts: Dict[str, List[str]] = {}
        needless: Set[str] = set()
        for rank, (task, part) in enumerate(parts.items()):
            removed = next(iter(parts.values())).removed_folders if rank else {}
            for path, file in part.files.items():
                above, other = list(parents(path)), names.get(local_name(path))
                aside = self._stored(f"{CONFLICTS}/{task}/{path}")
                is_removed = any(file.since <= removed.get(folder, -1) for folder in above)
                if file.upload in self._spent:
                    continue
                if is_removed or (other and other.checksum == file.checksum):
                    needless.add(file.upload)
                    continue
                clashes = other or local_name(path) in folders or not names.keys().isdisjoint(above)
                if clashes or self._placed.get(file.upload, ("", file))[0] == aside:
                    wanted[aside] = file
                    conflicts.setdefault(f"{CONFLICTS}/{task}", []).append(path)
                else:
                    wanted[self._stored(path)] = names[local_name(path)] = file
                    folders.update(above)
        return wanted, conflicts, needless

    def _record(self, parts: Dict[str, Part], wanted: Dict[str, SentFile]) -> CommitRecord:
        old = {
            self._stored(path): version
            for part in parts.values()
            for path, version in part.superseded.items()
            if path not in self._superseded
        }
        old.update((path, file.version) for path, file in self._placed.values())
        uploads = posixpath.relpath(commits.uploads_folder(self._root, self._run_id), self._root)
        moves: List[Move] = []
        # A file that gives way to another task's moves first. The others appear in the order of their writing.
        for path, file in sorted(
            wanted.items(), key=lambda item: (item[1].upload not in self._placed, item[1].modified)
        ):
            source = self._placed[file.upload][0] if file.upload in self._placed else f"{uploads}/{file.upload}"
            if source != path:
                moves.append(Move(source, path, file.version, old.get(path) or self._earlier_version(path)))
        gone = old.keys() - wanted.keys() - {move.source for move in moves}
        if any(part.unreadable for part in parts.values()):
            gone = set(in_the_way(gone, wanted))
        made = self._stored_all(folder for part in parts.values() for folder in part.empty_folders)
        first = set(in_the_way(gone, [*(move.target for move in moves), *made])) if gone else set()
        deletions = [Deletion(path, old[path], path in first) for path in sorted(gone)]
        removed = self._stored_all(folder for part in parts.values() for folder in part.removed_empty_folders)
        displaced = f"{self._below}{CONFLICTS}/{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"
        return CommitRecord(moves, deletions, made, removed, displaced)

    def _earlier_version(self, path: str) -> str:
        """Returns the stored version that a file replaces. Tasks do not know it for files that were set aside."""
        if self._resumes and path.startswith(f"{self._below}{WORKING_DIR}/"):
            return commits.ANY_VERSION
        return self._manifest.written.get(path, [""])[-1]

    def _carry_out(self, record: CommitRecord) -> commits.Applied:
        written = self._manifest.written
        # The version before stays listed, in case the commit never happens.
        for move in record.moves:
            earlier = [version for version in written.get(move.target, []) if version == move.replaces]
            written[move.target] = [*earlier, move.version]
        self._manifest.folders[:] = sorted(
            {*self._manifest.folders, *record.new_folders}.difference(record.old_folders)
        )
        self._save_manifest()
        path = commits.record_path(self._root, self._run_id, f"{self._name}-{self._count}")
        has_record = len(record.moves) + len(record.deletions) > 1
        if has_record:
            commits.store_record(self._files, path, record, self._via)
        done = commits.apply(self._files, self._root, record)
        if has_record:
            self._files.delete(path)
        self._count += 1
        gone = [each.path for each in record.deletions if each.is_first or not done.refused]
        for path in gone:
            written.pop(path, None)
            self._manifest.fetched.pop(path, None)
        if gone:
            with contextlib.suppress(OSError):
                self._save_manifest()
        return done

    def _save_manifest(self) -> None:
        if self._manifest_file:
            store, path, via = self._manifest_file
            if via:
                store.make_folder(posixpath.dirname(path))
            store.save(path, self._manifest, True, via)

    def _stored(self, path: str) -> str:
        return self._below + self._files.escape(path)

    def _stored_all(self, paths: Iterable[str]) -> List[str]:
        return [self._stored(path) for path in paths]
