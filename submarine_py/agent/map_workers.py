"""A map's task, which fetches one batch of files after another, works on it, and uploads its results."""

import asyncio
import hashlib
import json
import os
import threading
from typing import Awaitable, Callable, Dict, List, Optional

from ..common import parent_job
from ..common.checkpoints.scan import cause_of
from ..common.files import Json, LocalFileSystem, transfer
from ..common.files.transfer import Cancelled, Download
from ..common.protocol import Problem, Reason, formats
from ..common.protocol.stores import open_store
from ..common.system.text import from_native, to_bytes
from ..common.system.waiting import first_of, in_thread
from . import command
from .command import NOT_STARTED, Exit
from .inputs.disk_room import DiskRoom
from .pool_workers import CallWorker, PoolWorker

_INPUTS = "__submarine_inputs"
# Takes a batch's local paths and its variables. Returns the fields of the report, or None if that is sent elsewhere.
_Work = Callable[[List[str], Dict[str, str]], Awaitable[Optional[Json]]]


class _MapWorker(PoolWorker):
    async def _do(self, assignment: Json, work: _Work) -> bool:
        """Does one batch, and returns whether it has reported on it."""
        task, folder = self._task, from_native(os.path.abspath(_INPUTS))
        log_size = os.path.getsize(os.path.join(os.environ["LOG_DIR"], formats.STDERR_LOG))
        name = hashlib.sha256(to_bytes(assignment["files"][0][0])).hexdigest()[:16]
        paths, step = [f"{folder}/{path}" for _, path in assignment["files"]], "be fetched"
        own = dict(SUBMARINE_FILE=paths[0], SUBMARINE_INPUT_DIR=folder, SUBMARINE_BATCH=name)
        report: Optional[Json]
        try:
            await task.outputs.begin_batch()
            inputs = await self._fetch(assignment, paths)
            step = "be started"
            with task.activity.working(), self._time_limit():
                report = await work(paths, dict(own, SUBMARINE_ATTEMPT=str(assignment["attempt"])))
            step = "store its results"
            if report and not (report["code"] or report.get("stopped")):
                report.update(inputs=inputs, results=await in_thread(task.outputs.upload_batch, name))
        except Cancelled:
            report = dict(code=NOT_STARTED.code, stopped=True)
        except OSError as error:
            report = dict(code=1, problem=(Reason.TASK_FAILED, f"could not {step}: {cause_of(error)}."))
        await in_thread(LocalFileSystem().delete, folder)
        if report:
            tail = command.read(task.plan.secrets, since=log_size) if report["code"] else ""
            self._link.send("trial ended", stderr=tail, **report)
        return bool(report)

    async def _fetch(self, assignment: Json, paths: List[str]) -> Dict[str, str]:
        """Fetches the files as they are now, and returns their versions."""
        plan, cancelled = self._task.plan, threading.Event()
        store, patience = open_store(plan, assignment["store"]), min(transfer.OUTAGE_SECONDS, plan.start_timeout)
        targets = {source: path for (source, _), path in zip(assignment["files"], paths)}
        versions, downloads = {}, []

        def describe(source: str) -> None:
            entry = transfer.despite_outages(lambda: store.stat(source), patience, cancelled)
            if not entry:
                raise OSError(f"{source} was deleted or moved after the submit")
            versions[source], mode = entry.version, 0o755 if entry.executable else 0o644
            downloads.append(Download(source, targets[source], entry.size, entry.modified, mode, entry.file_id))

        def fetch() -> None:
            transfer.in_parallel(describe, targets, cancelled)
            room = DiskRoom(plan.most_disk_share, plan.least_free_bytes)
            room.download(store, downloads, lambda size: None, cancelled, patience)

        fetching = asyncio.ensure_future(in_thread(fetch))
        await first_of(fetching, self._task.stopping.wait())
        if not fetching.done():
            cancelled.set()
        await fetching
        return versions


class CommandMapWorker(_MapWorker):
    async def _work(self) -> Optional[Problem]:
        self._env = self._task.env
        while True:
            assignment = await self._next_assignment()
            if not assignment:
                return None
            self._task.begin_command()
            await self._do(assignment, self._run_command)

    async def _run_command(self, paths: List[str], variables: Dict[str, str]) -> Json:
        task = self._task
        task.env = parent_job.with_variables(self._env, variables)
        ended = await task.run_command(*paths)
        problem = self._cause_of(ended)
        await task.command.finish()
        return dict(code=ended.code, stopped=ended.stopped, problem=problem)


class FunctionMapWorker(_MapWorker, CallWorker):
    async def _run_call(self, assignment: Json) -> bool:
        return await self._do(assignment, self._call)

    async def _call(self, paths: List[str], variables: Dict[str, str]) -> Optional[Json]:
        is_batch = bool(self._task.plan.pool and self._task.plan.pool.batch_size != 1)
        reply = await self._exchange(json.dumps([paths if is_batch else paths[0], variables]).encode())
        if reply is None:
            return None
        return dict(code=1, problem=(Reason.TASK_FAILED, f"raised {reply.decode()}.")) if reply else dict(code=0)

    def _explain(self, ended: Exit) -> Problem:
        return self._cause_of(ended) or super()._explain(ended)
