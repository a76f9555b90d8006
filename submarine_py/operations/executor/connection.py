"""The thread that talks to an executor's master: over the channel while that works, and then through the store."""

import asyncio
import contextlib
import logging
import math
import threading
import time

from ... import settings
from ...common.files import FormatError
from ...common.protocol import channel
from ...common.protocol.calls import CallFiles, Mailbox
from ...common.system.waiting import first_of, wait_for_event
from ...errors import SubmarineError
from ...job import JobStatus
from ..agents import Agents
from ..error_translation import Outage
from ..run import Run
from ..stop import stop
from ..wait import Watch
from .calls import Calls

log = logging.getLogger(__name__)
# A firewall may drop the attempt and say nothing.
_CONNECT_SECONDS = 4
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.03, 0.5
_STATUS_SECONDS = 3
_LONGEST_SILENCE_SECONDS = 30


class Connection:
    """It uses no thread pool, since those refuse work once the interpreter has begun to exit."""

    def __init__(self, run: Run, idle_timeout: float) -> None:
        self._run = run
        self._watch = Watch(run)
        self._outage = Outage(run.runtime.settings.get(settings.OUTAGE_LIMIT), logging.WARNING)
        self._files = CallFiles(run.runtime.store.files, run.path(""), run.runtime.store.root)
        self._files.create()
        self.calls = Calls(self._files)
        self.last_status: JobStatus | None = None
        """Once the job has ended."""
        self._heartbeat_seconds = min(idle_timeout / 4, _LONGEST_SILENCE_SECONDS)
        self._is_aborted = False
        self._loop, self._has_news = asyncio.new_event_loop(), asyncio.Event()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._work, name=f"submarine-{run.record.name}", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has ended.
            self._loop.call_soon_threadsafe(self._has_news.set)

    def close(self, cancel: bool = False, abort: bool = False) -> None:
        """With `abort`, the calls that are running are stopped too."""
        self._is_aborted |= abort
        self.calls.close(cancel or abort)
        self.wake()

    def await_end(self) -> None:
        # A future's callback runs in that very thread.
        if threading.current_thread() is not self._thread:
            self._ended.wait()

    def _work(self) -> None:
        name, fault = self._run.record.name, "its client has failed."
        try:
            self._loop.run_until_complete(self._talk())
        except SubmarineError as error:
            fault = str(error)
        finally:
            if not self.last_status:
                with contextlib.suppress(SubmarineError, OSError, FormatError):
                    self.last_status = stop(self._run, None, "" if self.calls.is_closed else f"Stopped, as {fault}")
            status = self.last_status
            self.calls.fail_all(f"The executor {name} has ended: {status.message if status else fault}")
            self._loop.close()
            self._ended.set()

    async def _talk(self) -> None:
        """Returns when the job has ended, or is to be stopped."""
        if not await self._await_master():
            return
        if self._run.runtime.settings.get(settings.EXECUTOR_ROUTE) == "auto":
            try:
                link = await asyncio.wait_for(Agents(self._run).connect_to_coordinator(), _CONNECT_SECONDS)
            except (SubmarineError, OSError):
                log.info("This machine cannot reach the executor's master, so calls go through the store.")
            else:
                with contextlib.closing(link), contextlib.suppress(channel.LinkLost):
                    await self._talk_over(link)
        await self._talk_through_store()

    async def _await_master(self) -> bool:
        began, limit = time.monotonic(), self._run.record.start_timeout
        while not (self._is_aborted or self.calls.is_finished):
            with self._outage.tolerated():
                status = self._look_at_job()
                if self.last_status or self._run.state():
                    return not self.last_status
                if time.monotonic() - began > limit:
                    raise SubmarineError(f"it did not start within {limit:g} s. {status.message}")
            await asyncio.sleep(min(0.1 + (time.monotonic() - began) / 30, _STATUS_SECONDS))
        return False

    async def _talk_over(self, link: channel.Link) -> None:
        async def receive() -> None:
            while True:
                self.calls.take(await link.receive())
                self._has_news.set()

        async def send() -> None:
            next_heartbeat = 0.0
            while not self._is_aborted:
                self._has_news.clear()
                message = self.calls.next_message(1)
                if message["calls"] or message["is_last"] or time.monotonic() >= next_heartbeat:
                    link.send("calls", **message)
                    next_heartbeat = time.monotonic() + self._heartbeat_seconds
                if message["is_last"]:
                    await link.drain()
                    return
                if not message["calls"]:
                    await wait_for_event(self._has_news, next_heartbeat - time.monotonic())

        link.expect_heartbeats(self._run.record.heartbeat_timeout)
        halves = [asyncio.ensure_future(receive()), asyncio.ensure_future(send())]
        await first_of(*halves)
        for half in halves:
            half.cancel()
        for outcome in await asyncio.gather(*halves, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    async def _talk_through_store(self) -> None:
        mailbox, calls, pause = Mailbox(self._files, "client", "master"), self.calls, _SHORTEST_PAUSE_SECONDS
        last_sent, last_look, has_closed = -math.inf, time.monotonic(), False
        while not (self._is_aborted or self.last_status):
            self._has_news.clear()
            pause = min(pause * 1.1, _LONGEST_PAUSE_SECONDS)
            with self._outage.tolerated():
                if has_closed or time.monotonic() - last_look > _STATUS_SECONDS:
                    last_look = time.monotonic()
                    self._look_at_job()
                while reply := mailbox.receive():
                    calls.take(reply)
                    pause = _SHORTEST_PAUSE_SECONDS
                # A second call waits at the master, so that no worker waits for the store.
                message = calls.next_message(2, again=last_sent < 0)
                is_due = time.monotonic() - last_sent > self._heartbeat_seconds
                if message["calls"] or is_due or message["is_last"] != has_closed:
                    mailbox.unsent.append(message)
                    last_sent, has_closed, pause = time.monotonic(), message["is_last"], _SHORTEST_PAUSE_SECONDS
                with contextlib.suppress(FileNotFoundError):  # The master removes the folder as it ends.
                    mailbox.flush()
            is_waiting = calls.awaits_results or not calls.workers or has_closed or mailbox.unsent
            await wait_for_event(self._has_news, pause if is_waiting else min(self._heartbeat_seconds, _STATUS_SECONDS))

    def _look_at_job(self) -> JobStatus:
        status, is_over = self._watch.poll()
        self.last_status = status if is_over else None
        return status
