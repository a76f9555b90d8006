"""The executor that users hold, its calls, and the connection that carries them to the master."""

import asyncio
import atexit
import contextlib
import logging
import math
import os
import pickle
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from types import TracebackType
from typing import Any, NamedTuple, ParamSpec, TypeVar

from .. import settings
from ..common import runner
from ..common.files import FormatError, Json
from ..common.protocol import Reason, channel
from ..common.protocol.calls import CallFiles, Mailbox
from ..common.system.waiting import first_of, wait_for_event
from ..errors import ExecutorBroken, InvalidInput, SubmarineError
from ..job import PLAIN_FRAMEWORK, Job, JobStatus, Resources, Role
from ..job.functions import pickle_call, runner_command
from ..runtimes import Runtime
from .agents import Agents
from .error_translation import Outage
from .lookup import find_ours
from .probe import probe
from .result import load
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
# This keeps a message well below the size of a frame.
_MOST_CALLS_PER_MESSAGE = 100


class RemoteTraceback(Exception):
    """The traceback of a function's exception, as text. It is set as that exception's `__cause__`."""


class _SentCall(NamedTuple):
    future: Future[Any]
    text: str


class Calls:
    """The calls and their futures. A call stays here, and can be cancelled, until a worker is free for it.

    Any thread may add and close, and only the connection's thread does the rest.
    """

    def __init__(self, files: CallFiles) -> None:
        self._files = files
        self._lock = threading.RLock()
        self._queue: deque[tuple[Future[Any], bytes]] = deque()
        self._sent: dict[int, _SentCall] = {}
        self._last_number = 0
        self._broken_by = ""
        self.is_closed = False
        self.workers = 0

    @property
    def awaits_results(self) -> bool:
        return bool(self._sent)

    @property
    def is_finished(self) -> bool:
        return self.is_closed and not self._sent and all(future.cancelled() for future, _ in list(self._queue))

    def refuse_if_closed(self) -> None:
        if self.is_closed:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if self._broken_by:
            raise ExecutorBroken(self._broken_by)

    def add(self, future: Future[Any], call: bytes) -> None:
        with self._lock:
            self.refuse_if_closed()
            self._queue.append((future, call))

    def close(self, cancel: bool) -> None:
        with self._lock:
            self.is_closed = True
        for future, _ in list(self._queue) if cancel else ():
            future.cancel()

    def fail_all(self, why: str) -> None:
        with self._lock:
            self._broken_by = why
        futures = [sent.future for sent in self._sent.values()]
        futures += [future for future, _ in self._queue if future.set_running_or_notify_cancel()]
        self._sent, self._queue = {}, deque()
        for future in futures:
            future.set_exception(ExecutorBroken(why))

    def next_message(self, calls_per_worker: int, resend: bool = False) -> Json:
        """The next message for the master. With `resend`, it repeats all the calls that have no result yet."""
        known, most = 0 if resend else self._last_number, len(self._sent) + _MOST_CALLS_PER_MESSAGE
        while self._queue:
            future, call = self._queue[0]
            if not future.cancelled() and len(self._sent) >= min(self.workers * calls_per_worker, most):
                break
            self._queue.popleft()
            if future.set_running_or_notify_cancel():
                self._send(future, call)
        calls = [(number, sent.text) for number, sent in self._sent.items() if number > known]
        return {"calls": calls, "awaited": list(self._sent), "is_last": self.is_finished}

    def take(self, message: Json) -> None:
        self.workers = message["workers"]
        for result in message["results"]:
            if sent := self._sent.get(result["number"]):
                try:
                    self._complete(sent.future, result)
                except SubmarineError as error:
                    sent.future.set_exception(error)
                del self._sent[result["number"]]
                for text in filter(None, (sent.text, result["returned"])):
                    self._files.discard(text)

    def _send(self, future: Future[Any], call: bytes) -> None:
        try:
            text = self._files.pack(call, f"call-{self._last_number + 1}")
        except (OSError, SubmarineError) as error:
            future.set_exception(SubmarineError(f"The call could not be stored: {error}"))
        else:
            self._last_number += 1
            self._sent[self._last_number] = _SentCall(future, text)

    def _complete(self, future: Future[Any], result: Json) -> None:
        if result["fault"]:
            raise SubmarineError(f"The call {result['fault']}")
        try:
            kind, text, data = load(self._files.unpack(result["returned"]))
        except OSError as error:
            raise SubmarineError(f"The call's result could not be read from the store: {error}") from error
        if kind == runner.VALUE:
            future.set_result(load(data))
        else:
            future.set_exception(SubmarineError(text) if kind == runner.FAULT else _exception_of(kind, text, data))


def _exception_of(kind: int, traceback: str, data: bytes) -> BaseException:
    error: BaseException = SubmarineError(f"The function raised an exception that cannot be loaded here:\n{traceback}")
    with contextlib.suppress(Exception):
        if kind == runner.EXCEPTION:
            error = pickle.loads(data)
        else:
            error_class, arguments, attributes = pickle.loads(data)
            error = error_class.__new__(error_class)
            error.args = arguments
            vars(error).update(attributes)
        error.__cause__ = RemoteTraceback(f"\n{traceback}")
    return error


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
        self.calls = Calls(self._files)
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
                    await wait_for_event(self._wakeup, next_heartbeat - time.monotonic())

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
            is_waiting = calls.awaits_results or not calls.workers or has_closed or mailbox.unsent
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
    runtime: Runtime, workers: int, resources: Resources, idle_timeout: float, fields: dict[str, Any]
) -> PoolExecutor:
    worker = Role(name="worker", replicas=workers, resources=resources, command=runner_command("serve"))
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
