"""How a master that YARN starts again keeps those before it from writing."""

import asyncio
import posixpath
import time
from typing import Callable, Optional, TypeVar

from ..files import FileSystem
from ..protocol import Plan, RunState, formats
from ..system.waiting import in_thread

T = TypeVar("T")
_RETRY_SECONDS = 1


def folder_of(plan: Plan, number: int) -> str:
    """Where that master writes the state, before it renames it into place."""
    return posixpath.join(plan.run_folder, formats.MASTERS_FOLDER, str(number))


async def fence_and_read(plan: Plan, store: FileSystem, number: int) -> Optional[RunState]:
    """Returns the last state that any earlier master will ever have written."""

    def work() -> Optional[RunState]:
        for earlier in range(1, number):
            store.fence(folder_of(plan, earlier))
        return store.load(posixpath.join(plan.run_folder, formats.STATE_FILE), RunState)

    return await despite_outages(plan, work)


async def despite_outages(plan: Plan, work: Callable[[], T]) -> T:
    deadline = time.monotonic() + plan.start_timeout
    while True:
        try:
            return await in_thread(work)
        except OSError as error:
            if isinstance(error, PermissionError) or time.monotonic() > deadline:
                raise
        await asyncio.sleep(_RETRY_SECONDS)
