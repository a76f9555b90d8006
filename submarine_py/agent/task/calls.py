"""Passes an executor's calls to the user's Python, which stays between them and is started again if it dies."""

import asyncio
import contextlib
import socket
from typing import Optional

from .. import runner
from ..files import Json
from ..protocol import ClusterMap, Problem, Reason
from ..protocol.calls import CallFiles, is_large, is_stored
from ..protocol.channel import Link
from ..protocol.stores import open_store
from ..protocol.wording import exit_code_text
from ..system.waiting import first_of, in_thread
from . import stderr_tail
from .command import Exit
from .pool_worker import PoolWorker
from .task import Task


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
