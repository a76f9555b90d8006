"""Submits a run's job again, with the same files that it had."""

from dataclasses import replace

from ..common.files import FormatError
from ..errors import InvalidInput, SubmarineError
from ..job import JobStatus
from .run import Run
from .submitting.draft import Draft
from .submitting.sequence import submit
from .submitting.stored_job import JOB_FILE, StoredJob, job_from


def rerun(run: Run, resume: bool) -> JobStatus:
    record, store, stored = run.record, run.runtime.store, run.load(JOB_FILE, StoredJob)
    if not stored:
        run.refuse_if_deleted()
        flags = f" Its flags were: {record.run_parameters}" if record.run_parameters else ""
        raise SubmarineError(f"The submit of {record.name} did not keep its job, so submit it anew.{flags}")
    try:
        job = job_from(stored.job)
    except (TypeError, KeyError, AttributeError) as error:
        raise FormatError(f"Cannot read {run.path(JOB_FILE)}: it is damaged.") from error
    if job.executor_idle_timeout:
        raise InvalidInput(f"{record.name} was an executor, whose work came from its client. Run that program again.")
    for source, file in stored.kept.items():
        if not store.files.stat(file.path):
            raise SubmarineError(f"The copy of {source or 'the code'} that {record.name} had is gone. Submit it anew.")
    copied = {source: file.as_item(source, store) for source, file in stored.kept.items()}
    draft = Draft(run.runtime.with_settings(stored.settings), replace(job, resume=resume or job.resume), copied)
    draft.as_submitted = job
    return submit(draft, None)
