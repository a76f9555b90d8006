"""Runs a sweep's trials, each with its own variables, log files, output folder and time limit."""

import asyncio
import os
from typing import Dict, Optional

from ..files import Json
from ..outputs import metrics
from ..protocol import ClusterMap, EventKind, Problem, Reason, formats
from ..protocol.trials import log_file
from ..system.waiting import in_thread
from . import parent_job, stderr_tail, usage
from .pool_worker import PoolWorker

_METRICS_SECONDS = 2
_SHORTEST_SECRET = 4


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
        numbers, metrics_fault = metrics.read(task.outputs.path)
        tail = stderr_tail.read(secrets, err) if code else ""
        return dict(
            code=code, stopped=stopped, problem=problem, stderr=tail, metrics=numbers, metrics_fault=metrics_fault
        )

    async def _keep_measuring(self) -> None:
        sent = None
        while True:
            await asyncio.sleep(_METRICS_SECONDS)
            # The trial may be writing the file just now, so a fault counts only at its end.
            numbers = metrics.read(self._task.outputs.path)[0]
            if numbers and numbers != sent:
                sent = numbers
                self._link.send("measured", metrics=numbers)


def _in_log_folder(name: str) -> str:
    return os.path.join(os.environ["LOG_DIR"], name)
