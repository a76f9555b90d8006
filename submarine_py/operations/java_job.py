"""The status of a job that the Java client submitted. With no agent there, YARN's word is all there is."""

import posixpath
import re

from ..agent.formats import FormatError, Outcome
from ..job.model import is_name
from ..job.secrets import mask_text
from ..job.status import JobStatus, Reason
from ..runtimes.base import Phase, Report, Runtime
from ..staging import java_record
from ..staging.records import Record
from . import verdict
from .summary import summarize


def java_status(runtime: Runtime, name: str) -> JobStatus | None:
    fields = _fields(runtime, name) if is_name(name) else None
    if not fields:
        return None
    application_id = fields.get("APPLICATION_ID", "")
    record = Record(
        name=name,
        number=0,
        run_id="",
        user=runtime.user,
        framework="tensorflow",
        roles=[],
        created=0,
        start_timeout=0,
        stop_grace=0,
        run_parameters=mask_text(fields.get("JOB_RUN_ARGS", "")),
        links=[],
        input_path=fields.get("INPUT_PATH"),
        checkpoint_path=fields.get("CHECKPOINT_PATH"),
        saved_model_path=fields.get("SAVED_MODEL_PATH"),
        application_id=application_id,
    )
    report = runtime.report(record) if re.fullmatch(r"application_\d+_\d+", application_id) else None
    return summarize(runtime, record, None, report, _outcome(report))


def _outcome(report: Report | None) -> Outcome | None:
    if report and report.live:
        return None
    if report and report.phase == Phase.SUCCEEDED:
        return Outcome(Reason.COMPLETED, "YARN says that this job of the Java client succeeded.", report.ended or 0)
    return verdict.without_leader(None, None, report, None)


def _fields(runtime: Runtime, name: str) -> dict[str, str] | None:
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
