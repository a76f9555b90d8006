"""Writes the coordinator's state in the background, and keeps a master's predecessors from writing it."""

import asyncio
import contextlib
import errno
import logging
import math
import posixpath
from typing import Callable, Dict, List, Optional

from ..common.files import FileSystem
from ..common.files.transfer import despite_outages
from ..common.protocol import Plan, RunState, formats
from ..common.system.waiting import in_thread, wait_for_event

log = logging.getLogger(__name__)
_PAUSE_SECONDS = 1
# Each write holds every task, so with a fixed pause a large job's coordinator would do little else.
_TASKS_FOR_A_SECOND_OF_PAUSE = 1000


def folder_of(plan: Plan, number: int) -> str:
    """The folder where the master with this number writes the state, before it renames it into place."""
    return posixpath.join(plan.run_folder, formats.MASTERS_FOLDER, str(number))


async def fence_and_read(plan: Plan, store: FileSystem, number: int) -> Optional[RunState]:
    """Stops all earlier masters from writing, and returns the last state that they wrote."""

    def work() -> Optional[RunState]:
        try:
            for earlier in range(1, number):
                store.fence(folder_of(plan, earlier))
        except PermissionError:
            raise
        except OSError as error:
            # An earlier master may have made its folder again meanwhile, so this is repeated as an outage is.
            raise ConnectionError(f"cannot fence off an earlier master: {error}") from error
        return store.load(posixpath.join(plan.run_folder, formats.STATE_FILE), RunState)

    return await in_thread(despite_outages, work, plan.start_timeout)


class StateWriter:
    def __init__(self, store: FileSystem, path: str, snapshot: Callable[[], RunState], via: str, fence: str) -> None:
        """Files are written through the folder `fence`, if one is given. A later master takes that folder away."""
        self._via = fence or via
        self._fence = fence
        self.is_fenced = asyncio.Event()
        self._store = store
        self._path = path
        self._snapshot = snapshot
        self._changed = asyncio.Event()
        self._urgent = asyncio.Event()
        self._due = math.inf
        self._timer: Optional[asyncio.Handle] = None
        self._waiting: List[asyncio.Event] = []
        self._refused = False
        self._stored: Optional[RunState] = None
        self._next_store = asyncio.Event()
        # The documents that the state counts on, by path. They are written before it.
        self.unsaved: Dict[str, object] = {}

    def start(self) -> None:
        self._writer = asyncio.ensure_future(self._keep_writing())

    def changed(self, within: float = 0) -> None:
        """Has the state written soon or, for a change that can wait, within so many seconds."""
        loop = asyncio.get_event_loop()
        if not within:
            self._changed.set()
        elif loop.time() + within < self._due:
            self._cancel_timer()
            self._due, self._timer = loop.time() + within, loop.call_later(within, self._changed.set)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._due, self._timer = math.inf, None

    async def flush(self, limit_seconds: float) -> bool:
        """Waits, up to the limit, until the state as it is now has been written. Returns whether it was."""
        written = asyncio.Event()
        self._waiting.append(written)
        self._changed.set()
        self._urgent.set()
        return await wait_for_event(written, limit_seconds) and not self._refused

    async def await_state_after(self, known: Optional[RunState]) -> RunState:
        """Returns the latest state that was stored, once that is another than `known`."""
        while self._stored is None or self._stored is known:
            await self._next_store.wait()
        return self._stored

    async def _has_successor(self) -> bool:
        entry = await in_thread(self._store.stat, self._fence) if self._fence else None
        if entry and not entry.is_folder:
            self.is_fenced.set()
        return self.is_fenced.is_set()

    async def _keep_writing(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            self._urgent.clear()
            self._cancel_timer()
            waiting, self._waiting = self._waiting, []
            state = self._snapshot()
            try:
                for path, document in [*self.unsaved.items(), (self._path, state)]:
                    await in_thread(self._store.save, path, document, True, self._via)
                    if self.unsaved.get(path) is document:
                        del self.unsaved[path]
                self._refused = False
                # After a failover, a rename whose source is gone passes for one that was done.
                if waiting and await self._has_successor():
                    return
                self._next_store.set()
                self._stored, self._next_store = state, asyncio.Event()
            except OSError as error:
                log.warning("cannot write the job's state: %s", error)
                with contextlib.suppress(OSError):
                    if await self._has_successor():
                        return
                # An expired token or a full disk does not pass by itself, so nobody should wait for this.
                self._refused = error.errno in (errno.EACCES, errno.EPERM, errno.ENOSPC, errno.EDQUOT)
                if not self._refused:
                    self._waiting += waiting
                    waiting = []
                if not isinstance(error, PermissionError):
                    self._changed.set()
            for written in waiting:
                written.set()
            # Changes that come close together share a write.
            await wait_for_event(self._urgent, max(_PAUSE_SECONDS, len(state.tasks) / _TASKS_FOR_A_SECOND_OF_PAUSE))
