"""Changes the number of workers that an elastic job or a pool aims for."""

import contextlib
from dataclasses import replace

from ..common.protocol import EndRule, formats
from ..errors import ClusterUnavailable, InvalidInput, SubmarineError
from ..job import JobStatus
from ..job.checks import MAX_TASKS
from .agents import Agents
from .run import Run
from .status.reading import observe

# The master's container is sized at the submit, and has room for this many more.
_MOST_ADDED_WORKERS = 1000


def scale(run: Run, workers: int) -> JobStatus:
    record, status = run.record, observe(run).status
    if not record.min_workers:
        raise InvalidInput(f"{record.name} has a fixed size. To be scaled, a job must be submitted with --min-workers.")
    if status.state.ended:
        raise SubmarineError(f"{record.name} is {status.state}, so it cannot be scaled.")
    if workers < record.min_workers:
        raise InvalidInput(f"{record.name} needs at least its --min-workers of {record.min_workers}, not {workers}.")
    growing = [role for role in record.roles if role.end_rule != EndRule.SIDECAR][-1]
    most = min(record.workers + _MOST_ADDED_WORKERS, MAX_TASKS)
    if workers > record.workers and growing.name in ("master", "chief"):
        raise InvalidInput(
            f"{record.name} has only a chief, and no role of workers to add to. Submit it with 2 or more."
        )
    if workers > record.workers and growing.resources.gpus and run.runtime.shares_this_machine:
        raise InvalidInput(
            f"{record.name} was given this machine's GPUs for {record.workers} workers, and gets no more."
        )
    if record.most_workers and workers > record.most_workers:
        raise InvalidInput(f"The sharded data of {record.name} has files for only {record.most_workers} workers.")
    if workers > most:
        raise InvalidInput(f"The master of {record.name} has room for {most} workers. Submit a larger job for more.")
    run.save(formats.SCALE_FILE, formats.ScaleRequest(workers))
    # If the master is out of reach, it finds the request in the store within seconds.
    with contextlib.suppress(ClusterUnavailable):
        if status.attempts or status.started:
            Agents(run).tell_coordinator("scale", workers=workers)
    return replace(status, workers=workers)
