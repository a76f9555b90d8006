"""How agents find each other, and say why when they cannot: through the run's folder in the store."""

import asyncio
import logging
import os
import posixpath
import random
import time
from typing import Callable, Optional, TypeVar

from ..files import FileSystem
from ..system.waiting import in_thread
from . import formats
from .formats import CoordinatorAddress, Outcome, Plan, RunState
from .states import Reason

log = logging.getLogger(__name__)
T = TypeVar("T")
_LONGEST_PAUSE_SECONDS = 5
_TRY_SECONDS = _REFUSED_SECONDS = 10


class Rendezvous:
    def __init__(self, plan: Plan, store: FileSystem) -> None:
        self._plan = plan
        self._store = store
        self._deadline = time.monotonic() + plan.start_timeout
        self._refused_since: Optional[float] = None
        # This is set once the store has refused this container for so long that waiting would only hold its GPUs.
        self.refusal: Optional[Outcome] = None

    @property
    def seconds_to_start(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    async def claim_coordination(self, ip: str, port: int) -> bool:
        """Returns whether this process became the run's coordinator. There is only one, even if the master restarts."""
        address = CoordinatorAddress(ip, port, os.urandom(8).hex())
        return await self._retry(lambda: self._claim(address)) == address

    async def find_coordinator(self) -> Optional[CoordinatorAddress]:
        """Waits for the coordinator's address. Returns None at the start deadline, after which none can come."""
        address = await self._retry(self._read_address)
        if not address:
            mine = CoordinatorAddress(writer=os.urandom(8).hex())
            address = await self._try_once(lambda: self._claim(mine))
        return address if address and address.port else None

    async def is_claimed(self) -> bool:
        return bool(await self._try_once(self._read_address))

    async def outcome(self) -> Optional[Outcome]:
        """Returns the final outcome, if the run has one."""
        state = await self._try_once(lambda: self._store.load(self._path(formats.STATE_FILE), RunState))
        return state.outcome if state and state.ended else None

    async def note(self) -> Optional[Outcome]:
        return await self._try_once(lambda: self._store.load(self._path(formats.NOTE_FILE), Outcome))

    async def leave_note(self, reason: str, message: str, task: Optional[str]) -> None:
        """Stores why the run failed, when there is no coordinator to tell. Only the first note is kept."""
        log.error("%s", message)
        note = Outcome(reason, message, time.time(), task)
        await self._try_once(lambda: self._store.save(self._path(formats.NOTE_FILE), note, False, self._plan.write_via))

    def _claim(self, address: CoordinatorAddress) -> Optional[CoordinatorAddress]:
        try:
            self._store.save(self._path(formats.COORDINATOR_FILE), address, replace=False)
        except FileExistsError:
            return self._read_address()
        return address

    def _read_address(self) -> Optional[CoordinatorAddress]:
        return self._store.load(self._path(formats.COORDINATOR_FILE), CoordinatorAddress)

    async def _retry(self, step: Callable[[], Optional[T]]) -> Optional[T]:
        pause = 0.05
        while True:
            result = await self._try_once(step, max(_TRY_SECONDS, self.seconds_to_start))
            if result or self.refusal or not self.seconds_to_start:
                return result
            await asyncio.sleep(min(pause * random.uniform(0.75, 1.25), self.seconds_to_start))
            pause = min(pause * 1.2, _LONGEST_PAUSE_SECONDS)

    async def _try_once(self, step: Callable[[], T], seconds: float = _TRY_SECONDS) -> Optional[T]:
        try:
            return await asyncio.wait_for(in_thread(step), seconds)
        except (OSError, asyncio.TimeoutError) as error:
            log.warning("the store refused or did not answer: %r", error)
            if isinstance(error, PermissionError):
                self._refused_since = self._refused_since or time.monotonic()
                if time.monotonic() - self._refused_since > _REFUSED_SECONDS:
                    message = f"The job cannot use its store: {str(error.strerror).splitlines()[0]}"
                    self.refusal = Outcome(Reason.LAUNCH_FAILED, message, time.time())
            return None

    def _path(self, name: str) -> str:
        return posixpath.join(self._plan.run_folder, name)
