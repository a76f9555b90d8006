"""A sweep's trials: the list that a submit stores, and each trial's progress from the state and stored results."""

import contextlib
import logging
import time
from collections import defaultdict, deque
from dataclasses import replace
from functools import cached_property

from ..common.files import documents
from ..common.protocol import Reason, RunState, State, StorePath, TrialState
from ..common.protocol.trials import (
    TRIALS_FILE,
    TRIALS_TO_STOP_FILE,
    Objective,
    TrialBatch,
    TrialList,
    TrialRecord,
    TrialsToStop,
    batch_file,
    best_of,
    ranked,
    read_batches,
)
from ..errors import ClusterUnavailable, InvalidInput, SubmarineError
from ..job import Job, JobStatus, Sweep, Trial, placeholders, secrets
from ..runtimes import Runtime
from ..store import Records
from .run import Run
from .status.reading import observe

log = logging.getLogger(__name__)
_STOP_MARGIN_SECONDS = 300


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
        """The started trials, by number. Read `state` first, since a result is stored before its trial leaves that."""
        for number, results in read_batches(self._run.runtime.store.files, self._run.path(""), self._last_batch):
            self._last_batch = number
            self._results |= {result.number: result for result in results}
        return {trial.number: trial for trial in (state.trials.begun if state and state.trials else ())} | self._results

    def find(self, number: int | str, state: RunState | None) -> TrialRecord:
        if isinstance(number, str):
            return best_of(self._run.record.name, self.records(state).values(), self._run.record.objective)
        if not 1 <= number <= self._total:
            raise InvalidInput(f"{self._run.record.name} has no trial {number}. Its trials are 1 to {self._total}.")
        return self.records(state).get(number, TrialRecord(number, []))


def list_trials(run: Run) -> list[Trial]:
    trials, seen = RunTrials(run), observe(run)
    records, listed = trials.records(seen.state), trials.listed
    numbers = range(1, len(listed.values) + 1)
    found = [_trial(records.get(n) or TrialRecord(n, []), listed.shown(n), seen.status) for n in numbers]
    if objective := run.record.objective:
        for rank, record in enumerate(ranked((records[n] for n in numbers if n in records), objective), 1):
            trial = found[record.number - 1]
            score_first = {objective.metric: trial.metrics[objective.metric]} | trial.metrics
            found[record.number - 1] = replace(trial, rank=rank, metrics=score_first)
    return found


def stop_trial(run: Run, name: int | str, grace: float | None) -> JobStatus:
    """Stops one trial, and returns once it has its result."""
    from .agents import Agents

    trials, seen = RunTrials(run), observe(run)
    trial = trials.find(name, seen.state)
    if not trial.reason and not seen.status.state.ended:
        before = run.load(TRIALS_TO_STOP_FILE, TrialsToStop) or TrialsToStop([])
        # If the master is out of reach, or is replaced, it finds the request in the store.
        run.save(TRIALS_TO_STOP_FILE, TrialsToStop([*before.numbers, trial.number]))
        with contextlib.suppress(ClusterUnavailable):
            if seen.state:
                Agents(run).tell_coordinator("stop trial", number=trial.number, grace=grace)
    deadline = time.monotonic() + max(grace or 0, run.record.stop_grace) + _STOP_MARGIN_SECONDS
    while seen.state and not seen.status.state.ended and not trials.find(trial.number, seen.state).reason:
        if time.monotonic() > deadline:
            raise SubmarineError(
                f"Trial {trial.number} was told to stop, but has not ended yet. See `submarine trials`."
            )
        time.sleep(0.5)
        seen = observe(run)
    return seen.status


def objective_of(sweep: Sweep) -> Objective | None:
    return (
        Objective(sweep.metric, sweep.goal == "max", bool(sweep.early_stop), sweep.min_steps) if sweep.metric else None
    )


def _trial(record: TrialRecord, parameters: dict[str, str], job: JobStatus) -> Trial:
    if not record.starts:
        state = TrialState.SKIPPED if job.state.ended else TrialState.PENDING
        return Trial(number=record.number, parameters=parameters, state=record.state if record.reason else state)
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


def trial_list_of(sweep: Sweep) -> TrialList:
    names = sweep.names
    values = [[trial[name] for name in names] for trial in sweep.trials]
    hidden = list(map(secrets.is_secret, names))
    shown = {value: secrets.mask_text(value) for value in {value for row in values for value in row}}
    masked = [
        [secrets.MASK if hide else shown[value] for hide, value in zip(hidden, row, strict=True)] for row in values
    ]
    return TrialList(names, list(map(placeholders.variable_of, names)), values, None if masked == values else masked)


def trial_files(runtime: Runtime, job: Job, sweep: Sweep, run_id: str, outputs: StorePath | None) -> dict[str, bytes]:
    """The sweep's files for the run's folder, by name. Call it while the run holds the job's name."""
    listed = trial_list_of(sweep)
    before = _resumed_run(runtime, job.name, run_id) if job.resume else None
    if job.resume:
        listed = listed._replace(suffix=f".r{run_id[-6:]}")
    if not before:
        return {TRIALS_FILE: documents.encode(listed)}
    if before.record.outputs != outputs:
        raise InvalidInput(
            f"The last run of {job.name} has its outputs in {before.record.checkpoint_path}. To resume it, give the "
            "same --checkpoint-path as then."
        )
    trials, results, earlier = RunTrials(before), [], {}
    records, old = trials.records(before.state()), trials.listed
    # Trials are matched by their parameters, so the grid may have grown since.
    numbers = defaultdict[frozenset[tuple[str, str]], deque[int]](deque)
    for number, row in enumerate(old.values, 1):
        numbers[frozenset(zip(old.variables, row, strict=True))].append(number)
    for number, row in enumerate(listed.values, 1):
        if not (alike := numbers[frozenset(zip(listed.variables, row, strict=True))]):
            continue
        record = records.get(old_number := alike.popleft())
        if record and record.reason in (Reason.COMPLETED, Reason.TRIAL_STOPPED):
            # Scores at the rungs of another rule must not count at these.
            rungs = record.rungs if before.record.objective == objective_of(sweep) else ()
            results.append(record._replace(number=number, rungs=rungs, run_id=record.run_id or before.record.run_id))
        else:
            folders = [start.folder for start in record.starts] if record else []
            earlier[str(number)] = (old.earlier or {}).get(str(old_number), []) + folders
    log.info("Resuming: %d of the %d trials have succeeded before, or were stopped.", len(results), len(listed.values))
    listed = listed._replace(earlier={number: folders for number, folders in earlier.items() if folders})
    return {batch_file(0): documents.encode(TrialBatch(results)), TRIALS_FILE: documents.encode(listed)}


def _resumed_run(runtime: Runtime, name: str, run_id: str) -> Run | None:
    """The latest earlier run that stored its trials. A killed submit may have left only a record."""
    runs = (Run(runtime, record) for record in Records(runtime.store).history(name) if record.run_id != run_id)
    for run in runs:
        if not run.record.trials:
            return None
        if runtime.store.files.stat(run.path(TRIALS_FILE)):
            return run
    return None
