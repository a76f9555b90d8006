"""Gets a run's status. `read` gathers the evidence and changes nothing, and `settle` does the writes."""

import contextlib
import time
from dataclasses import dataclass, fields, replace

from ...common.files import FormatError
from ...common.protocol import Outcome, Reason, State, TaskPhase, formats
from ...errors import SubmarineError
from ...job import JobStatus
from ...store import checkpoint_paths, submit_lock
from ..run import Run
from . import rules
from .rules import Application, Evidence
from .summary import summarize

_CONCLUDED_FILE = "verdict.json"


@dataclass(frozen=True, kw_only=True)
class Observation(Evidence):
    status: JobStatus


def observe(run: Run) -> Observation:
    return settle(run, read(run))


def read(run: Run) -> Observation:
    """Gathers only the evidence that the rules need. The stored state alone decides most runs."""
    seen = Evidence(record=run.record, now=time.time())
    if run.record.is_foreign:
        return with_status(run, replace(seen, report=run.report() if run.record.application_id else None))
    seen = replace(seen, state=run.state())
    if not rules.final_outcome(seen):
        seen = replace(seen, concluded=run.load(_CONCLUDED_FILE, Outcome))
    if not run.record.application_id:
        # This is checked before the report, since the submit may have launched the job just before it was killed.
        seen = replace(
            seen, submit_was_abandoned=submit_lock.was_abandoned(run.runtime.settings.home, run.record.run_id)
        )
    if not (run.record.application_id and rules.final_outcome(seen)):
        seen = replace(seen, report=run.report(), record=run.record)
    if rules.final_outcome(seen) or seen.application == Application.LIVE:
        return with_status(run, seen)
    # The coordinator may have ended the run since the state was first read.
    seen = replace(seen, state=run.state(), noted=run.load(formats.NOTE_FILE, Outcome))
    outcome = None if rules.final_outcome(seen) else rules.decide(seen)
    if seen.report and outcome and outcome.reason in (*rules.UNEXPLAINED, Reason.OVER_MEMORY):
        seen = replace(seen, cause=run.runtime.log_files(run.record).find_failure_cause(run.record, seen.report))
    run.refuse_if_deleted()
    return with_status(run, seen)


def settle(run: Run, seen: Observation) -> Observation:
    """Stores an outcome that the runtime will forget, and removes the logins and uploads that a killed job left."""
    outcome = rules.decide(seen)
    if not outcome or rules.final_outcome(seen) or run.record.is_foreign:
        return seen
    # A status must still be readable where nothing can be written, as in safe mode.
    with contextlib.suppress(OSError):
        if seen.application == Application.ENDED:
            run.runtime.store.files.delete(run.path(formats.LOGINS_FOLDER))
            # Readers take the outputs of a run that has a stored outcome for final.
            clear_checkpoint_path(run)
            run.save(_CONCLUDED_FILE, outcome)
        elif seen.application == Application.FORGOTTEN:
            # It may be live on another cluster that shares this HDFS, so all that it still needs is left alone.
            clear_checkpoint_path(run, keeps_uploads=True)
        elif seen.application == Application.UNLAUNCHED and seen.submit_was_abandoned and not seen.noted:
            # Its request may still arrive, so the run has ended only if no agent can start it any more.
            abandoned, seen = seen, with_status(run, replace(seen, submit_was_abandoned=False))
            run.forbid_start()
            if run.is_start_forbidden():
                run.save(formats.NOTE_FILE, outcome)
                return abandoned
    return seen


def clear_checkpoint_path(run: Run, keeps_uploads: bool = False) -> None:
    """Finishes the last commit of a run that is over, and removes its uploads."""
    from ...common.checkpoints.commits import clear_up, finish_commits

    clear = finish_commits if keeps_uploads else clear_up
    if place := run.record.outputs:
        with contextlib.suppress(OSError, FormatError, SubmarineError):
            for path in checkpoint_paths.paths_of_run(run.runtime.store, run.record, place):
                clear(run.runtime.locations.reopen(place).files, path, run.record.run_id)


def detailed_status(run: Run, *, is_latest: bool) -> JobStatus:
    """The status, with why tasks wait and where outputs are now. It costs more requests than a poll should."""
    seen, record, store = observe(run), run.record, run.runtime.store
    status, needs_all = seen.status, seen.state and seen.state.gave_back
    tasks = (task for task in status.tasks if needs_all or (task.state == TaskPhase.PENDING and not task.node))
    waiting = [record.role(task.role) for task in tasks]
    if status.state == State.PENDING and (seen.state or not record.after) and (roles := list(filter(None, waiting))):
        # A job that can start with fewer workers waits only for its next one.
        why = run.runtime.cluster.why_waiting(status.queue, roles[:1] if record.min_workers else roles)
        return replace(status, message=f"{status.message} {why}".strip())
    if is_latest or not checkpoint_paths.is_default(store, record.name, record.outputs):
        return status
    moved = store.uri(checkpoint_paths.present_default_path(store, record))
    saved_model_path = moved if record.saved_model_path == record.checkpoint_path else record.saved_model_path
    return replace(status, checkpoint_path=moved, saved_model_path=saved_model_path)


def with_status(run: Run, seen: Evidence) -> Observation:
    status = summarize(run.runtime, run.record, seen.state, seen.report, rules.decide(seen))
    return Observation(status=status, **{field.name: getattr(seen, field.name) for field in fields(Evidence)})
