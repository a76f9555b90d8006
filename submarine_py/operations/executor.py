"""The executor that users hold, its calls, and the connection that carries them to the master."""

import asyncio
import atexit
import base64
import contextlib
import logging
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from .. import settings
from ..common.files import FormatError
from ..common.protocol import Reason, channel
from ..common.protocol.calls import CallFiles, Mailbox
from ..common.system.waiting import first_of, wait_for_event
from ..errors import InvalidInput, SubmarineError
from ..job import PLAIN_FRAMEWORK, Job, JobStatus, Resources, Role
from ..job.functions import pickle_call, runner_command
from ..runtimes import Runtime
from .agents import Agents
from .calls import Calls
from .error_translation import Outage
from .lookup import find_ours
from .probe import probe
from .run import Run
from .stop import stop
from .submitting.draft import Draft
from .submitting.sequence import submit
from .wait import Watch

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
_connections: weakref.WeakSet["Connection"] = weakref.WeakSet()
# A firewall may drop the connection attempt silently.
_CONNECT_SECONDS = 4
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.03, 0.5
_STATUS_SECONDS = 3
_LONGEST_SILENCE_SECONDS = 30
_OUTAGE_PAUSE_SECONDS = 1


class Connection:
    """The thread that talks to the master: over the channel while that works, and then through the store.

    It uses no thread pool, since those refuse work once Python has begun to exit.
    """

    def __init__(self, run: Run, idle_timeout: float) -> None:
        self._run = run
        self._watch = Watch(run)
        self._outage = Outage(run.runtime.settings.get(settings.OUTAGE_LIMIT))
        self._files = CallFiles(run.runtime.store.files, run.path(""), run.runtime.store.root)
        self._files.create()
        self.calls = Calls(self._files, Outage(self._outage.limit_seconds))
        self.final_status: JobStatus | None = None
        """This is set once the job has ended."""
        self._heartbeat_seconds = min(idle_timeout / 4, _LONGEST_SILENCE_SECONDS)
        self._is_aborted = False
        self._loop, self._wakeup = asyncio.new_event_loop(), asyncio.Event()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._work, name=f"submarine-{run.record.name}", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has ended.
            self._loop.call_soon_threadsafe(self._wakeup.set)

    def close(self, cancel: bool = False, abort: bool = False) -> None:
        """Takes no more calls. `cancel` cancels the queued ones, and `abort` also stops those that are running."""
        self._is_aborted |= abort
        self.calls.close(cancel or abort)
        self.wake()

    def await_end(self) -> None:
        # A future's callback runs in the connection's thread, which must not wait for itself.
        if threading.current_thread() is self._thread:
            return
        try:
            self._ended.wait()
        except KeyboardInterrupt:
            self.close(abort=True)
            self._ended.wait()
            raise

    def _work(self) -> None:
        name, why = self._run.record.name, "its client has failed."
        try:
            self._loop.run_until_complete(self._talk())
        except SubmarineError as error:
            why = str(error)
        finally:
            if not self.final_status:
                with contextlib.suppress(SubmarineError, OSError, FormatError):
                    self.final_status = stop(self._run, None, "" if self.calls.is_closed else f"Stopped, as {why}")
            status = self.final_status
            self.calls.fail_all(f"The executor {name} has ended: {status.message if status else why}")
            self._loop.close()
            self._ended.set()

    async def _talk(self) -> None:
        """Exchanges calls and results until the job has ended or is to be stopped."""
        if not await self._await_master():
            return
        if self._run.runtime.settings.get(settings.EXECUTOR_ROUTE) == "auto":
            try:
                link = await asyncio.wait_for(Agents(self._run).connect_to_coordinator(), _CONNECT_SECONDS)
            except (SubmarineError, OSError):
                log.info("This machine cannot reach the executor's master, so calls go through the store.")
            else:
                with contextlib.closing(link), contextlib.suppress(channel.LinkLost):
                    await self._talk_over_channel(link)
        await self._talk_through_store()

    async def _await_master(self) -> bool:
        began, limit = time.monotonic(), self._run.record.start_timeout
        while not (self._is_aborted or self.calls.is_finished):
            with self._outage.tolerated():
                status = self._poll_status()
                if self.final_status or self._run.state():
                    return not self.final_status
                if time.monotonic() - began > limit:
                    raise SubmarineError(f"it did not start within {limit:g} s. {status.message}")
            await asyncio.sleep(min(0.1 + (time.monotonic() - began) / 30, _STATUS_SECONDS))
        return False

    async def _talk_over_channel(self, link: channel.Link) -> None:
        async def receive() -> None:
            while True:
                self.calls.take(await link.receive())
                self._wakeup.set()

        async def send() -> None:
            next_heartbeat = 0.0
            while not self._is_aborted:
                self._wakeup.clear()
                message = self.calls.next_message(1)
                if message["calls"] or message["is_last"] or time.monotonic() >= next_heartbeat:
                    link.send("calls", **message)
                    next_heartbeat = time.monotonic() + self._heartbeat_seconds
                if message["is_last"]:
                    await link.drain()
                    return
                if not message["calls"]:
                    pause = next_heartbeat - time.monotonic()
                    await wait_for_event(
                        self._wakeup, min(pause, _OUTAGE_PAUSE_SECONDS) if self.calls.is_held_up else pause
                    )

        link.expect_heartbeats(self._run.record.heartbeat_timeout)
        directions = [asyncio.ensure_future(receive()), asyncio.ensure_future(send())]
        await first_of(*directions)
        for direction in directions:
            direction.cancel()
        for returned in await asyncio.gather(*directions, return_exceptions=True):
            if isinstance(returned, Exception):
                raise returned

    async def _talk_through_store(self) -> None:
        mailbox, calls, pause = Mailbox(self._files, "client", "master"), self.calls, _SHORTEST_PAUSE_SECONDS
        last_sent, last_poll, has_closed = -math.inf, time.monotonic(), False
        while not (self._is_aborted or self.final_status):
            self._wakeup.clear()
            pause = min(pause * 1.1, _LONGEST_PAUSE_SECONDS)
            with self._outage.tolerated():
                if has_closed or time.monotonic() - last_poll > _STATUS_SECONDS:
                    last_poll = time.monotonic()
                    self._poll_status()
                while reply := mailbox.receive():
                    calls.take(reply)
                    pause = _SHORTEST_PAUSE_SECONDS
                # A second call waits at the master, so that no worker waits for the store.
                message = calls.next_message(2, resend=last_sent < 0)
                is_due = time.monotonic() - last_sent > self._heartbeat_seconds
                if message["calls"] or is_due or message["is_last"] != has_closed:
                    mailbox.unsent.append(message)
                    last_sent, has_closed, pause = time.monotonic(), message["is_last"], _SHORTEST_PAUSE_SECONDS
                with contextlib.suppress(FileNotFoundError):  # The master removes the folder as it ends.
                    mailbox.flush()
            is_waiting = calls.awaits_results or calls.is_held_up or not calls.workers or has_closed or mailbox.unsent
            await wait_for_event(self._wakeup, pause if is_waiting else min(self._heartbeat_seconds, _STATUS_SECONDS))

    def _poll_status(self) -> JobStatus:
        status, has_ended = self._watch.poll()
        self.final_status = status if has_ended else None
        return status


