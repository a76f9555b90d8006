"""A task's side of one attempt's snapshots: it answers looks, uploads its views, and reports its last look."""

import asyncio
import itertools
import logging
import math
import os
import posixpath
import threading
import time
import zlib
from functools import partial
from typing import AbstractSet, Callable, Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from ...common.checkpoints.scan import LocalFile, cause_of, parents
from ...common.files import ORDINARY_FOLDER, Content, FileSystem, Json, content_of
from ...common.files.transfer import Cancelled, despite_outages
from ...common.protocol import Plan, name_list, snapshots
from ...common.protocol.snapshots import LastLook, Look, Looked, Part, SentFile, ViewId
from ...common.system.text import to_bytes
from ...common.system.waiting import in_thread
from .committer import unfinished_folder
from .disk import Changed, Disk, Restored, Unreadable
from .watching import Held, View, Watcher

log = logging.getLogger(__name__)
CONTAINER_GONE = "its container was ended first"
_SECONDS_FOR_A_FILE = 2e-5
_PIECE_CHARACTERS = 1024 * 1024
# An executor's worker goes on running while its last look is uploaded.
_TRIES_AFTER_A_CHANGE = 3


class Ending(NamedTuple):
    """How a command ended. Times are by the wall clock."""

    time: float
    has_succeeded: bool
    # When it was told to stop, if it was.
    stopped_at: Optional[float] = None
    # Whether its program was ended by force, and so could not finish a save.
    was_killed: bool = False
    # Whether a save was under way when a signal ended some of its programs, while others went on.
    was_saving: bool = False
    # An executor's Python stays between its calls.
    is_still_running: bool = False
    exit_code: Optional[int] = None


class Sender:
    """Uploads the views of one attempt, and each version of a file only once."""

    def __init__(self, disk: Disk, files: FileSystem, uploads: str, has_peers: bool) -> None:
        """`uploads` is the folder for them. With `has_peers`, a checksum tells whether two tasks wrote the same."""
        self._disk = disk
        self._files = files
        self._uploads = uploads
        self._has_peers = has_peers
        self._names = map((os.urandom(6).hex() + "-{}").format, itertools.count())
        self.sent: Dict[Tuple[str, LocalFile], SentFile] = {}
        self._logs: Dict[str, SentFile] = {}
        # The uploads that are in no part, so that the coordinator knows nothing of them.
        self._unreported: Set[str] = set()

    def send(self, view: View, on_sent: Callable[[str], None] = lambda source: None) -> Part:
        """Uploads a view, oldest file first, so that times keep their order. Raises `Changed` or `OSError`."""
        files, unreadable = {}, dict(view.unreadable)
        for path, held in sorted(view.files.items(), key=lambda item: (item[1].file.modified, item[0])):
            try:
                if (path, held.file) not in self.sent:
                    self.sent[path, held.file] = self.upload(held)
                    on_sent(held.source)
                files[path] = self.sent[path, held.file]._replace(stands_alone=held.is_log)
            except Unreadable as error:
                unreadable[path] = cause_of(error.args[0])
            except Changed:
                if not held.is_log:
                    raise
                files.update({path: self._logs[path]} if path in self._logs else {})
        self._logs = {path: file for path, file in files.items() if file.stands_alone}
        self._unreported.difference_update(file.upload for file in files.values())
        superseded = {path: version for path, version in view.superseded.items() if version}
        return Part(view.id, files, superseded, view.removed_folders, unreadable)

    def has_sent(self, view: View) -> bool:
        return all(held.is_log or (path, held.file) in self.sent for path, held in view.files.items())

    def forget_all_but(self, view: View) -> None:
        """Drops the uploads of spoilt views, which would pile up. Call it before a later view is sent."""
        self.sent = {key: file for key, file in self.sent.items() if _is_in(view, *key)}
        for name in self._unreported - {file.upload for file in self.sent.values()}:
            self._files.delete(posixpath.join(self._uploads, name))
            self._unreported.discard(name)

    def upload(self, held: Held) -> SentFile:
        name = next(self._names)
        path, checksums = posixpath.join(self._uploads, name), [0]
        self._unreported.add(name)
        self._files.write(path, self.content(held, checksums), mode_of(held.file))
        entry = self._files.stat(path)
        if not entry:
            raise FileNotFoundError(f"{path} was removed")
        checksum = f"{entry.size}:{checksums[0]:x}" if self._has_peers else ""
        return SentFile(name, entry.version, held.file.modified, checksum, held.since, held.is_log)

    def publish(self, held: Held, path: str) -> None:
        """Stores one file with no commit. It is written above the uploads, which a new master removes."""
        self._files.make_folder(posixpath.dirname(path), ORDINARY_FOLDER)
        self._files.publish(path, self.content(held, [0]), True, mode_of(held.file), posixpath.dirname(self._uploads))

    def content(self, held: Held, checksums: List[int]) -> Content:
        """Yields the file's bytes, and then adds their checksum to the list."""
        link = held.file.link and content_of(to_bytes(held.file.link))

        def chunks() -> Iterator[bytes]:
            checksums[0] = 0
            for chunk in link.chunks() if link else self._disk.chunks(held.source, held.file, held.is_log):
                if self._has_peers:
                    checksums[0] = zlib.crc32(chunk, checksums[0])
                yield chunk

        return Content(chunks, link.size if link else held.file.size)


