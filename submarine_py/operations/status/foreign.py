"""Jobs that have no record of ours: the Java client's, and other users'. Only YARN knows anything of them."""

import dataclasses
import re
import time

from ...common.files import FormatError
from ...job import JobStatus, is_name, mask_text
from ...runtimes import Report, Runtime
from ...store import Record, java_record
from ..run import Run
from . import rules
from .summary import summarize

APPLICATION_ID = re.compile(r"application_\d+_\d+")


def foreign_status(runtime: Runtime, report: Report) -> JobStatus:
    record = _bare_record(report.name, report.user, report.application_id)._replace(created=report.started or 0)
    outcome = rules.decide(rules.Evidence(record=record, now=time.time(), report=report))
    return dataclasses.replace(summarize(runtime, record, None, report, outcome), started=report.started)


def by_application_id(runtime: Runtime, application_id: str) -> Run:
    record = _bare_record(application_id, runtime.user, application_id)
    report = runtime.report(record)
    return Run(runtime, record._replace(name=report.name, user=report.user) if report else record)


def by_java_name(runtime: Runtime, name: str) -> Run | None:
    fields = _java_fields(runtime, name) if is_name(name) else None
    if not fields:
        return None
    application_id = fields.get("APPLICATION_ID", "")
    record = _bare_record(name, runtime.user, application_id if APPLICATION_ID.fullmatch(application_id) else None)
    record = record._replace(input_path=fields.get("INPUT_PATH"), checkpoint_path=fields.get("CHECKPOINT_PATH"))
    parameters = mask_text(fields.get("JOB_RUN_ARGS", ""))
    return Run(runtime, record._replace(saved_model_path=fields.get("SAVED_MODEL_PATH"), run_parameters=parameters))


def _bare_record(name: str, user: str, application_id: str | None) -> Record:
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
