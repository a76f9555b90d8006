"""Reading a sweep's trials: their parameters from the list, the running ones from the state, the rest from batches."""

from functools import cached_property

from ..common.protocol import Reason, RunState, State, TrialState
from ..common.protocol.trials import TRIALS_FILE, TrialList, TrialRecord, read_batches
from ..errors import InvalidInput, SubmarineError
from ..job import JobStatus, Trial
from .run import Run
from .status.reading import observe


class RunTrials:
    def __init__(self, run: Run) -> None:
        if not run.record.trials:
            raise InvalidInput(f"{run.record.name} is not a sweep, so it has no trials. See `submarine sweep --help`.")
        self._run = run
        self._total = run.record.trials
        self._results: dict[int, TrialRecord] = {}
        self._last_batch = 0

    @cached_property
    def listed(self) -> TrialList:
        listed = self._run.load(TRIALS_FILE, TrialList)
        if not listed:
            self._run.refuse_if_deleted()
            raise SubmarineError(f"The submit of {self._run.record.name} has not stored its trials.")
        return listed

    def records(self, state: RunState | None) -> dict[int, TrialRecord]:
        """Read the state first: a result is stored before the state that no longer has its trial."""
        for number, results in read_batches(self._run.runtime.store.files, self._run.path(""), self._last_batch):
            self._last_batch = number
            self._results |= {result.number: result for result in results}
        return {trial.number: trial for trial in (state.trials.begun if state and state.trials else ())} | self._results

    def find(self, number: int, state: RunState | None) -> TrialRecord:
        if not 1 <= number <= self._total:
            raise InvalidInput(f"{self._run.record.name} has no trial {number}. Its trials are 1 to {self._total}.")
        return self.records(state).get(number, TrialRecord(number, []))


def list_trials(run: Run) -> list[Trial]:
    trials, seen = RunTrials(run), observe(run)
    records, listed = trials.records(seen.state), trials.listed
    numbers = range(1, len(listed.values) + 1)
    return [_trial(records.get(n) or TrialRecord(n, []), listed.shown(n), seen.status) for n in numbers]


def _trial(record: TrialRecord, parameters: dict[str, str], job: JobStatus) -> Trial:
    if not record.starts:
        state = TrialState.SKIPPED if job.state.ended else TrialState.PENDING
        return Trial(number=record.number, parameters=parameters, state=state)
    if job.state.ended and not record.reason:
        # A master that was killed leaves its trials as they last were.
        has_failed = job.state != State.KILLED
        reason, ended = Reason.APPLICATION_FAILED if has_failed else Reason.KILLED, record.ended or job.ended
        record = record._replace(reason=reason, ended=ended, message="had no result when the job ended.")
    last = record.starts[-1]
    return Trial(
        number=record.number,
        parameters=parameters,
        state=record.state,
        metrics=record.metrics or {},
        metrics_error=record.metrics_fault,
        reason=Reason.of(record.reason) if record.reason else None,
        message=record.message and f"It {record.message}",
        exit_code=record.exit_code,
        attempts=len(record.starts),
        started=last.time,
        ended=record.ended,
        task=last.task,
        node=last.node,
        folder=last.folder,
    )