def mode_of(file: LocalFile) -> int:
    return 0o777 if file.executable else 0o666


def _is_in(view: View, path: str, file: LocalFile) -> bool:
    return path in view.files and view.files[path].file == file


def send_last_look(
    watcher: Watcher, sender: Sender, view: View, ending: Ending, restored_folders: AbstractSet[str] = frozenset()
) -> LastLook:
    """Uploads the watcher's last `view`, and says whether a save was cut off."""
    part = sender.send(view)
    has_succeeded = ending.has_succeeded and not watcher.scan.is_container_gone
    if has_succeeded:
        folders, filled = watcher.scan.folders, {above for path in watcher.scan.files for above in parents(path)}
        part = part._replace(
            empty_folders=sorted(folders - filled - restored_folders),
            removed_empty_folders=sorted(restored_folders - folders),
        )
    earlier = []
    for other in {each.id: each for each in watcher.views.values() if each.id != view.id}.values():
        # After a success, an earlier view is of use only if another task fails, so it is not worth an upload.
        if not ending.has_succeeded or sender.has_sent(other):
            try:
                earlier.append(sender.send(other))
            except Changed:
                continue
    is_recent = watcher.still_seconds(ending.time) < watcher.quiet
    # A program that fails in a save closes its files, and leaves less than it had.
    is_broken_off = not ending.has_succeeded and (
        ending.was_killed or watcher.has_shrunk() or watcher.has_deleted_all()
    )
    return LastLook(
        part,
        earlier,
        has_succeeded=has_succeeded,
        has_failed=not ending.has_succeeded and ending.stopped_at is None,
        was_cut_off=ending.was_saving or (is_broken_off and is_recent),
        still_seconds=watcher.still_seconds(min(ending.time, ending.stopped_at or ending.time)),
        has_saved_at_stop=ending.exit_code == 0
        and (ending.stopped_at or math.inf) <= watcher.first_unconfirmed_change(),
        is_container_gone=watcher.scan.is_container_gone,
    )


def set_aside(sender: Sender, view: View, files: FileSystem, root: str, task: str) -> Dict[str, List[str]]:
    """With no coordinator left, stores every file that is in no snapshot beside it. Returns their stored versions."""
    folder, versions = unfinished_folder(task), {}
    for path, held in view.files.items():
        sent = sender.sent.get((path, held.file))
        there = sent and files.stat(posixpath.join(root, files.escape(path)))
        if sent and there and there.version == sent.version:
            continue
        aside = files.escape(f"{folder}/{path}")
        try:
            sender.publish(held, posixpath.join(root, aside))
        except (Changed, Unreadable) as error:
            log.warning("cannot set %s aside: %r", path, error)
            continue
        stored = files.stat(posixpath.join(root, aside))
        versions[aside] = [stored.version] if stored else []
    return versions