class PoolExecutor(Executor):
    def __init__(self, job: JobStatus, connection: Connection) -> None:
        self.job = job
        """The job's status at the submit. Pass it to the methods of `Client`."""
        self._connection = connection
        _connections.add(connection)
        # An executor that is garbage collected finishes its calls, and frees its containers.
        weakref.finalize(self, connection.close)

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future, calls = Future[T](), self._connection.calls
        calls.refuse_if_closed()
        try:
            calls.add(future, pickle_call(function, args, kwargs))
        except InvalidInput as error:
            future.set_exception(error)
        self._connection.wake()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Ends the pool. With `wait`, it returns once the containers are free, and raises if outputs were lost."""
        self._connection.close(cancel_futures)
        if wait:
            self._connection.await_end()
            status = self._connection.final_status
            if status and status.reason == Reason.OUTPUTS_NOT_SAVED:
                raise SubmarineError(status.message)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._connection.close(abort=isinstance(error, KeyboardInterrupt))
        self.shutdown()


def start(
    runtime: Runtime,
    workers: int,
    resources: Resources,
    idle_timeout: float,
    fields: dict[str, Any],
    initializer: Callable[..., object] | None,
    initargs: Sequence[Any],
) -> PoolExecutor:
    worker = Role(
        name="worker", replicas=workers, resources=resources, command=runner_command("serve", bool(initializer))
    )
    if initializer:
        fields = fields | {"pickled_call": base64.b64encode(b"".join(pickle_call(initializer, initargs, {}))).decode()}
    defaults: dict[str, Any] = {"name": f"executor-{os.urandom(3).hex()}", "framework": PLAIN_FRAMEWORK}
    job = Job(roles=[worker], executor_idle_timeout=idle_timeout, **defaults | fields)
    status = submit(Draft(runtime, job, probe=probe), None)
    return PoolExecutor(status, Connection(find_ours(runtime, status), idle_timeout))


def _finish_all() -> None:
    for connection in list(_connections):
        connection.close()
        connection.await_end()


atexit.register(_finish_all)
# A forked child inherits the connections, but not their threads.
os.register_at_fork(after_in_child=_connections.clear)
