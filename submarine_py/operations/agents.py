"""Talks to a run's agents over their channel, to run commands, measure usage and send the coordinator requests."""

import asyncio
import contextlib
import logging
import termios
import threading
import time
import tty
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, BinaryIO, TypeVar

from ..common.files import Json
from ..common.protocol import RunState, State, TaskPhase, TaskState, channel, remote
from ..errors import ClusterUnavailable, SubmarineError
from ..job import GpuUsage, JobStatus, TaskUsage
from .lookup import find_task
from .run import Run
from .status.reading import Observation, observe

log = logging.getLogger(__name__)
T = TypeVar("T")
_ANSWER_SECONDS = 15
_PARALLEL_CALLS = 64
_STATE_LAG_SECONDS = 4
_COORDINATOR = "the job's coordinator"


def observe_task(run: Run, choose: Callable[[JobStatus], str]) -> tuple[Observation, str]:
    """Observes the run, and gives the chosen task a few seconds to start, since the stored state lags behind it."""
    deadline = time.monotonic() + _STATE_LAG_SECONDS
    while True:
        seen = observe(run)
        name = choose(seen.status)
        phase = next(task.state for task in seen.status.tasks if task.name == name)
        may_have_started = phase in (TaskPhase.PENDING, TaskPhase.WAITING) and not seen.status.state.ended
        if not may_have_started or time.monotonic() > deadline:
            return seen, name
        time.sleep(0.25)


class Agents:
    def __init__(self, run: Run) -> None:
        self._run = run

    def execute(
        self,
        instance: str | None,
        words: Sequence[str],
        streams: tuple[BinaryIO | None, BinaryIO, BinaryIO],
        terminal: bool,
    ) -> int:
        job = self._run.record.name
        seen, name = observe_task(self._run, lambda now: find_task(now, instance, [task.name for task in now.tasks]))
        task = seen.state.tasks.get(name, TaskState()) if seen.state else TaskState()
        if seen.status.state.ended or task.phase != TaskPhase.RUNNING:
            now = f"{job} is {seen.status.state}" if seen.status.state != State.RUNNING else f"it is {task.phase}"
            raise SubmarineError(f"{job}-{name} is not running: {now}. See its output with: submarine logs {job}")
        keyboard = streams[0].fileno() if terminal and streams[0] else None
        if terminal:
            log.info("Attaching to %s-%s on %s. Leave with `exit`.", job, name, task.node)

        async def session() -> int:
            link = await self.connect(name, task)
            link.expect_heartbeats(self._run.record.heartbeat_timeout)
            try:
                with _raw_mode(keyboard):
                    return await remote.run(link, list(words), *streams, terminal=keyboard)
            except channel.LinkLost as loss:
                message = f"The session in {job}-{name} ended early: {loss}. The task may have ended."
                raise SubmarineError(message) from None
            except remote.Refused as refusal:
                raise SubmarineError(str(refusal)) from None

        return run_in_own_thread(session)

    def usage(self) -> dict[str, TaskUsage]:
        seen = observe(self._run)
        live = seen.state.tasks if seen.state and not seen.status.state.ended else {}
        running = {name: task for name, task in live.items() if task.phase == TaskPhase.RUNNING}
        slots = asyncio.Semaphore(_PARALLEL_CALLS)

        async def ask(name: str) -> Json:
            async with slots:
                return await self._ask(name, running[name], "usage")

        async def ask_all() -> list[Json | BaseException]:
            return await asyncio.gather(*map(ask, running), return_exceptions=True)

        answers = dict(zip(running, run_in_own_thread(ask_all), strict=True))
        errors = [answer for answer in answers.values() if isinstance(answer, BaseException)]
        if errors and len(errors) == len(answers):
            raise errors[0]
        if errors:
            log.warning("%s", errors[0])
        return {name: _usage(answer) for name, answer in answers.items() if isinstance(answer, dict)}

    def tell_coordinator(self, kind: str, **fields: Any) -> None:
        self.ask_coordinator(kind, self._run.state(), **fields)

    def ask_coordinator(self, kind: str, state: RunState | None, **fields: Any) -> Json:
        address = self._coordinator_address(state)
        return run_in_own_thread(lambda: self._ask(_COORDINATOR, address, kind, **fields))

    async def connect_to_coordinator(self) -> channel.Link:
        return await self.connect(_COORDINATOR, self._coordinator_address(self._run.state()))

    def _coordinator_address(self, state: RunState | None) -> TaskState:
        found = self._run.coordinator_address(state)
        return TaskState(ip=found.ip, agent_port=found.port)

    async def _ask(self, name: str, task: TaskState, kind: str, **fields: Any) -> Json:
        link = await self.connect(name, task)
        link.expect_heartbeats(_ANSWER_SECONDS)
        try:
            link.send(kind, **fields)
            return await link.receive()
        except channel.LinkLost as loss:
            raise ClusterUnavailable(f"No answer from {name} at {task.ip}:{task.agent_port}: {loss}.") from None
        finally:
            link.close()

    async def connect(self, name: str, task: TaskState) -> channel.Link:
        context = self._run.tls_context  # A failure to read the key must not pass for an unreachable node.
        try:
            return await channel.connect(str(task.ip), task.agent_port or 0, context)
        except OSError as error:
            where = f"{name} on {task.node}" if task.node else name
            cause = "the connection was refused" if isinstance(error, ConnectionRefusedError) else str(error)
            raise ClusterUnavailable(
                f"Cannot reach {where} at {task.ip}:{task.agent_port}: {cause or repr(error)}. "
                "This needs the nodes' ephemeral ports, so try from a machine inside the cluster's firewall."
            ) from None


def _usage(answer: Json) -> TaskUsage:
    fields = {"index": "index", "percent": "percent", "memory_used_bytes": "used", "memory_total_bytes": "total"}
    gpus = (GpuUsage(**{field: gpu[key] for field, key in fields.items()}) for gpu in answer["gpus"])
    return TaskUsage(cores=answer["cores"], memory_bytes=answer["memory"], gpus=tuple(gpus))


@contextlib.contextmanager
def _raw_mode(terminal: int | None) -> Iterator[None]:
    """Puts the terminal in raw mode, so that every key, even Ctrl-C, goes to the remote terminal."""
    if terminal is None:
        yield
        return
    before = termios.tcgetattr(terminal)
    tty.setraw(terminal, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSADRAIN, before)


def run_in_own_thread(start: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Runs a coroutine in a new thread, since the caller's thread may already run an event loop, as in a notebook."""
    result: Future[T] = Future()
    cancel: Future[Callable[[], object]] = Future()

    async def main() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(start())
        cancel.set_result(lambda: loop.call_soon_threadsafe(task.cancel))
        return await task

    def work() -> None:
        try:
            result.set_result(asyncio.run(main()))
        except BaseException as error:
            result.set_exception(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        return result.result()
    finally:
        if not result.done():  # The caller was interrupted.
            with contextlib.suppress(RuntimeError):
                cancel.result()()
            thread.join(2)
