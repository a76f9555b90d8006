"""One run of a job, and its status: from the record, the leader's state and the runtime's report."""

import contextlib
import difflib
import posixpath
import time
from dataclasses import dataclass
from typing import Self

from ..agent import formats
from ..agent.formats import Outcome, RunState
from ..errors import JobNotFound
from ..job.model import is_name
from ..job.status import JobStatus, Reason
from ..runtimes.base import Phase, Report, Runtime
from ..staging.records import Record, Records
from . import verdict
from .summary import summarize

# How the run ended, where that took the runtime's report to tell. It outlives that report.
_VERDICT_FILE = "verdict.json"
_CLAIM_EXPIRES_SECONDS = 600


@dataclass(frozen=True)
class Observation:
    status: JobStatus
    state: RunState | None
    report: Report | None
    """None where the status needed none."""


class Run:
    def __init__(self, runtime: Runtime, record: Record) -> None:
        self.runtime = runtime
        self.record = record
        self._files = runtime.store.files
        self._folder = runtime.store.run_folder(record.name, record.run_id)

    @classmethod
    def find(cls, runtime: Runtime, job: str | JobStatus) -> Self:
        """The latest run of a name, or the very run that a status is of."""
        records = Records(runtime.store)
        name = job if isinstance(job, str) else job.name
        record = records.latest(name) if is_name(name) else None
        while record and isinstance(job, JobStatus) and record.run_id != job.run_id:
            record = records.read(name, record.number - 1)
        if not record:
            near = difflib.get_close_matches(name.lower(), [n for n in records.names() if n != name], n=3)
            hint = f" Did you mean {' or '.join(near)}?" if near else ""
            raise JobNotFound(f"{runtime.user} has no job named {name!r} on {runtime.location}.{hint}")
        return cls(runtime, record)

    def path(self, name: str) -> str:
        return posixpath.join(self._folder, name)

    def status(self) -> JobStatus:
        return self.observe().status

    def observe(self) -> Observation:
        state = self._state()
        report = None
        outcome = verdict.leaders_own(state) or self._files.load(self.path(_VERDICT_FILE), Outcome)
        if not self._is_launched():
            outcome = outcome or self._expired_claim()
        elif not outcome:
            report = self.runtime.report(self.record)
            if not (report and report.live):
                # The leader may have finished since the first look.
                state = self._state()
                outcome = verdict.leaders_own(state) or self._judge(state, report)
        return Observation(summarize(self.runtime, self.record, state, report, outcome), state, report)

    def is_live(self) -> bool:
        """Whether the runtime still holds anything for it, which can outlast the job's outcome."""
        report = self.runtime.report(self.record) if self._is_launched() else None
        return bool(report and report.live)

    def end(self, outcome: Outcome | None = None) -> None:
        """Kill what is left, for a reason that is already stored or is given here."""
        if outcome:
            self._files.save(self.path(formats.NOTE_FILE), outcome, replace=True)
        if self._is_launched():
            self.runtime.kill(self.record, verdict.ENDED_BY_CLIENT)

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

    def _state(self) -> RunState | None:
        return self._files.load(self.path(formats.STATE_FILE), RunState)

    def _is_launched(self) -> bool:
        if not self.record.application_id:
            self.record = self.record._replace(application_id=self.runtime.find_application(self.record))
        return bool(self.record.application_id)

    def _expired_claim(self) -> Outcome | None:
        expires = self.record.created + _CLAIM_EXPIRES_SECONDS
        message = "The submit was interrupted before it launched anything."
        return Outcome(Reason.NEVER_LAUNCHED, message, expires) if time.time() > expires else None

    def _judge(self, state: RunState | None, report: Report | None) -> Outcome:
        note = self._files.load(self.path(formats.NOTE_FILE), Outcome)
        fault = self.runtime.explain(self.record, report) if report and report.phase == Phase.FAILED else None
        outcome = verdict.without_leader(state, note, report, fault)
        if report:
            # A status must still be readable where nothing can be written, as in safe mode.
            with contextlib.suppress(OSError):
                self._files.save(self.path(_VERDICT_FILE), outcome, replace=False)
        return outcome
