"""Deciding how a run ended, from witnesses that can disagree. No input or output."""

import time

from ...agent.protocol.formats import Outcome, RunState
from ...job.status import Reason
from ...runtimes.base import Phase, Report
from ...runtimes.launch_faults import Fault

ENDED_BY_CLIENT = "Ended by the submarine client, which has stored the reason."
# An agent sees these the same way whether the application was killed or one container was. YARN knows which.
_SEEN_FROM_INSIDE = (Reason.TASK_LOST, Reason.TASK_TERMINATED)
_UNEXPLAINED = (*_SEEN_FROM_INSIDE, Reason.APPLICATION_FAILED)
_LOG_AGGREGATION_SECONDS = 300


def leaders_own(state: RunState | None) -> Outcome | None:
    """The leader's last word, where nothing that the runtime says could change it."""
    if state and state.ended and state.outcome and state.outcome.reason not in _SEEN_FROM_INSIDE:
        return state.outcome
    return None


def needs_explaining(state: RunState | None, note: Outcome | None, report: Report) -> bool:
    """Whether what the runtime saw of the containers could change the verdict."""
    return without_leader(state, note, report, None).reason in (*_UNEXPLAINED, Reason.OVER_MEMORY)


def is_provisional(outcome: Outcome | None) -> bool:
    return bool(outcome and outcome.reason in _UNEXPLAINED and time.time() - outcome.time < _LOG_AGGREGATION_SECONDS)


def without_leader(state: RunState | None, note: Outcome | None, report: Report | None, fault: Fault | None) -> Outcome:
    """For a run whose application is over, or forgotten, and that has no such last word."""
    when = (report and report.ended) or time.time()
    # A success counts only once the leader has seen every task off.
    failures = [seen for seen in (state and state.outcome, note) if seen and seen.reason != Reason.COMPLETED]
    for failure in failures:
        if failure.reason not in _SEEN_FROM_INSIDE:
            return failure
    if report and report.phase == Phase.KILLED and ENDED_BY_CLIENT not in report.diagnostics:
        return Outcome(Reason.KILLED, _sentence(report.diagnostics) or "The application was stopped.", when)
    if fault:
        return Outcome(fault.reason, fault.message, when, fault.task, fault.exit_code)
    if failures and failures[0].over_memory:
        return Outcome(Reason.OVER_MEMORY, failures[0].over_memory, when, failures[0].task)
    if failures:
        return failures[0]
    if not report:
        message = "The ResourceManager no longer knows this application, and the job left no outcome."
        return Outcome(Reason.FORGOTTEN, message, when)
    if report.phase != Phase.SUCCEEDED:
        detail = f"{_sentence(report.diagnostics)} See `submarine logs --diagnose`.".strip()
        return Outcome(Reason.APPLICATION_FAILED, f"The application failed before the job ended. {detail}", when)
    if state:
        # The leader exits 0 only on success, also when it can no longer write to the store.
        return Outcome(Reason.COMPLETED, "Every awaited task exited with code 0.", when)
    message = (
        "The containers exited with code 0 but never ran the job. "
        'An image\'s ENTRYPOINT must run its arguments: end it with exec "$@".'
    )
    return Outcome(Reason.LAUNCH_FAILED, message, when)


def _sentence(diagnostics: str) -> str:
    return " ".join(diagnostics.partition("Failing this attempt")[0].split())[:500]
