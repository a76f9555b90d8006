"""Waits for a run's end, and kills an application that is stuck and would never end by itself."""

import time
from collections.abc import Callable

from .. import settings
from ..common.protocol import Outcome, Reason, State, start_deadline_message, task_name
from ..errors import ClusterUnavailable, SubmarineError, WaitTimeout
from ..job import JobStatus
from ..runtimes import Phase, Runtime
from .error_translation import Outage, is_outage, translate_errors
from .following import Follower
from .lookup import find_ours
from .renew import Renewer
from .run import Run
from .status.reading import Observation

# Hadoop's service master needs about 6 s to end an application whose coordinator has left.
_LINGER_SECONDS = 30
# The coordinator enforces the deadlines once it runs. This margin applies if it never does.
_DEADLINE_MARGIN_SECONDS = 15
_LAUNCH_CHECK_SECONDS = 30
# YARN says this of a master that it has started, and that has not yet called it.
_LAUNCHED = "AM container is launched"


def wait(
    runtime: Runtime,
    job: Run | JobStatus,
    timeout: float | None,
    on_change: Callable[[JobStatus], None] | None,
    until: Callable[[JobStatus], bool] | None = None,
) -> JobStatus:
    """Polls until the run ends. A status is looked up inside the loop, since an outage may follow the submit."""
    began, name = time.monotonic(), job.record.name if isinstance(job, Run) else job.name
    outage = Outage(runtime.settings.get(settings.OUTAGE_LIMIT))
    watch: Watch | None = None
    shown = None
    while True:
        try:
            with translate_errors():
                watch = watch or Watch(job if isinstance(job, Run) else find_ours(runtime, job))
                status, has_ended = watch.poll()
        except SubmarineError as error:
            if not is_outage(error):
                raise
            if outage.is_too_long(error):
                raise ClusterUnavailable(f"{error} Gave up waiting; the job may still be running.") from error
        else:
            outage.began = None
            if on_change and status != shown:
                on_change(shown := status)
            if has_ended or (until and until(status)):
                return status
        waited = time.monotonic() - began
        if timeout is not None and waited >= timeout:
            raise WaitTimeout(f"{name} has not ended after {timeout:g} s. It keeps running.")
        # Polls are frequent for short jobs, and rare for long ones, to spare a shared cluster.
        pause = min(max(waited / 60, 0.2), 5 if runtime.store.description else 1)
        sleep = watch.follower.sleep if watch else time.sleep
        sleep(pause if timeout is None else min(pause, timeout - waited))


class Watch:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._renewer = Renewer(run)
        self._first_seen: dict[str, float] = {}
        self.follower = Follower(run)

    def poll(self) -> tuple[JobStatus, bool]:
        run = self._run
        seen = self.follower.observe()
        only_master_is_left = seen.state and seen.state.all_left and not run.runtime.ends_promptly
        if seen.status.state.ended and (only_master_is_left or not run.is_live()):
            return seen.status, True
        self._end_if_stuck(seen)
        self._renewer.renew_if_due(seen.status)
        return seen.status, False

    def _end_if_stuck(self, seen: Observation) -> None:
        run = self._run
        if self._has_lasted("outcome", bool(seen.state and seen.state.ended), _LINGER_SECONDS):
            run.end()
        if seen.report and seen.report.live and "Invalid resource request" in seen.report.diagnostics:
            # YARN would leave the application running for good.
            message = f"No node can hold one of the tasks. {seen.report.diagnostics.splitlines()[0]}"
            run.end(Outcome(Reason.LAUNCH_FAILED, message, time.time()))
        if run.record.after and not seen.state:
            return  # Its master stores no state until the runs that it waits for have ended.
        has_our_master = seen.state and seen.state.master
        is_pending = seen.status.state == State.PENDING and not has_our_master
        if seen.report and self._has_lasted("pending", is_pending, _LAUNCH_CHECK_SECONDS):
            # Hadoop's master does not always end a job whose container failed before its agent ran.
            del self._first_seen["pending"]
            if cause := run.runtime.log_files(run.record).find_failure_cause(run.record, seen.report):
                run.end(Outcome(cause.reason, cause.message, time.time(), cause.task))
        is_launched = seen.report and (seen.report.phase == Phase.RUNNING or _LAUNCHED in seen.report.diagnostics)
        # Under Hadoop's master, the coordinator needs a container. Our own master has one already.
        needs_room = run.record.route != "direct" and seen.report and seen.report.phase == Phase.RUNNING
        limit = (needs_room and run.record.queue_timeout) or run.record.start_timeout
        if self._has_lasted("no coordinator", bool(is_launched and not seen.state), limit + _DEADLINE_MARGIN_SECONDS):
            chief = task_name(run.record.roles[0].name, 0) if needs_room else None
            frozen = f"The job's master did not start within {limit:g} s. See `submarine logs --diagnose`."
            message = start_deadline_message(limit, [chief]) if chief else frozen
            run.end(Outcome(Reason.START_DEADLINE, message, time.time(), chief))

    def _has_lasted(self, condition: str, holds: bool, seconds: float) -> bool:
        if not holds:
            self._first_seen.pop(condition, None)
            return False
        return time.monotonic() - self._first_seen.setdefault(condition, time.monotonic()) > seconds
