"""One task's looks at its outputs: which files are finished, and for how long they have been still.

A file's behaviour tells its kind, and never its name. A log is appended to, grows by lines of text, or stays open for
long and grows slowly. It is stored as it is. A file that is rewritten every few seconds is stored whole. Neither
kind keeps the task from being quiet.
"""

import itertools
import math
from typing import Dict, Iterable, NamedTuple, Optional, Set

from ...common.checkpoints.scan import LocalFile, Scan, parents
from ...common.protocol.snapshots import Look, Looked, ViewId, quiet_seconds
from .disk import Changed, Disk, Restored

_TAIL_BYTES = 64
# Checkpoints are written faster than this.
_LOG_BYTES_A_SECOND = 256 * 1024
_SHORTEST_LONG_OPEN_SECONDS, _LONGEST_LONG_OPEN_SECONDS = 10, 60
_FREQUENT_REWRITES = 2
# PyTorch's data loaders outlive a killed program by up to 5 s, and keep a command such as `train | tee` from ending.
_ORPHAN_SECONDS = 8


class Held(NamedTuple):
    file: LocalFile
    # Where that version can be read.
    source: str
    since: int
    is_log: bool


class View(NamedTuple):
    """What the task's folders held at a look, as a difference from what was restored."""

    id: ViewId
    files: Dict[str, Held]
    superseded: Dict[str, str]
    removed_folders: Dict[str, int]
    unreadable: Dict[str, str]


class _Behaviour:
    """What the looks have seen of one path."""

    def __init__(self) -> None:
        self.changed_at = self.finished_at = -math.inf
        self.tail: Optional[bytes] = None
        self.is_appended = self.is_written_in_place = self.has_outlasted_a_save = False
        # The look that found its latest change, and how many quick rewrites have come in a row.
        self.look = self.rewrites = 0
        # While it is open for writing: since when, and its size then.
        self.opened_at: Optional[float] = None
        self.opened_size = 0
        self.is_log = False


