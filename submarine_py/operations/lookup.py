"""Finds the run, or the task, that a caller names.

A run is foreign if it has no record of ours: the Java client or another user submitted it, and only YARN knows it.
"""

import dataclasses
import difflib
import re
import time

from ..common.files import FormatError
from ..common.protocol import State, name_list
from ..errors import InvalidInput, JobNotFound, SubmarineError
from ..job import JobStatus, is_name, mask_text
from ..job.values import match_task
from ..runtimes import Report, Runtime
from ..store import Record, Records, java_record
from ..store.ledger import Ledger, ScheduleId, read_schedule
from . import kept_outputs
from .run import Run
from .status import rules
from .status.reading import observe
from .status.summary import summarize

_APPLICATION_ID = re.compile(r"application_\d+_\d+")


def name_and_run(job: str | JobStatus) -> tuple[str, str]:
    """Splits a status, or a text of the form NAME/RUN_ID. The id is empty for any other text."""
    if isinstance(job, JobStatus):
        return job.name, job.run_id
    name, _, run_id = job.partition("/")
    return (name, run_id) if is_name(name) and run_id else (job, "")


def find(runtime: Runtime, job: str | JobStatus, latest_success: bool = False) -> Run:
    """Finds a run, which may be foreign. A name means its latest run, and all else one very run.

    With `latest_success`, a schedule's name means the latest of its runs that succeeded.
    """
    records, (name, run_id) = Records(runtime.store), name_and_run(job)
    if run_id:
        record = next((record for record in records.readable(name) if record.run_id == run_id), None)
        # This raises if the run's record may be there, but unreadable.
        if not record and list(records.history(name)) and isinstance(job, str):
            raise JobNotFound(f"{name} has no run {run_id!r}. See `submarine list --runs {name}`.")
        return _run_of(runtime, record, name)
    name = job if isinstance(job, str) else job.application_id or job.name
    if _APPLICATION_ID.fullmatch(name) or name.startswith("local_"):
        report = runtime.report(_foreign_record(name, runtime.user, name))
        if not report or report.name == name:  # The runtime cannot say which job it belongs to.
            return _run_of(runtime, _record_of_application(runtime, name, records.names()), name)
        record = _record_of_application(runtime, name, [report.name])
        return Run(runtime, record or _foreign_record(report.name, report.user, name))
    record = records.latest(name) if is_name(name) else None
    if not record and (schedule := read_schedule(runtime.store, name, ScheduleId)):
        return _scheduled_run(runtime, schedule, latest_success)
    return (None if record else _java_clients_run(runtime, name)) or _run_of(runtime, record, name)


def find_ours(runtime: Runtime, job: str | JobStatus, latest_success: bool = False) -> Run:
    run = find(runtime, job, latest_success)
    if run.record.is_foreign:
        raise SubmarineError(
            f"{run.record.name} was submitted by another client or user, so only its status and logs can be read. "
            f"Use Hadoop's own commands on {run.record.application_id}."
        )
    return run


def find_task(job: JobStatus, instance: str | None, tasks: list[str]) -> str:
    """The name of the task that `instance` stands for. The default is the chief."""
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
    if is_name(name) and not records.numbers(name) and kept_outputs.folder_of(runtime, name, None):
        where = f"{runtime.user} has no job named {name!r} on {runtime.location}"
        return JobNotFound(f"{where}, but its outputs are kept. Get them with `submarine download {name}`.")
    hint = f"Did you mean {' or '.join(near)}?" if near else "See `submarine list`."
    return JobNotFound(f"{runtime.user} has no job named {name!r} on {runtime.location}. {hint}")


def _scheduled_run(runtime: Runtime, schedule: ScheduleId, latest_success: bool) -> Run:
    snapshot, see = Ledger(runtime.store, schedule).read(), f"See `submarine cron get {schedule.name}`."
    for claim in reversed(snapshot.history):
        name = schedule.run_name(claim.slot)
        record = None if claim.error else Records(runtime.store).read(name, 1)
        if not latest_success and claim.error:
            raise SubmarineError(f"The latest run of {schedule.name}, {name}, never started. {claim.error}")
        if not latest_success and (record or claim != snapshot.unlaunched):
            return _run_of(runtime, record, name)
        if record and observe(run := Run(runtime, record)).status.state == State.SUCCEEDED:
            return run
    raise JobNotFound(f"The schedule {schedule.name} has no {'successful ' * latest_success}run on record. {see}")


def _run_of(runtime: Runtime, record: Record | None, name: str) -> Run:
    if not record:
        raise not_found(runtime, name)
    return Run(runtime, record)


def _record_of_application(runtime: Runtime, application_id: str, names: list[str]) -> Record | None:
    every = (record for name in filter(is_name, names) for record in Records(runtime.store).readable(name))
    return next((record for record in every if record.application_id == application_id), None)


def foreign_status(runtime: Runtime, report: Report) -> JobStatus:
    record = _foreign_record(report.name, report.user, report.application_id)._replace(created=report.started or 0)
    outcome = rules.decide(rules.Evidence(record=record, now=time.time(), report=report))
    status = summarize(runtime, record, None, report, outcome)
    return dataclasses.replace(status, started=report.started, held_gpus=report.gpus if report.live else None)


def _java_clients_run(runtime: Runtime, name: str) -> Run | None:
    fields = _java_fields(runtime, name) if is_name(name) else None
    if not fields:
        return None
    application_id = fields.get("APPLICATION_ID", "")
    record = _foreign_record(name, runtime.user, application_id if _APPLICATION_ID.fullmatch(application_id) else None)
    record = record._replace(input_path=fields.get("INPUT_PATH"), checkpoint_path=fields.get("CHECKPOINT_PATH"))
    parameters = mask_text(fields.get("JOB_RUN_ARGS", ""))
    return Run(runtime, record._replace(saved_model_path=fields.get("SAVED_MODEL_PATH"), run_parameters=parameters))


def _foreign_record(name: str, user: str, application_id: str | None) -> Record:
    return Record(name=name, number=0, run_id="", user=user, framework="", roles=[], application_id=application_id)


def _java_fields(runtime: Runtime, name: str) -> dict[str, str] | None:
    # Hadoop 3.2's client left the name out, so all of a user's jobs shared one record.
    for folder in (runtime.store.job_folder(name), runtime.store.jobs):
        path = f"{folder}/staging/job.info"
        try:
            fields = java_record.parse(b"".join(runtime.store.files.read(path)))
        except FileNotFoundError:
            continue
        except FormatError as error:
            raise FormatError(f"Cannot read {path}: {error}.") from None
        if fields.get("JOB_NAME") == name:
            return fields
    return None
