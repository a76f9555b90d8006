"""Stops a job: first by a request through the channel or the store, and then by killing its application."""

import contextlib
import logging
import time

from .. import settings
from ..common.files import FormatError
from ..common.protocol import Outcome, Reason, formats
from ..errors import ClusterUnavailable, JobNotFound, SubmarineError
from ..job import JobStatus
from .agents import Agents
from .run import Run
from .status.reading import observe

log = logging.getLogger(__name__)
_MARGIN_SECONDS = 60
_QUIET_SECONDS = 3
_ANSWER_SECONDS = 10


def stop(run: Run, grace: float | None, message: str = "") -> JobStatus:
    """Stops the run, and returns once the runtime holds no resources for it."""
    record = run.record
    try:
        seen = observe(run)
    except FormatError as error:
        _kill(run)
        raise type(error)(f"{error} Nothing of {record.name} is running now.") from error
    if seen.status.state.ended:
        run.wait_then_kill(_MARGIN_SECONDS / 2)
        return seen.status
    outcome = Outcome(Reason.STOPPED, message or f"Stopped by {run.runtime.user}.", time.time())
    if not seen.state:
        with contextlib.suppress(OSError):
            run.forbid_start()
    # The stored state lags, so the commands may have started even if it does not say so.
    elif _ask_to_stop(run, outcome.message, grace):
        limit = record.stop_grace if grace is None else grace
        if not run.await_end(limit + _QUIET_SECONDS, or_outcome=True):
            limit = run.runtime.settings.get(settings.LAST_COPY_TIMEOUT)
            log.info("Waiting up to %g s for %s to save its outputs. `get -e` shows any trouble.", limit, record.name)
            run.await_end(limit + _MARGIN_SECONDS, or_outcome=True)
    state = run.state()
    # Hadoop's master would report a stop as a failure. Ours reports it rightly, and then sends the job's notice.
    if state and state.ended and state.outcome and (state.master or state.outcome.reason != Reason.STOPPED):
        run.wait_then_kill(_MARGIN_SECONDS / 2)
    else:
        run.end(outcome)
    _await_end(run)
    return observe(run).status


def _ask_to_stop(run: Run, message: str, grace: float | None) -> bool:
    """Asks through the channel, or else through the store. Returns whether the job got the request."""
    try:
        Agents(run).tell_coordinator("stop", message=message, grace=grace)
        return True
    except ClusterUnavailable as error:
        if run.has_outcome():
            return False
        log.info("%s Asking through the store instead, which takes up to %d s.", error, formats.STOP_POLL_SECONDS)
    with contextlib.suppress(OSError):
        run.save(formats.STOP_FILE, formats.StopRequest(message, grace))
        deadline = time.monotonic() + formats.STOP_POLL_SECONDS + _ANSWER_SECONDS
        while time.monotonic() < deadline and not run.await_end(1, or_outcome=True):
            if (state := run.state()) and state.outcome and not state.will_retry:
                return True
    if not run.has_outcome() and run.is_live():
        log.warning("The job does not answer, so it is killed with no time to save.")
    return False


def stop_even_if_unreadable(run: Run, message: str = "") -> None:
    """Stops the run, or kills it if its files are damaged, since those must not keep a job running."""
    try:
        if run.record.roles:
            stop(run, None, message)
            return
    except JobNotFound:
        pass  # Another client has just deleted it.
    except FormatError as error:
        log.warning("%s", error)
    _kill(run)


def _kill(run: Run) -> None:
    if run.is_live():
        run.end()
        _await_end(run)


def _await_end(run: Run) -> None:
    if not run.await_end(_MARGIN_SECONDS):
        name, application_id = run.record.name, run.record.application_id
        raise SubmarineError(f"{name} was told to end, but {application_id} is still running. Try again.")