class Watcher:
    """Watches a task's folders during one attempt. Times are by the wall clock, as those of files are."""

    def __init__(self, disk: Disk, restored: Dict[str, Restored], interval: float, now: float) -> None:
        self.restored = restored
        # The paths that are being fetched from the store just now.
        self.fetching: Set[str] = set()
        self.scan = Scan()
        self.scan.files = {path: each.file for path, each in restored.items()}
        # By the number of their look: the latest confirmed view, and the latest one.
        self.views = {0: View(ViewId(), {}, {}, {}, {})}
        self._disk = disk
        self.quiet = quiet_seconds(interval)
        self._long_open = min(max(interval, _SHORTEST_LONG_OPEN_SECONDS), _LONGEST_LONG_OPEN_SECONDS)
        self._behaviours: Dict[str, _Behaviour] = {}
        # The paths that are open, or changed only just now.
        self._recent: Set[str] = set()
        self._looked_at = now
        # The latest deletion, or change of a file that is no longer recent.
        self._settled_at = -math.inf
        self._number = 0
        self._removed_folders: Dict[str, int] = {}
        # The folders that have lost a file. A look may come after their last file has gone, and before they do.
        self._shrunk_folders: Set[str] = set()
        self._latest = self.views[0]
        self._is_view_stale = False
        self._held: Set[str] = set()
        self._open_at_end: Set[str] = set()
        self._orphans: Set[int] = set()

    def look(self, look: Look, now: float, in_use: Iterable[View] = ()) -> Looked:
        """Scans the folders, and holds a view if they are still. The views `in_use` are being uploaded."""
        self._number = look.number
        self.views = {look.confirmed: self.views[look.confirmed]}
        self.observe(now)
        # A program that has died may owe a save its part, even if it had not begun to write.
        known, self._orphans = self._orphans, self._disk.orphans()
        if self._orphans - known:
            self._settled_at = now + _ORPHAN_SECONDS
        still, rewritten = self.still_seconds(now, often_rewritten=False), self.still_seconds(now)
        if look.quiet is None or (still > look.quiet and not (self._is_view_stale and self.has_deleted_all())):
            try:
                self._latest = self._view(look.quiet is None) if self._is_view_stale else self._latest
                self.views[look.number] = self._latest
            except Changed:
                still = 0
        self.release_all_but([*self.views.values(), self._latest, *in_use])
        return Looked(still, rewritten, self.views[look.number].id if look.number in self.views else None)

    def last_view(self, results: Dict[str, Held], aside: str = "") -> View:
        """Returns the view after the last `observe`. Nothing is held, since no process could change a file now.

        The files that were open at the look before go to the folder `aside`, if there is one.
        """
        files = {}
        for path, file in self._changed_files().items():
            behaviour = self._behaviours[path]
            is_log = behaviour.is_log or behaviour.opened_at is not None
            files[path] = Held(file, self.scan.sources[path], behaviour.look, is_log)
        for path in self._open_at_end & files.keys() if aside else ():
            results = {**results, f"{aside}/{path}": files.pop(path)._replace(is_log=True)}
            files.update({path: self._latest.files[path]} if path in self._latest.files else {})
        self._number += 1
        view = self._view_of(files)
        return (
            view._replace(id=view.id._replace(whole=self._number), files={**view.files, **results}) if results else view
        )

    def still_seconds(self, now: float, often_rewritten: bool = True) -> float:
        """For how long no file but a log has been open or has changed. Longer pauses than two quiet times are cut."""
        latest = self._settled_at
        for path in self._recent:
            behaviour = self._behaviours[path]
            if path in self.scan.files and not behaviour.is_log and (often_rewritten or not self._is_frequent(path)):
                latest = max(latest, behaviour.changed_at if behaviour.opened_at is None else math.inf)
        return max(0.0, min(now - latest, 2 * self.quiet))

    def finish_save(self, moment: float, now: float) -> None:
        """Takes the last save for finished if the program did something else after it, at that moment."""
        recent = [path for path in self._recent if path in self.scan.files and self._is_data(path)]
        is_closed = all(self._behaviours[path].opened_at is None for path in recent)
        if is_closed and self._settled_at <= now and all(self.scan.files[path].modified <= moment for path in recent):
            self._settled_at = min(self._settled_at, now - 2 * self.quiet)
            for path in recent:
                self._behaviours[path].changed_at = min(self._behaviours[path].changed_at, now - 2 * self.quiet)

    def has_shrunk(self) -> bool:
        """Whether a file that was rewritten in place is much shorter than in the latest view."""
        for path in self._behaviours.keys() & self.scan.files.keys():
            before = self._latest.files.get(path) or self.restored.get(path)
            is_rewritten = self._behaviours[path].is_written_in_place and not self._behaviours[path].is_log
            if before and is_rewritten and self.scan.files[path].size < 0.9 * before.file.size:
                return True
        return False

    def has_deleted_all(self) -> bool:
        """Whether no checkpoint is left, as when a program deletes its only one before it writes the next."""
        had = itertools.chain(self._latest.files, self.restored.keys() - self._latest.superseded.keys())
        return not any(map(self._is_data, self.scan.files)) and any(map(self._is_data, had))

    def first_unconfirmed_change(self) -> float:
        """The time of the earliest write that the latest confirmed view lacks, and that no later write has replaced."""
        confirmed = _versions(self.views[min(self.views)])
        changed = (path for path, file in self._changed_files().items() if confirmed.get(path) != file)
        return min((self._behaviours[path].changed_at for path in filter(self._is_data, changed)), default=math.inf)

    def adopt(self, path: str, file: Optional[LocalFile], version: str) -> None:
        """Notes a file that was fetched or removed to follow the store, which is no change of this task's."""
        self.fetching.discard(path)
        self.restored.pop(path, None)
        self.scan.files.pop(path, None)
        if file:
            self.restored[path], self.scan.files[path] = Restored(file, version), file

    def release_all_but(self, views: Iterable[View]) -> None:
        if self._held:
            kept = {held.source for view in {id(each): each for each in views}.values() for held in view.files.values()}
            for source in self._held - kept:
                self.release(source)

    def release(self, source: str) -> None:
        self._held.discard(source)
        self._disk.release(source)

    def observe(self, now: float, is_last: bool = False) -> None:
        """Scans the folders. After the last process has ended, a file that was open before counts as open."""
        self._number += is_last
        before, scan = self.scan, self._disk.scan(self.restored)
        for path in self.fetching:
            scan.files.pop(path, None)
            scan.files.update({path: before.files[path]} if path in before.files else {})
        self.scan = scan
        is_same = scan.files == before.files
        changed = set() if is_same else {path for path, file in scan.files.items() if before.files.get(path) != file}
        deleted = set() if is_same else before.files.keys() - scan.files.keys()
        for path in deleted:
            self._note_deletion(path, now)
        if (deleted or before.folders - scan.folders) and not (scan.unreadable or scan.is_container_gone):
            self._note_removed_folders({path: before.files[path] for path in deleted})
        self._is_view_stale |= not is_same or (scan.folders, scan.unreadable) != (before.folders, before.unreadable)
        open_paths = {path for path in self._recent if self._behaviours[path].opened_at is not None}
        self._open_at_end |= set(filter(self._is_data, open_paths)) if is_last else set()
        writers = self._disk.writers() if (changed or open_paths) and not is_last else {}
        for path in (changed | open_paths) & scan.files.keys():
            appends = writers.get(scan.sources[path])
            # A file that was closed just after the scan was still open at the scan.
            if appends is None and not is_last and not self._disk.is_unchanged(scan.sources[path], scan.files[path]):
                appends = False
            self._note(path, before.files.get(path), appends, now, is_last)
        saved = (self._behaviours[path] for path in changed)
        saved_at = max((each.finished_at for each in saved if not each.is_appended and not each.rewrites), default=0)
        for path in list(self._recent):
            self._classify(path, saved_at, now)
        self._looked_at = now

    def _note_removed_folders(self, deleted: Dict[str, LocalFile]) -> None:
        """Notes the removed folders that held files, unless one of those files has moved elsewhere."""
        here = set(self.scan.files.values())
        moved: Set[str] = set()
        for path, file in deleted.items():
            (moved if file in here else self._shrunk_folders).update(parents(path))
        removed = self._shrunk_folders - moved - self.scan.folders
        self._removed_folders.update(dict.fromkeys(removed, self._number - 1))
        self._shrunk_folders -= moved | removed

    def _note_deletion(self, path: str, now: float) -> None:
        """Notes a deleted file. A temporary one that came and went between two views is no change."""
        behaviour = self._behaviours.setdefault(path, _Behaviour())
        if (path in self._latest.files or path in self.restored) and not (behaviour.is_log or self._is_frequent(path)):
            self._settled_at = max(self._settled_at, now)
        behaviour.opened_at, behaviour.tail = None, None
        behaviour.changed_at, behaviour.is_appended = now, False
        self._recent.add(path)

    def _note(self, path: str, old: Optional[LocalFile], appends: Optional[bool], now: float, is_last: bool) -> None:
        """Notes a file's state. `appends` is None if nothing has the file open for writing."""
        file, source = self.scan.files[path], self.scan.sources[path]
        behaviour = self._behaviours.setdefault(path, _Behaviour())
        was_open, is_changed = behaviour.opened_at is not None, file != old
        self._recent.add(path)
        if is_changed:
            behaviour.changed_at = min(max(self.scan.changed_at[path], self._looked_at), now)
            behaviour.look = self._number
            self._note_growth(behaviour, source, old, file, was_open)
        if is_last and was_open and behaviour.is_log:
            return
        if appends is not None:
            if not was_open or not old or file.inode != old.inode or file.size < old.size:
                behaviour.opened_at, behaviour.opened_size, behaviour.has_outlasted_a_save = now, file.size, False
            behaviour.is_appended |= appends
            return
        behaviour.opened_at, self._is_view_stale = None, True
        if was_open and not behaviour.is_log:
            behaviour.changed_at = behaviour.changed_at if is_changed else now
        gap, longest = behaviour.changed_at - behaviour.finished_at, 1.5 * max(self.quiet, now - self._looked_at)
        is_quick = gap < longest and now - behaviour.changed_at <= self.quiet
        behaviour.rewrites = behaviour.rewrites + 1 if is_quick else 0
        behaviour.finished_at = behaviour.changed_at

    def _note_growth(
        self, behaviour: _Behaviour, source: str, old: Optional[LocalFile], file: LocalFile, was_open: bool
    ) -> None:
        """Decides whether a growing file is a log. A checkpoint does not grow once closed, or by lines of text."""
        tail = None if file.link else self._disk.read_part(source, max(0, file.size - _TAIL_BYTES), file.size)
        has_grown = False
        if old and old.inode == file.inode and old.size < file.size and behaviour.tail is not None:
            has_grown = self._disk.read_part(source, old.size - len(behaviour.tail), old.size) == behaviour.tail
        if old and has_grown:
            is_slow = file.size - old.size < _LOG_BYTES_A_SECOND * self.quiet
            behaviour.is_appended |= (not was_open and old.size > 0) or (is_slow and _is_line(tail or b""))
        else:
            behaviour.is_appended = False
            behaviour.is_written_in_place |= bool(old and old.inode == file.inode)
        behaviour.tail = tail

    def _classify(self, path: str, saved_at: float, now: float) -> None:
        behaviour, file = self._behaviours[path], self.scan.files.get(path)
        stays_open = False
        if file and behaviour.opened_at is not None:
            seconds = now - behaviour.opened_at
            behaviour.has_outlasted_a_save |= saved_at > behaviour.opened_at + self.quiet
            is_slow = file.size - behaviour.opened_size <= _LOG_BYTES_A_SECOND * seconds
            stays_open = is_slow and (seconds > self._long_open or behaviour.has_outlasted_a_save)
        elif now - behaviour.changed_at > 2 * self.quiet:
            self._recent.discard(path)
            if not file:
                del self._behaviours[path]
            elif not behaviour.is_log:
                self._settled_at = max(self._settled_at, behaviour.changed_at)
        is_log = behaviour.is_appended or stays_open
        self._is_view_stale |= is_log != behaviour.is_log
        behaviour.is_log = is_log

    def _is_data(self, path: str) -> bool:
        held = self._latest.files.get(path)
        return not (
            self._behaviours[path].is_log
            if path in self.scan.files and path in self._behaviours
            else held and held.is_log
        )

    def _is_frequent(self, path: str) -> bool:
        behaviour = self._behaviours[path]
        return behaviour.rewrites >= _FREQUENT_REWRITES and self._looked_at - behaviour.finished_at < 2 * self.quiet

    def _changed_files(self) -> Dict[str, LocalFile]:
        restored, superseded = self.restored, self._latest.superseded
        return {
            path: file
            for path, file in self.scan.files.items()
            if path not in restored or restored[path].file != file or (path in superseded and path in self._behaviours)
        }

    def _view(self, is_forced: bool) -> View:
        """Builds the current view. A file that is being written counts as it was in the view before."""
        files, unfinished = {}, set()
        for path, file in self._changed_files().items():
            behaviour, before, source = self._behaviours[path], self._latest.files.get(path), self.scan.sources[path]
            if before and before.file == file and (behaviour.is_log or not before.is_log):
                files[path] = before
            elif behaviour.is_log or file.link:
                files[path] = Held(file, source, behaviour.look, behaviour.is_log)
            elif behaviour.opened_at is not None:
                unfinished.add(path)
            else:
                try:
                    held = self._disk.hold(source, file, behaviour.is_written_in_place)
                    files[path] = Held(file, held, behaviour.look, False)
                    self._held.add(held)
                except Changed:
                    if not is_forced and not self._is_frequent(path):
                        raise
                    unfinished.add(path)
        files.update((path, self._latest.files[path]) for path in unfinished & self._latest.files.keys())
        self._is_view_stale = bool(unfinished)
        return self._view_of(files)

    def _view_of(self, files: Dict[str, Held]) -> View:
        scan, before = self.scan, self._latest
        # What is below a folder that cannot be read is not known to be gone.
        gone = {
            path
            for path in (self.restored.keys() | before.files.keys()) - scan.files.keys()
            if not scan.is_container_gone and scan.unreadable.keys().isdisjoint([".", path, *parents(path)])
        }
        files.update((path, before.files[path]) for path in before.files.keys() - scan.files.keys() - gone)
        superseded = dict(before.superseded)
        superseded.update((path, self.restored[path].version) for path in (gone | files.keys()) & self.restored.keys())
        view = View(before.id, files, superseded, dict(self._removed_folders), scan.unreadable)
        if _without_logs(view) != _without_logs(before):
            return view._replace(id=ViewId(self._number, self._number))
        return (
            view if _versions(view) == _versions(before) else view._replace(id=before.id._replace(whole=self._number))
        )


def _versions(view: View) -> Dict[str, LocalFile]:
    return {path: held.file for path, held in view.files.items()}


def _without_logs(view: View) -> object:
    files = {path: held.file for path, held in view.files.items() if not held.is_log}
    return files, view.superseded.keys() - view.files.keys(), view.unreadable


def _is_line(tail: bytes) -> bool:
    return tail.endswith(b"\n") and all(byte >= 32 or byte in b"\t\n\r\x1b" for byte in tail)
