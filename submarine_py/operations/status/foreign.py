"""Jobs that have no record of ours: the Java client's, and other users'. YARN's word is all there is."""

import dataclasses
import posixpath
import re

from ...agent.files.documents import FormatError
from ...agent.protocol.formats import Outcome
from ...job.model import is_name
from ...job.secrets import mask_text
from ...job.status import JobStatus, Reason
from ...runtimes.base import Phase, Report, Runtime
from ...store import java_record
from ...store.records import Record
from ..run import Observation, Run
from . import rules as verdict
from .summary import summarize

APPLICATION_ID = re.compile(r"application_\d+_\d+")


class ForeignRun(Run):
    def observe(self) -> Observation:
        report = self.runtime.report(self.record) if self.record.application_id else None
        outcome = _outcome(report)
        status = summarize(self.runtime, self.record, None, report, outcome)
        return Observation(status, None, report, outcome, is_final=False)


def foreign_status(runtime: Runtime, report: Report) -> JobStatus:
    record = _bare_record(report.name, report.user, report.application_id)._replace(created=report.started or 0)
    return dataclasses.replace(summarize(runtime, record, None, report, _outcome(report)), started=report.started)


def by_application_id(runtime: Runtime, application_id: str) -> ForeignRun:
    record = _bare_record(application_id, runtime.user, application_id)
    report = runtime.report(record)
    return ForeignRun(runtime, record._replace(name=report.name, user=report.user) if report else record)


def by_java_name(runtime: Runtime, name: str) -> ForeignRun | None:
    fields = _java_fields(runtime, name) if is_name(name) else None
    if not fields:
        return None
    application_id = fields.get("APPLICATION_ID", "")
    record = _bare_record(name, runtime.user, application_id if APPLICATION_ID.fullmatch(application_id) else None)
    return ForeignRun(
        runtime,
        record._replace(
            run_parameters=mask_text(fields.get("JOB_RUN_ARGS", "")),
            input_path=fields.get("INPUT_PATH"),
            checkpoint_path=fields.get("CHECKPOINT_PATH"),
            saved_model_path=fields.get("SAVED_MODEL_PATH"),
        ),
    )


def _bare_record(name: str, user: str, application_id: str | None) -> Record:
    return Record(name=name, number=0, run_id="", user=user, framework="", roles=[], application_id=application_id)


def _outcome(report: Report | None) -> Outcome | None:
    if report and report.live:
        return None
    if report and report.phase == Phase.SUCCEEDED:
        return Outcome(Reason.COMPLETED, "YARN says that the application succeeded.", report.ended or 0)
    return verdict.without_leader(None, None, report, None)


def _java_fields(runtime: Runtime, name: str) -> dict[str, str] | None:
    # Hadoop 3.2's client left the name out, so all of a user's jobs shared one record.
    for folder in (runtime.store.job_folder(name), runtime.store.jobs):
        path = posixpath.join(folder, "staging/job.info")
        try:
            fields = java_record.parse(b"".join(runtime.store.files.read(path)))
        except FileNotFoundError:
            continue
        except FormatError as error:
            raise FormatError(f"Cannot read {path}: {error}.") from None
        if fields.get("JOB_NAME") == name:
            return fields
    return None
