"""A pool's task, which runs a sweep's trials or an executor's calls one at a time, in place of one command."""

import asyncio
import contextlib
import json
import os
import socket
from abc import ABC, abstractmethod
from collections import deque
from typing import Any, Awaitable, Deque, Dict, Iterator, Optional, Tuple

from ..common import parent_job, runner
from ..common.files import Json
from ..common.protocol import ClusterMap, EventKind, Problem, Reason, formats
from ..common.protocol.calls import CallFiles, is_large, is_stored
from ..common.protocol.channel import Link
from ..common.protocol.stores import open_store
from ..common.protocol.trials import METRICS_FILE, log_file
from ..common.protocol.wording import exit_code_text
from ..common.system.waiting import first_of, in_thread
from . import stderr_tail, usage
from .command import Exit
from .task import Task

# The master and every reader hold these for thousands of trials.
_MOST_BYTES = 1024 * 1024
_MOST_NUMBERS = 100
_LONGEST_NAME = 100
_METRICS_SECONDS = 2
_SHORTEST_SECRET = 4


class PoolWorker(ABC):
    def __init__(self, task: Task, link: Link) -> None:
        self._task = task
        self._link = link
        self._orders: Deque[Json] = deque()
        self._has_order = asyncio.Event()

    def take(self, order: Json) -> None:
        self._orders.append(order)
        self._has_order.set()

    @abstractmethod
    async def run(self, cluster: ClusterMap) -> Optional[Problem]:
        """Returns once the task is told to stop, or can be of no more use."""

    async def _next_order(self, *interruptions: Awaitable[Any]) -> Optional[Json]:
        if not self._orders:
            self._has_order.clear()
            await first_of(self._has_order.wait(), self._task.stopping.wait(), *interruptions)
        return self._orders.popleft() if self._orders and not self._task.stopping.is_set() else None


def read(folder: str) -> Tuple[Optional[Dict[str, float]], str]:
    """Returns the numbers, and what is wrong with the file, if anything."""
    path = os.path.join(folder, METRICS_FILE)
    if not os.path.exists(path):
        return None, ""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _MOST_BYTES:
            return None, "it is not a file of at most 1 MiB"
        with open(path, "rb") as file:
            document = json.loads(file.read(), parse_int=_whole_number)
        if not isinstance(document, dict):
            return None, 'it is not an object, such as {"loss": 0.1}'
        numbers = list(_numbers(document, ""))
    except (OSError, ValueError, RecursionError) as error:
        return None, f"it cannot be read as JSON: {getattr(error, 'strerror', None) or error}"
    if document and not numbers:
        return None, "none of its values is a number"
    return dict(numbers[:_MOST_NUMBERS]), f"it has over {_MOST_NUMBERS} numbers" * (len(numbers) > _MOST_NUMBERS)


def _numbers(document: Json, prefix: str) -> Iterator[Tuple[str, float]]:
    for name, value in document.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}.")
        elif isinstance(value, (int, float)) and not isinstance(value, bool):
            yield (prefix + name)[:_LONGEST_NAME], value


def _whole_number(text: str) -> float:
    """A longer one may not fit the float that a reader makes of it."""
    return int(text) if len(text) < 20 else float(text)


def _in_log_folder(name: str) -> str:
    return os.path.join(os.environ["LOG_DIR"], name)


