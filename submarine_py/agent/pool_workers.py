"""A pool's task, which runs a sweep's trials or an executor's calls one at a time, in place of one command."""

import asyncio
import contextlib
import hashlib
import os
import socket
import time
from abc import ABC, abstractmethod
from collections import deque
from functools import partial
from typing import Any, Awaitable, Deque, Dict, Iterator, List, Optional

from ..common import parent_job, runner
from ..common.files import Json, LocalFileSystem, content_of
from ..common.files.transfer import despite_outages
from ..common.protocol import ClusterMap, EventKind, Problem, Reason, formats
from ..common.protocol.calls import CallFiles, is_large, is_stored, pieces_of
from ..common.protocol.channel import Link
from ..common.protocol.stores import open_store
from ..common.protocol.trials import log_file
from ..common.protocol.wording import exit_code_text
from ..common.system.waiting import first_of, in_thread
from . import command, usage
from .command import Exit
from .metrics import MetricsFiles, Scores
from .task import Task

_SHORTEST_SECRET = 4
_LONGEST_WAIT_FOR_A_SAVE = 3
_PIECES_FOLDER = "__submarine_pieces"


class PoolWorker(ABC):
    def __init__(self, task: Task, link: Link) -> None:
        self._task = task
        self._link = link
        self._limit = task.plan.pool.trial_timeout if task.plan.pool else None
        self._assignments: Deque[Json] = deque()
        self._has_assignment = asyncio.Event()

    def take(self, assignment: Json) -> None:
        self._assignments.append(assignment)
        self._has_assignment.set()

    async def run(self, cluster: ClusterMap) -> Optional[Problem]:
        """Works until the task is told to stop, or has a problem that it returns."""
        task = self._task
        await task.set_environment(cluster)
        task.activity.begin_attempt()
        reporting = asyncio.ensure_future(task.activity.keep_reporting(task.env, self._link.send))
        try:
            return await self._work()
        finally:
            reporting.cancel()
            self._link.send("report", **task.activity.report())

    @abstractmethod
    async def _work(self) -> Optional[Problem]: ...

    async def _next_assignment(self, *interruptions: Awaitable[Any]) -> Optional[Json]:
        if not self._assignments:
            self._has_assignment.clear()
            await first_of(self._has_assignment.wait(), self._task.stopping.wait(), *interruptions)
        return self._assignments.popleft() if self._assignments and not self._task.stopping.is_set() else None

    @contextlib.contextmanager
    def _time_limit(self) -> Iterator[None]:
        """Stops the command if the block lasts for longer than a trial may."""
        task, limit = self._task, self._limit
        timer = asyncio.get_event_loop().call_later(limit, task.command.stop, task.plan.stop_grace) if limit else None
        try:
            yield
        finally:
            if timer:
                timer.cancel()

    def _cause_of(self, ended: Exit) -> Optional[Problem]:
        """Explains a failure better than its exit code does, if that is possible."""
        task, remark = self._task, usage.full_disk_remark() if ended.code else ""
        if ended.stopped and self._limit and not task.stopping.is_set():
            return Reason.RUN_DEADLINE, f"ran for longer than its limit of {self._limit:g} s."
        if ended.is_over_memory:
            return Reason.OVER_MEMORY, f"used more than its {task.role.memory_mb} MiB: ask for more, with --memory."
        return (Reason.TASK_FAILED, f"exited with code {ended.code}.{remark}") if remark else None


class CallWorker(PoolWorker):
    def __init__(self, task: Task, link: Link) -> None:
        super().__init__(task, link)
        self._files = CallFiles(open_store(task.plan, task.plan.store), task.plan.run_folder, task.plan.write_via)

    async def _work(self) -> Optional[Problem]:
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
                assignment = await self._next_assignment(self._running)
                if not assignment:
                    break
                with task.activity.working():
                    has_died_in_a_call = not await self._run_call(assignment)
            ended = await self._running
        problem = await task.finish()
        if has_died_in_a_call:
            self._link.send("trial ended", code=ended.code, stopped=ended.stopped, problem=self._explain(ended))
        if not was_ready and not ended.stopped:
            last_line = command.read(task.plan.secrets).strip().rpartition("\n")[2]
            why = last_line or f"it exited with code {exit_code_text(ended.code)}."
            return Reason.LAUNCH_FAILED, f"{task.name} could not start its Python: {why}"
        return problem

    async def _run_call(self, assignment: Json) -> bool:
        """Passes a call to the task's Python, and reports its result. Returns False if that Python died."""
        files, text = self._files, assignment["call"]
        try:
            texts = pieces_of(text)
            call = await in_thread(self._read_call, texts) if any(map(is_stored, texts)) else self._read_call(texts)
            reply, name = await self._exchange(call), assignment["folder"]
            if reply is None:
                return False
            pack = partial(files.pack, reply, name)
            text = await in_thread(despite_outages, pack) if is_large(reply) else pack()
        except OSError as error:
            problem = Reason.TASK_FAILED, f"or its result could not pass through the store: {error}"
            self._link.send("trial ended", code=1, problem=problem)
            return True
        save_error = await self._task.outputs.store_call()
        if save_error:
            problem = Reason.OUTPUTS_NOT_SAVED, f"could not save its outputs: {save_error}"
            self._link.send("trial ended", code=1, problem=problem)
        else:
            self._link.send("trial ended", code=0, returned=text)
        return True

    def _read_call(self, texts: List[str]) -> bytes:
        """Joins a call's pieces. The stored ones stay on the disk for the next call, which may share them."""
        disk, pieces = LocalFileSystem(), []
        kept = {
            text: f"{_PIECES_FOLDER}/{hashlib.sha256(text.encode()).hexdigest()}" for text in texts if is_stored(text)
        }
        for text in texts:
            if text in kept and not os.path.exists(kept[text]):
                disk.publish(kept[text], content_of(despite_outages(partial(self._files.unpack, text))), replace=True)
            pieces.append(b"".join(disk.read(kept[text])) if text in kept else self._files.unpack(text))
        for entry in disk.list(_PIECES_FOLDER) if kept else ():
            if f"{_PIECES_FOLDER}/{entry.name}" not in kept.values():
                disk.delete(f"{_PIECES_FOLDER}/{entry.name}")
        return b"".join(pieces)

    async def _exchange(self, call: bytes) -> Optional[bytes]:
        self._writer.write(runner.LENGTH.pack(len(call)) + call)
        return await self._receive()

    async def _receive(self) -> Optional[bytes]:
        """The Python's next reply, or None once it has exited. Its children may keep the socket open after that."""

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


