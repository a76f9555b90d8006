"""A task's side of one attempt's snapshots: it answers looks, uploads its views, and reports its last look."""

import asyncio
import logging
import threading
import time
from functools import partial
from typing import AbstractSet, Callable, Dict, List, Optional

from ...common.checkpoints.scan import cause_of
from ...common.files import FileSystem, Json
from ...common.files.transfer import Cancelled, despite_outages
from ...common.protocol import Plan, name_list, snapshots
from ...common.protocol.snapshots import LastLook, Look, Looked, ViewId
from ...common.system.waiting import in_thread
from .committer import unfinished_folder
from .disk import Changed, Disk, Restored
from .last_look import Ending, send_last_look, set_aside
from .sending import Sender
from .watching import Held, View, Watcher

log = logging.getLogger(__name__)
_SECONDS_FOR_A_FILE = 2e-5
_PIECE_CHARACTERS = 1024 * 1024
# An executor's worker goes on running while its last look is uploaded.
_TRIES_AFTER_A_CHANGE = 3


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

    def stop_looking(self) -> None:
        self._is_ending.set()

    def is_saving(self) -> bool:
        with self.lock:
            self.watcher.observe(time.time())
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