class CallWorker(PoolWorker):
    def __init__(self, task: Task, link: Link) -> None:
        super().__init__(task, link)
        self._files = CallFiles(open_store(task.plan, task.plan.store), task.plan.run_folder, task.plan.write_via)

    async def run(self, cluster: ClusterMap) -> Optional[Problem]:
        await self._task.set_environment(cluster)
        problem, is_restart = None, False
        while not problem and not self._task.stopping.is_set():
            self._task.begin_command()
            await self._task.outputs.begin_attempt(is_restart)
            is_restart = True
            problem = await self._run_python()
        return problem

    async def _run_python(self) -> Optional[Problem]:
        task, (ours, theirs) = self._task, socket.socketpair()
        task.env[runner.SOCKET_VARIABLE] = str(theirs.fileno())
        self._reader, self._writer = await asyncio.open_connection(sock=ours)
        with theirs, contextlib.closing(self._writer):
            self._running = asyncio.ensure_future(task.run_command(pass_fds=[theirs.fileno()]))
            was_ready, has_died_in_a_call = await self._receive() is not None, False
            while was_ready and not self._running.done():
                order = await self._next_order(self._running)
                if not order:
                    break
                has_died_in_a_call = not await self._pass_on(order)
            ended = await self._running
        problem = await task.finish()
        if has_died_in_a_call:
            self._link.send("trial ended", code=ended.code, stopped=ended.stopped, problem=self._explain(ended))
        if not was_ready and not ended.stopped:
            return Reason.LAUNCH_FAILED, f"{task.name} could not start its Python: {self._last_line(ended)}"
        return problem

    async def _pass_on(self, order: Json) -> bool:
        """Returns whether the call was answered."""
        files, text = self._files, order["call"]
        try:
            call = await in_thread(files.unpack, text) if is_stored(text) else files.unpack(text)
            self._writer.write(runner.LENGTH.pack(len(call)) + call)
            reply, name = await self._receive(), order["folder"]
            if reply is None:
                return False
            text = await in_thread(files.pack, reply, name) if is_large(reply) else files.pack(reply, name)
        except OSError as error:
            problem = Reason.TASK_FAILED, f"or its result could not pass through the store: {error}"
            self._link.send("trial ended", code=1, problem=problem)
            return True
        fault = await self._task.outputs.store_call()
        if fault:
            self._link.send(
                "trial ended", code=1, problem=(Reason.OUTPUTS_NOT_SAVED, f"could not save its outputs: {fault}")
            )
        else:
            self._link.send("trial ended", code=0, returned=text)
        return True

    async def _receive(self) -> Optional[bytes]:
        """None once the Python has ended. Its children may hold the socket open, so only its exit tells that."""

        async def read() -> Optional[bytes]:
            with contextlib.suppress(EOFError, OSError):
                (length,) = runner.LENGTH.unpack(await self._reader.readexactly(runner.LENGTH.size))
                return await self._reader.readexactly(length)
            return None

        reading = asyncio.ensure_future(read())
        await first_of(reading, self._running)
        if reading.done():
            return reading.result()
        reading.cancel()
        return None

    def _explain(self, ended: Exit) -> Problem:
        task = self._task
        if ended.is_over_memory:
            return Reason.OVER_MEMORY, f"used more than the {task.role.memory_mb} MiB of {task.name}."
        advice = f"See `submarine logs {task.plan.job} -i {task.name}`."
        return Reason.TASK_FAILED, f"ended the Python of {task.name}, with code {exit_code_text(ended.code)}. {advice}"

    def _last_line(self, ended: Exit) -> str:
        said = stderr_tail.read(self._task.plan.secrets).strip().rpartition("\n")[2]
        return said or f"it exited with code {exit_code_text(ended.code)}."


class TrialWorker(PoolWorker):
    async def run(self, cluster: ClusterMap) -> Optional[Problem]:
        await self._task.set_environment(cluster)
        env = self._task.env
        while True:
            order = await self._next_order()
            if not order:
                return None
            self._link.send("trial ended", **await self._run_trial(order, env))
            await in_thread(self._task.outputs.discard_if_saved)

    async def _run_trial(self, order: Json, env: Dict[str, str]) -> Json:
        task, folder = self._task, order["folder"]
        task.begin_command()
        await task.outputs.begin_trial(folder, order["earlier"])
        own = dict(SUBMARINE_TRIAL=str(order["number"]), SUBMARINE_ATTEMPT=str(order["attempt"]))
        own.update(order["variables"])
        task.env = parent_job.with_variables(env, own)
        limit = task.plan.pool and task.plan.pool.trial_timeout
        timer = asyncio.get_event_loop().call_later(limit, task.command.stop, task.plan.stop_grace) if limit else None
        measuring = asyncio.ensure_future(self._keep_measuring())
        out, err = (log_file(folder, name) for name in (formats.STDOUT_LOG, formats.STDERR_LOG))
        with open(_in_log_folder(out), "ab") as stdout, open(_in_log_folder(err), "ab") as stderr:
            code, stopped, is_over_memory = await task.run_command(stdout=stdout, stderr=stderr)
        measuring.cancel()
        if timer:
            timer.cancel()
        remark, fault = usage.full_disk_remark() if code else "", await task.command.finish()
        problem: Optional[Problem] = None
        if stopped and not task.stopping.is_set():
            problem = Reason.RUN_DEADLINE, f"ran for longer than its limit of {limit:g} s."
        elif is_over_memory:
            problem = Reason.OVER_MEMORY, f"used more than its {task.role.memory_mb} MiB: ask for more, with --memory."
        elif remark:
            problem = Reason.TASK_FAILED, f"exited with code {code}.{remark}"
        elif fault and not code:
            problem = Reason.OUTPUTS_NOT_SAVED, fault
        if fault and (code or stopped):
            task.outputs.warn(f"Trial {order['number']} {fault}", EventKind.UNSAVED)
        secrets = task.plan.secrets + [value for value in order["secrets"] if len(value) >= _SHORTEST_SECRET]
        numbers, metrics_fault = read(task.outputs.path)
        tail = stderr_tail.read(secrets, err) if code else ""
        return dict(
            code=code, stopped=stopped, problem=problem, stderr=tail, metrics=numbers, metrics_fault=metrics_fault
        )

    async def _keep_measuring(self) -> None:
        sent = None
        while True:
            await asyncio.sleep(_METRICS_SECONDS)
            # The trial may be writing the file just now, so a fault counts only at its end.
            numbers = read(self._task.outputs.path)[0]
            if numbers and numbers != sent:
                sent = numbers
                self._link.send("measured", metrics=numbers)
