"""Finds the run that a submit with a key must return, in place of starting another."""

import contextlib
import hashlib
import logging
import time

from ...common.protocol import Outcome, Reason, State, formats
from ...errors import InvalidInput, JobNotFound
from ...job import Job, JobStatus, mask_text
from ...runtimes import Runtime
from ...store import Records
from ..run import Run
from ..status.reading import observe

log = logging.getLogger(__name__)
# How long another submit may hold the name without launching. This doubles for each one that was given up.
_LAUNCH_SECONDS, _MOST_DOUBLINGS = 15, 5
_POLL_SECONDS = 0.5


def command_hash(job: Job) -> str:
    """A hash of what the job runs. Secrets are left out, since they may be fresh at each submit."""
    commands = [mask_text(role.command) for role in job.roles]
    work = job.sweep and [sorted(trial.items()) for trial in job.sweep.trials], job.map and mask_text(job.map.source)
    return hashlib.sha256(ascii((commands, work)).encode()).hexdigest()[:16]


def find_run(runtime: Runtime, job: Job) -> tuple[JobStatus | None, str]:
    """Returns the key's run that is live or has succeeded. With none, the text is the id of the name's latest run."""
    while True:
        records = list(Records(runtime.store).history(job.name))
        keyed = [record for record in records if record.key == job.key]
        if keyed and keyed[0].command_hash != command_hash(job):
            raise InvalidInput(
                f"The key {job.key} was used for a different command, in {job.name}/{keyed[0].run_id}. "
                "Give this one another --key."
            )
        # A submit that is refused takes its record back.
        with contextlib.suppress(JobNotFound):
            patience = _LAUNCH_SECONDS * 2 ** min(len(keyed) - 1, _MOST_DOUBLINGS)
            for status in (_once_launched(Run(runtime, record), patience) for record in keyed):
                if status.state == State.SUCCEEDED or not status.state.ended:
                    log.info("The run of %s with this key is %s, so no other is started.", job.name, status.state)
                    return status, ""
            return None, records[0].run_id if records else ""


def _once_launched(run: Run, patience: float) -> JobStatus:
    """Waits until the run is launched or has ended. Its submit may have been killed, and is given up if it is slow."""
    deadline = time.monotonic() + patience
    while True:
        seen = observe(run)
        if seen.status.state.ended or seen.report:
            return seen.status
        if time.monotonic() > deadline:
            run.forbid_start()
            if run.is_start_forbidden():
                message = "Its submit stalled or was killed, and a later one with the same key took over."
                run.save(formats.NOTE_FILE, Outcome(Reason.NEVER_LAUNCHED, message, time.time()))
        time.sleep(_POLL_SECONDS)
