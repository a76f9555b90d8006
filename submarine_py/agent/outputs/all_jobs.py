"""Mirrors the event files of all of a user's jobs, for one TensorBoard, at little cost to the NameNode."""

import logging
import posixpath
from typing import Callable, Dict, NamedTuple, Optional

from ...common.checkpoints.mirror import Mirror, event_mirror
from ...common.files import Entry, FileSystem, FormatError, Json
from ...common.protocol import RunState, StorePath, formats

log = logging.getLogger(__name__)
_MOST_PASSES_SKIPPED = 20


class _Record(NamedTuple):
    """The part of the client's job record that matters here."""

    number: int
    run_id: str
    outputs: Optional[StorePath] = None


class _Watch:
    """When to look at a job next: less often while nothing changes, and never once it has ended."""

    def __init__(self, mirror: Mirror, has_ended: Callable[[], bool]) -> None:
        self._mirror = mirror
        self._has_ended = has_ended
        self._idle_passes = 0
        self._to_skip: float = 0

    def update(self) -> None:
        if self._to_skip >= 1:
            self._to_skip -= 1
            return
        self._to_skip = min(self._idle_passes // 2, _MOST_PASSES_SKIPPED)
        self._idle_passes += 1
        ended = self._has_ended()
        if self._mirror.update():
            self._idle_passes = self._to_skip = 0
        if ended:
            self._to_skip = float("inf")


class AllJobs:
    def __init__(self, store: FileSystem, jobs: str, local: str, open_store: Callable[[Json], FileSystem]) -> None:
        self._store = store
        self._jobs = jobs
        self._local = local
        self._open_store = open_store
        self._seen: Dict[str, Entry] = {}
        self._watches: Dict[str, Optional[_Watch]] = {}

    def update(self) -> None:
        # A new record changes its folder's time, so one listing shows every new job and rerun.
        for folder in sorted(self._store.list(self._jobs), key=lambda entry: -entry.modified):
            try:
                if folder.is_folder and self._seen.get(folder.name) != folder:
                    self._watches[folder.name] = self._watch(folder.name)
                    self._seen[folder.name] = folder
                watch = self._watches.get(folder.name)
                if watch:
                    watch.update()
            except (OSError, FormatError) as error:
                log.warning("cannot fetch the events of %s: %s", folder.name, error)

    def _watch(self, name: str) -> Optional[_Watch]:
        folder = posixpath.join(self._jobs, name)
        numbers = formats.record_numbers(entry.name for entry in self._store.list(folder))
        if not numbers:  # A job of the Java client.
            remote = posixpath.join(folder, formats.DEFAULT_CHECKPOINT_PATH)
            return _Watch(event_mirror(self._store, remote, posixpath.join(self._local, name)), bool)
        record = self._store.load(posixpath.join(folder, formats.record_file(numbers[-1])), _Record)
        if not record or not record.outputs:
            return None
        state_file = posixpath.join(folder, "runs", record.run_id, formats.STATE_FILE)

        def has_ended() -> bool:
            state = self._store.load(state_file, RunState)
            return bool(state and state.ended)

        local = posixpath.join(self._local, name if record.number == 1 else f"{name}.{record.number}")
        files = self._open_store(record.outputs.store)
        return _Watch(event_mirror(files, record.outputs.path, local), has_ended)
