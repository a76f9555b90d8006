"""The one way from what a caller names to a run, and to one of its tasks."""

import difflib

from ..common.protocol import name_list
from ..errors import InvalidInput, JobNotFound, SubmarineError
from ..job import JobStatus, is_name
from ..job.names import match_task
from ..runtimes import Runtime
from ..store import Record, Records
from .run import Run
from .status import foreign


def find(runtime: Runtime, job: str | JobStatus) -> Run:
    """A name means its latest run; a status or an application's id, that very run. It may be a foreign one."""
    records = Records(runtime.store)
    if isinstance(job, JobStatus) and job.run_id:
        record = next((record for record in records.readable(job.name) if record.run_id == job.run_id), None)
        if not record:
            list(records.history(job.name))  # Raises if the run's record may be there, but unreadable.
        return _run_of(runtime, record, job.name)
    name = job if isinstance(job, str) else job.application_id or job.name
    if foreign.APPLICATION_ID.fullmatch(name) or name.startswith("local_"):
        reported = foreign.by_application_id(runtime, name)
        forgotten = reported.record.name == name
        record = _by_application_id(runtime, name, records.names() if forgotten else [reported.record.name])
        return _run_of(runtime, record, name) if record or forgotten else reported
    record = records.latest(name) if is_name(name) else None
    return (None if record else foreign.by_java_name(runtime, name)) or _run_of(runtime, record, name)


def find_ours(runtime: Runtime, job: str | JobStatus) -> Run:
    run = find(runtime, job)
    if run.record.is_foreign:
        raise SubmarineError(
            f"{run.record.name} was submitted by another client or user, so only its status and logs can be read. "
            f"Use Hadoop's own commands on {run.record.application_id}."
        )
    return run


def find_task(job: JobStatus, instance: str | None, tasks: list[str]) -> str:
    """With no `instance`, the chief."""
    if instance is None and tasks:
        return tasks[0]
    if task := match_task(job.name, tasks, instance or "", {task.name: task.container_id for task in job.tasks}):
        return task
    known = f"Its instances are {name_list(tasks, 50)}." if tasks else "None of its tasks has been given a container."
    raise InvalidInput(f"{job.name} has no instance {instance!r}. {known}" if instance else known)


def not_found(runtime: Runtime, name: str) -> JobNotFound:
    records = Records(runtime.store)
    near = difflib.get_close_matches(name.lower(), [other for other in records.names() if other != name], n=3)
    near = [other for other in near if records.numbers(other)]
    hint = f"Did you mean {' or '.join(near)}?" if near else "See `submarine list`."
    return JobNotFound(f"{runtime.user} has no job named {name!r} on {runtime.location}. {hint}")


def _run_of(runtime: Runtime, record: Record | None, name: str) -> Run:
    if not record:
        raise not_found(runtime, name)
    return Run(runtime, record)


def _by_application_id(runtime: Runtime, application_id: str, names: list[str]) -> Record | None:
    every = (record for name in filter(is_name, names) for record in Records(runtime.store).readable(name))
    return next((record for record in every if record.application_id == application_id), None)