class Saver:
    def __init__(
        self,
        plan: Plan,
        disk: Disk,
        sender: Sender,
        restored: Dict[str, Restored],
        send: Callable[[Json], None],
        task: str,
    ) -> None:
        """`send` takes a message for the coordinator."""
        self._plan = plan
        self._disk = disk
        self._sender = sender
        self._send = send
        self._task = task
        self.watcher = Watcher(disk, restored, plan.copy_interval, time.time())
        self.lock = threading.Lock()
        self.on_look: Callable[[Look], None] = lambda look: None
        self._work: Dict[str, asyncio.Future[None]] = {}
        self._views: Dict[ViewId, View] = {}
        self._sending: List[View] = []
        self._is_ending = threading.Event()
        self.stored: asyncio.Future[Optional[str]] = asyncio.get_event_loop().create_future()

    def take(self, message: Json) -> None:
        kind = message["type"]
        if kind == "stored" and not self.stored.done():
            self.stored.set_result(message["fault"])
        elif kind == "look" and not self._is_ending.is_set():
            self._work[kind] = asyncio.ensure_future(self._look(Look(*message["look"])))
        elif kind == "send" and not self._is_ending.is_set():
            self._sending = [self._views[ViewId(*message["view"])]]
            self._work[kind] = asyncio.ensure_future(self._upload(self._sending[0]))

    @property
    def is_uploading(self) -> bool:
        return bool(self._sending)

    def stop_looking(self) -> None:
        self._is_ending.set()

    def is_saving(self, reported_at: Optional[float] = None) -> bool:
        """A save that came wholly before a trial's report of its score is finished."""
        with self.lock:
            self.watcher.observe(time.time())
            if reported_at:
                self.watcher.finish_save(reported_at, time.time())
            return self.watcher.still_seconds(time.time()) < self.watcher.quiet

    def has_changes(self) -> bool:
        restored = self.watcher.restored
        files = self._disk.scan(restored).files
        return bool(self._sender.sent) or files != {path: each.file for path, each in restored.items()}

    async def report_last_look(
        self, ending: Ending, results: Dict[str, Held], folders: AbstractSet[str]
    ) -> Optional[str]:
        """Returns what could not be read. Raises `OSError` if the upload fails. `folders` are the restored ones."""
        await self._await_work()
        step = partial(self._last_look, ending, results, folders)
        last: LastLook = await in_thread(despite_outages, step, self._plan.last_copy_timeout)
        self._send_report("last look", snapshots.encode(last))
        unreadable = last.part.unreadable
        if last.is_container_gone and ending.has_succeeded:
            return CONTAINER_GONE
        return f"{name_list(unreadable)}: {min(unreadable.values())}" if unreadable else None

    def versions(self) -> Dict[str, Restored]:
        """Which stored version each local file is, if its upload was committed."""
        files, known = self.watcher.scan.files, dict(self.watcher.restored)
        for (path, file), sent in self._sender.sent.items():
            if files.get(path) == file:
                known[path] = Restored(file, sent.version)
        return known

    async def set_aside(
        self, ending: Ending, results: Dict[str, Held], files: FileSystem, root: str
    ) -> Dict[str, List[str]]:
        """With no coordinator left, stores every changed file beside the snapshot. Returns their stored versions."""
        await self._await_work()
        view = await in_thread(self._last_view, ending, results)
        return await in_thread(set_aside, self._sender, view, files, root, self._task)

    def release(self) -> None:
        self.watcher.release_all_but([])

    async def _look(self, look: Look) -> None:
        def work() -> Looked:
            with self.lock:
                began = time.monotonic()
                answer = self.watcher.look(look, time.time(), self._sending)
                self._views = {view.id: view for view in self.watcher.views.values()}
            self.on_look(look)
            # Copying a large file is no reason to look less often.
            longest = _SECONDS_FOR_A_FILE * len(self.watcher.scan.files)
            return answer._replace(scan_seconds=min(time.monotonic() - began, longest))

        try:
            answer = await in_thread(work)
        except Exception:
            log.exception("cannot look at the outputs")
            answer = Looked(0, 0, None)
        if not self._is_ending.is_set():
            self._send({"type": "looked", "answer": answer})

    async def _upload(self, view: View) -> None:
        def work() -> str:
            self._sender.forget_all_but(view)
            return snapshots.encode(self._sender.send(view, self.watcher.release))

        text, fault = "", None
        try:
            text = await in_thread(despite_outages, work, self._plan.last_copy_timeout, self._is_ending)
        except (Changed, Cancelled) as error:
            log.info("this snapshot is given up: %r", error)
        except OSError as error:
            log.warning("cannot upload: %s", error)
            fault = cause_of(error)
        self._sending = []
        self._send_report("sent", text, fault=fault)

    async def _await_work(self) -> None:
        self.stop_looking()
        for work in list(self._work.values()):
            await work

    def _last_view(self, ending: Ending, results: Dict[str, Held]) -> View:
        with self.lock:
            self.watcher.observe(time.time(), is_last=not ending.is_still_running)
            # A server that is stopped because the job is done cannot spoil the job's last snapshot.
            aside = unfinished_folder(self._task) if ending.has_succeeded and ending.was_killed else ""
            return self.watcher.last_view(results, aside)

    def _last_look(self, ending: Ending, results: Dict[str, Held], folders: AbstractSet[str]) -> LastLook:
        for _ in range(_TRIES_AFTER_A_CHANGE):
            try:
                return send_last_look(self.watcher, self._sender, self._last_view(ending, results), ending, folders)
            except Changed as error:
                changed = str(error)
        raise OSError(f"{changed} keeps changing")

    def _send_report(self, kind: str, text: str, **fields: object) -> None:
        """Sends a report in pieces, since a message has a size limit and a part has none."""
        *pieces, last = [
            text[start : start + _PIECE_CHARACTERS] for start in range(0, len(text) or 1, _PIECE_CHARACTERS)
        ]
        for piece in pieces:
            self._send({"type": "report piece", "text": piece})
        self._send(dict(fields, type=kind, text=last))
