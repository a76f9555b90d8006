"""Decides a run's outcome from the evidence, by one ordered table of rules. It does no input or output."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto

from ...common.protocol import SEEN_FROM_INSIDE, Outcome, Reason, RunState
from ...common.protocol.launch_faults import NEVER_RAN, Fault
from ...common.refusals import with_advice
from ...runtimes import Phase, Report
from ...store import Record
from ..run import ENDED_BY_CLIENT

# The master's log may explain these reasons, but it can take a while to become readable.
UNEXPLAINED = (*SEEN_FROM_INSIDE, Reason.APPLICATION_FAILED)
_LOG_AGGREGATION_SECONDS = 300
_CLAIM_EXPIRES_SECONDS = 600


class Application(Flag):
    """What the runtime says of the run."""

    UNLAUNCHED = auto()
    LIVE = auto()
    ENDED = auto()
    FORGOTTEN = auto()
    PAST = ENDED | FORGOTTEN
    ANY = UNLAUNCHED | LIVE | PAST


@dataclass(frozen=True, kw_only=True)
class Evidence:
    record: Record
    now: float
    state: RunState | None = None
    concluded: Outcome | None = None
    """The outcome that an earlier client concluded from the runtime's report, and stored."""
    noted: Outcome | None = None
    """The outcome that an agent or a client stored because it had no coordinator to tell."""
    report: Report | None = None
    cause: Fault | None = None
    """The cause of a failure, as found in the runtime's diagnostics or logs."""
    submit_was_abandoned: bool = False

    @property
    def application(self) -> Application:
        if self.report:
            return Application.LIVE if self.report.live else Application.ENDED
        return Application.FORGOTTEN if self.record.application_id or self.record.is_foreign else Application.UNLAUNCHED

    @property
    def failures(self) -> list[Outcome]:
        """The stored outcomes that are failures. A stored success counts only after every task has reported."""
        # An agent that lost an earlier master, or was cut off, says nothing about the attempts that came after.
        starts = [attempt.started for attempt in self.state.attempts] if self.state else []
        is_stale = self.noted and self.noted.reason in SEEN_FROM_INSIDE and self.noted.time < max(starts, default=0)
        stored = (self.state and self.state.outcome, None if is_stale else self.noted)
        return [outcome for outcome in stored if outcome and outcome.reason != Reason.COMPLETED]

    def outcome(self, reason: Reason, message: str, task: str | None = None, exit_code: int | None = None) -> Outcome:
        return Outcome(reason, message, (self.report and self.report.ended) or self.now, task, exit_code)


def final_outcome(seen: Evidence) -> Outcome | None:
    """The outcome, if no report from the runtime could change it any more."""
    state, concluded = seen.state, seen.concluded
    if state and state.ended and state.outcome and state.outcome.reason not in SEEN_FROM_INSIDE:
        return state.outcome
    if concluded and concluded.reason in UNEXPLAINED and seen.now - concluded.time < _LOG_AGGREGATION_SECONDS:
        return None
    return concluded


def _expired_claim(seen: Evidence) -> Outcome | None:
    expires = seen.record.created + _CLAIM_EXPIRES_SECONDS
    message = "The submit was interrupted before it launched anything."
    return Outcome(Reason.NEVER_LAUNCHED, message, expires) if seen.now > expires else None


def _abandoned_submit(seen: Evidence) -> Outcome | None:
    message = "The submit was killed, or failed, before it launched anything."
    return seen.outcome(Reason.NEVER_LAUNCHED, message) if seen.submit_was_abandoned else None


def _killed_from_outside(seen: Evidence) -> Outcome | None:
    if seen.report and seen.report.phase == Phase.KILLED and ENDED_BY_CLIENT not in seen.report.diagnostics:
        return seen.outcome(Reason.KILLED, _diagnostics(seen) or "The application was stopped.")
    return None


def _cause_from_runtime(seen: Evidence) -> Outcome | None:
    cause = seen.cause
    return seen.outcome(cause.reason, cause.message, cause.task, cause.exit_code) if cause else None


def _first_failure(seen: Evidence) -> Outcome | None:
    first = next(iter(seen.failures), None)
    return seen.outcome(Reason.OVER_MEMORY, first.over_memory, first.task) if first and first.over_memory else first


def _forgotten(seen: Evidence) -> Outcome:
    message = "The ResourceManager no longer knows this application, and the job left no outcome."
    return seen.outcome(Reason.FORGOTTEN, message)


def _yarn_final_status(seen: Evidence) -> Outcome:
    if seen.report and seen.report.phase != Phase.SUCCEEDED:
        detail = f"{_diagnostics(seen)} See `submarine logs --diagnose`.".strip()
        return seen.outcome(Reason.APPLICATION_FAILED, f"The application failed before the job ended. {detail}")
    if seen.record.is_foreign:
        return seen.outcome(Reason.COMPLETED, "YARN says that the application succeeded.")
    if seen.state:
        # The coordinator reports success to YARN only for a real one, even if it could not store the outcome.
        return seen.outcome(Reason.COMPLETED, "Every awaited task exited with code 0.")
    return seen.outcome(Reason.LAUNCH_FAILED, f"The containers {NEVER_RAN}")


# The first rule that applies, and gives an outcome, decides. If none does, the run has not ended.
_RULES: list[tuple[Application, Callable[[Evidence], Outcome | None]]] = [
    (Application.ANY, final_outcome),
    (~Application.ENDED, lambda seen: seen.concluded),
    (Application.UNLAUNCHED, lambda seen: seen.noted),
    (Application.UNLAUNCHED, _expired_claim),
    (Application.UNLAUNCHED, _abandoned_submit),
    (Application.PAST, lambda seen: next((f for f in seen.failures if f.reason not in SEEN_FROM_INSIDE), None)),
    (Application.ENDED, _killed_from_outside),
    (Application.ENDED, _cause_from_runtime),
    (Application.PAST, _first_failure),
    (Application.FORGOTTEN, _forgotten),
    (Application.ENDED, _yarn_final_status),
]


def decide(seen: Evidence) -> Outcome | None:
    return next(filter(None, (rule(seen) for applies, rule in _RULES if seen.application in applies)), None)


def _diagnostics(seen: Evidence) -> str:
    text = seen.report.diagnostics if seen.report else ""
    return with_advice(" ".join(text.partition("Failing this attempt")[0].split())[:500])
