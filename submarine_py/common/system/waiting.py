"""Waiting on the event loop, in ways that Python 3.6 has too."""

import asyncio
import time
from typing import Any, Awaitable, Callable, Optional, TypeVar

T = TypeVar("T")


def in_thread(work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
    """Runs blocking work, such as that on files and HDFS, in a thread, so that it does not hold up the heartbeats."""
    return asyncio.get_event_loop().run_in_executor(None, work, *arguments)


async def wait_for_event(event: asyncio.Event, seconds: Optional[float]) -> bool:
    """Returns whether the event was set in time."""
    try:
        return await asyncio.wait_for(event.wait(), seconds)
    except asyncio.TimeoutError:
        return event.is_set()


async def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Polls, often at first. Returns whether the condition came to hold in time."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while not condition():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return True


async def first_of(*awaitables: Awaitable[Any]) -> None:
    """Waits until one is done. Futures go on running, but coroutines are cancelled."""
    futures = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for index, future in enumerate(futures):
            if future is not awaitables[index]:
                future.cancel()
