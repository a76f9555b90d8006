"""Every task's side of the protocol: register with the coordinator, run when told, report, and leave."""

import asyncio
import logging
from typing import Awaitable, List, Optional

from ..common.files import documents, tokens
from ..common.log_copies import LogCopies
from ..common.protocol import ClusterMap, Problem, Reason, over_memory_message
from ..common.protocol.channel import Link
from ..common.protocol.formats import AttemptStart
from ..common.protocol.stores import open_store
from ..common.protocol.wording import size_text
from . import command, flight_recorder, usage
from .map_workers import CommandMapWorker, FunctionMapWorker
from .pool_workers import CallWorker, PoolWorker, TrialWorker
from .task import Task

log = logging.getLogger(__name__)
_SNAPSHOT_MESSAGES = ("look", "send", "stored")


class CoordinatorClient:
    def __init__(self, task: Task, link: Link) -> None:
        self._task = task
        self._link = link
        self._work: Optional[Awaitable[None]] = None
        self._terminated = False
        self._log_copies = LogCopies(task.plan, open_store(task.plan, task.plan.store))
        self.told_to_stop = False
        self._worker: Optional[PoolWorker] = None
        if task.plan.pool and task.role.name == task.plan.roles[0].name:
            map_worker = FunctionMapWorker if task.plan.pool.calls_function else CommandMapWorker
            kind = map_worker if task.plan.is_map else TrialWorker if task.plan.is_sweep else CallWorker
            self._worker = kind(task, link)
        task.outputs.send = link.send_message
        task.data.send = link.send

    async def run(self, seconds_to_start: float, problem: Optional[Problem]) -> None:
        """Serves the coordinator until it releases this task. Raises `LinkLost` if the coordinator is lost."""
        link, task = self._link, self._task
        address = documents.to_json(task.address)
        fetches = task.role.gets_data and not problem
        link.send(
            "join", task=task.name, place=address, seconds_to_start=seconds_to_start, problem=problem, fetches=fetches
        )
        link.keep_alive(task.plan.heartbeat_timeout)
        # The fetch starts after the join, so that heartbeats tell a long fetch from a lost task.
        fetching = asyncio.ensure_future(self._fetch_data()) if fetches else None
        try:
            while True:
                message = await link.receive()
                if message["type"] in _SNAPSHOT_MESSAGES:
                    task.outputs.take(message)
                elif message["type"] == "agents":
                    task.agents = message["agents"]
                elif message["type"] == "start":
                    self.told_to_stop = False
                    task.begin_attempt(documents.from_json(AttemptStart, message["attempt"]))
                    cluster = None if self._terminated else message["cluster"]
                    self._work = asyncio.ensure_future(self._run_and_report(cluster))
                elif message["type"] in ("trial", "stop trial") and self._worker:
                    self._worker.take(message)
                elif message["type"] == "tokens":
                    self._use_tokens(message["tokens"])
                elif message["type"] == "stop":
                    self.told_to_stop = True
                    task.stop(message["grace"], message["succeeded"])
                elif message["type"] == "usage":
                    self._measuring = asyncio.ensure_future(self._send_usage())
                elif message["type"] == "stacks":
                    self._collecting = asyncio.ensure_future(self._send_stacks(message["with_flight_recorder"]))
                elif message["type"] == "release":
                    return
        finally:
            link.close()
            if fetching:
                fetching.cancel()

    def terminate(self, problem: Optional[Problem] = None) -> None:
        """Stops the task because its container is being ended from outside. The task then counts as failed."""
        task = self._task
        if not self._terminated:
            self._terminated = True
            message = f"{task.name} was ended from outside, by the cluster or by a signal to its agent."
            problem = problem or (Reason.TASK_TERMINATED, message)
            if self._work:
                self._link.send("report", **task.activity.report())
            self._link.send("problem", problem=problem, over_memory=self._over_memory())
            task.stop(task.plan.stop_grace)

    async def stop_without_coordinator(self) -> None:
        """Stops the task. Its last files are stored beside the snapshot, where they replace nothing."""
        self._task.outputs.lose_coordinator()
        self._task.stop(self._task.plan.stop_grace)
        if self._work:
            await self._work

    async def _fetch_data(self) -> None:
        problem = await self._task.data.fetch(self._task.index, None, self._task.stopping)
        if problem:
            self._link.send("problem", problem=problem)

    def _use_tokens(self, url_forms: List[str]) -> None:
        try:
            tokens.give_to_container(url_forms)
            self._log_copies.begin()
        except OSError as error:
            self._task.outputs.warn(f"Cannot use the job's fresh HDFS tokens: {error}")

    async def _send_usage(self) -> None:
        self._link.send("usage", **await self._task.measure_usage())

    async def _send_stacks(self, with_flight_recorder: bool) -> None:
        task = self._task
        self._link.send("stacks", stacks=documents.to_json(await task.collect_stacks(with_flight_recorder)))
        if with_flight_recorder:
            await flight_recorder.store_dumps(task.plan, task.name, task.attempt.number)

    def _over_memory(self) -> Optional[str]:
        """A message if the task is over its memory. YARN then sends a plain SIGTERM, and says why only in a log."""
        task, used = self._task, usage.container_memory()
        if task.address.container and used > task.role.memory_mb << 20:
            return over_memory_message(task.name, task.role.memory_mb, size_text(used))
        return None

    async def _run_and_report(self, cluster: Optional[ClusterMap]) -> None:
        """Runs the command and reports its end. If `cluster` is None, it only sends `done`."""
        task, problem = self._task, None
        try:
            if cluster is not None and self._worker:
                problem = await self._worker.run(cluster)
            elif cluster is not None:
                code, stopped, cause = await task.run(cluster, self._link.send)
                if cause:
                    self._link.send("problem", problem=cause)
                stderr = command.read(task.plan.secrets) if code and not stopped else ""
                remark = usage.full_disk_remark() if code and not stopped else ""
                self._link.send("exited", code=code, stopped=stopped, stderr=stderr, remark=remark)
                problem = await task.finish()
        except Exception as error:
            # Left unreported, this would keep the whole job waiting on a task that only sends heartbeats.
            log.exception("the task could not be run")
            problem = Reason.LAUNCH_FAILED, f"{task.name} could not run its command: {error}."
        await flight_recorder.store_dumps(task.plan, task.name, task.attempt.number)
        await self._log_copies.update()
        self._link.send("done", problem=problem)