class TrialWorker(PoolWorker):
    def __init__(self, task: Task, link: Link) -> None:
        super().__init__(task, link)
        # The folders of the trial that has begun last, and of the last one that was to be stopped alone.
        self._current = self._stopped = ""
        self._stopping: Optional[asyncio.Future[None]] = None
        self._scores: Optional[Scores] = None

    def take(self, message: Json) -> None:
        if message["type"] == "trial":
            super().take(message)
            return
        self._stopped = message["folder"]
        if self._stopped == self._current:
            self._stopping = asyncio.ensure_future(self._stop_between_saves(self._task.command, message["grace"]))

    async def _stop_between_saves(self, trial: command.Command, grace: float) -> None:
        """A trial reports its score just before or after it saves, and a signal then would spoil that save."""
        deadline = time.monotonic() + min(grace, _LONGEST_WAIT_FOR_A_SAVE)
        while time.monotonic() < deadline and await trial.is_saving(
            self._scores.reported_at() if self._scores else None
        ):
            await asyncio.sleep(0.1)
        await self._task.outputs.note_finished_save()
        trial.stop(grace)

    async def _work(self) -> Optional[Problem]:
        env = self._task.env
        while True:
            assignment = await self._next_assignment()
            if not assignment:
                return None
            self._link.send("trial ended", **await self._run_trial(assignment, env))
            await in_thread(self._task.outputs.discard_if_saved)

    async def _run_trial(self, assignment: Json, env: Dict[str, str]) -> Json:
        task, folder = self._task, assignment["folder"]
        task.begin_command()
        self._current = folder
        if self._stopped == folder:
            task.command.stop(0)
        await task.outputs.begin_trial(folder, assignment["earlier"])
        own = dict(SUBMARINE_TRIAL=str(assignment["number"]), SUBMARINE_ATTEMPT=str(assignment["attempt"]))
        own.update(assignment["variables"])
        task.env = parent_job.with_variables(env, own)
        metrics = MetricsFiles(task.outputs.path, task.working_dir)
        objective = task.plan.pool.objective if task.plan.pool else None
        self._scores = scores = Scores(metrics, objective.metric) if objective else None
        measuring = [asyncio.ensure_future(each.follow(self._link.send)) for each in (metrics, scores) if each]
        out, err = (log_file(folder, name) for name in (formats.STDOUT_LOG, formats.STDERR_LOG))
        log_folder = os.environ["LOG_DIR"]
        with open(os.path.join(log_folder, out), "ab") as stdout, open(os.path.join(log_folder, err), "ab") as stderr:
            running = task.run_command(stdout=stdout, stderr=stderr)
            with task.activity.working(out, err), self._time_limit():
                ended = await running
        for each in measuring:
            each.cancel()
        metrics.send(self._link.send)
        if scores:
            scores.send(self._link.send)
        # YARN may remove a preempted container's files while its outputs are being stored.
        numbers, metrics_error = metrics.read()
        code, stopped, problem, save_error = (
            ended.code,
            ended.stopped,
            self._cause_of(ended),
            await task.command.finish(),
        )
        if save_error and not code and not problem:
            problem = Reason.OUTPUTS_NOT_SAVED, save_error
        if save_error and (code or stopped):
            task.outputs.warn(f"Trial {assignment['number']} {save_error}", EventKind.UNSAVED)
        secrets = task.plan.secrets + [value for value in assignment["secrets"] if len(value) >= _SHORTEST_SECRET]
        # The history's last line may be about something else, such as the training loss.
        if objective and scores and scores.latest is not None:
            numbers = {objective.metric: scores.latest, **(numbers or {})}
        tail = command.read(secrets, err) if code else ""
        return dict(
            code=code, stopped=stopped, problem=problem, stderr=tail, metrics=numbers, metrics_fault=metrics_error
        )
