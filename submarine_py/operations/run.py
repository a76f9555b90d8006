"""One run of a job, and its status: from the record, the leader's state and the runtime's report."""

import contextlib
import dataclasses
import math
import posixpath
import time
from dataclasses import dataclass

from ..agent.files.documents import FormatError
from ..agent.protocol import formats
from ..agent.protocol.formats import LeaderAddress, Outcome, RunState
from ..errors import JobNotFound
from ..job.status import JobStatus, Reason, State
from ..runtimes.base import Report, Runtime
from ..store import submit_lock as presence
from ..store.records import Record, Records
from .status import rules as verdict
from .status.summary import summarize

# How the run ended, where that took the runtime's report to tell. It outlives that report.
_VERDICT_FILE = "verdict.json"
_CLAIM_EXPIRES_SECONDS = 600


@dataclass(frozen=True)
class Observation:
    status: JobStatus
    state: RunState | None
    report: Report | None
    """None where the status needed none."""
    outcome: Outcome | None
    is_final: bool
    """Whether the outcome is stored, so that no later look can give another."""


def run_without_record(runtime: Runtime, name: str, run_id: str, number: int = 0) -> "Run":
    """Enough to tell whether a run whose record is unreadable is live, and to end it."""
    return Run(runtime, Record(name=name, number=number, run_id=run_id, user=runtime.user, framework="", roles=[]))


class Run:
    def __init__(self, runtime: Runtime, record: Record) -> None:
        self.runtime = runtime
        self.record = record
        self._files = runtime.store.files
        self._folder = runtime.store.run_folder(record.name, record.run_id)

    def path(self, name: str) -> str:
        return posixpath.join(self._folder, name)

    def status(self) -> JobStatus:
        return self.observe().status

    def explained_status(self) -> JobStatus:
        """With why its tasks get no containers, which costs more requests than a poll should."""
        status = self.status()
        waiting = (self.record.role(task.role) for task in status.tasks if task.state == "Pending")
        role = next(waiting, None) if status.state == State.PENDING else None
        why = self.runtime.why_waiting(status.queue, role) if role else ""
        return dataclasses.replace(status, message=f"{status.message} {why}".strip())

    def observe(self) -> Observation:
        state = self.state()
        report = None
        outcome = verdict.leaders_own(state) or self._files.load(self.path(_VERDICT_FILE), Outcome)
        # The master's log, which may say more, can take a while to come within reach.
        is_final = bool(outcome) and not verdict.is_provisional(outcome)
        if not self._is_launched():
            self._refuse_if_deleted()
            outcome = outcome or self._note() or self._expired_claim() or self._abandoned_claim()
        elif not is_final:
            report = self.runtime.report(self.record)
            if not (report and report.live):
                # The leader may have finished since the first look.
                state = self.state()
                outcome = verdict.leaders_own(state) or (not report and outcome) or self._judge(state, report)
        return Observation(
            summarize(self.runtime, self.record, state, report, outcome), state, report, outcome, is_final
        )

    def period(self) -> tuple[float, float] | None:
        """When it began and ended, by the store's clock where that is known. None if it never began."""
        plan, state_file = (self._files.stat(self.path(name)) for name in (formats.PLAN_FILE, formats.STATE_FILE))
        if not plan or not state_file:
            return None
        try:
            seen = self.observe()
        except FormatError:
            return plan.modified, state_file.modified
        state_file = self._files.stat(self.path(formats.STATE_FILE)) or state_file
        return plan.modified, state_file.modified if seen.state and seen.state.ended else seen.status.ended or math.inf

    def is_live(self) -> bool:
        """Whether the runtime still holds anything for it, which can outlast the job's outcome."""
        report = self.runtime.report(self.record) if self._is_launched() else None
        return bool(report and report.live)

    def end(self, outcome: Outcome | None = None) -> None:
        """Kill what is left, for a reason that is already stored or is given here."""
        if outcome:
            # Freeing the containers matters more than saying why.
            with contextlib.suppress(OSError):
                self._save(formats.NOTE_FILE, outcome)
        if self._is_launched():
            self.runtime.kill(self.record, verdict.ENDED_BY_CLIENT)

    def forbid_start(self) -> None:
        """A submit that is still on its way then launches agents that run nothing."""
        with contextlib.suppress(FileExistsError):
            self._files.save(self.path(formats.LEADER_FILE), LeaderAddress(), replace=False)

    def is_start_forbidden(self) -> bool:
        leader = self._files.load(self.path(formats.LEADER_FILE), LeaderAddress)
        return leader == LeaderAddress() or not Records(self.runtime.store).is_stored(self.record)

    def see_off(self, seconds: float) -> None:
        """Give a finished run's application time to end by itself, and then end it."""
        if not self.await_end(seconds):
            self.end()
            self.await_end(seconds)

    def await_end(self, seconds: float) -> bool:
        deadline, pause = time.monotonic() + seconds, 0.05
        while self.is_live():
            if time.monotonic() > deadline:
                return False
            time.sleep(pause)
            pause = min(pause * 1.5, 0.5)
        return True

    def state(self) -> RunState | None:
        return self._files.load(self.path(formats.STATE_FILE), RunState)

    def _note(self) -> Outcome | None:
        return self._files.load(self.path(formats.NOTE_FILE), Outcome)

    def _is_launched(self) -> bool:
        if not self.record.application_id:
            self.record = self.record._replace(application_id=self.runtime.find_application(self.record))
        return bool(self.record.application_id)

    def _expired_claim(self) -> Outcome | None:
        expires = self.record.created + _CLAIM_EXPIRES_SECONDS
        message = "The submit was interrupted before it launched anything."
        return Outcome(Reason.NEVER_LAUNCHED, message, expires) if time.time() > expires else None

    def _abandoned_claim(self) -> Outcome | None:
        if not presence.submit_was_killed(self.runtime.settings.home, self.record.run_id) or self._is_launched():
            return None
        outcome = Outcome(Reason.NEVER_LAUNCHED, "The submit was killed before it launched anything.", time.time())
        with contextlib.suppress(OSError):
            self.forbid_start()
            if self.is_start_forbidden():
                self._save(formats.NOTE_FILE, outcome)
                return outcome
        return None

    def _judge(self, state: RunState | None, report: Report | None) -> Outcome:
        note, fault = self._note(), None
        if report and verdict.needs_explaining(state, note, report):
            fault = self.runtime.explain(self.record, report)
        self._refuse_if_deleted()
        outcome = verdict.without_leader(state, note, report, fault)
        if report:
            # A status must still be readable where nothing can be written, as in safe mode.
            with contextlib.suppress(OSError):
                self._files.delete(self.path(formats.LOGINS_FOLDER))
                self._save(_VERDICT_FILE, outcome)
        return outcome

    def _refuse_if_deleted(self) -> None:
        """Call it after reading the run's files, whose absence would otherwise pass for a failure."""
        if self.record.number and not Records(self.runtime.store).is_stored(self.record):
            raise JobNotFound(f"{self.record.name} was deleted.")

    def _save(self, name: str, outcome: Outcome) -> None:
        """Fails if the job has just been deleted, and does not make its folder again."""
        self._files.save(self.path(name), outcome, replace=True, via=self.runtime.store.root)
