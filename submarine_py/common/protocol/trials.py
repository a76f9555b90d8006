"""The JSON files of a sweep: what is to be tried, and what became of each trial. Trials count from 1."""

import math
import posixpath
import re
import sys
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from ..files import FileSystem, FormatError
from ..refusals import Refusal
from .states import Reason, TrialState

# These are in a run's folder in the store.
TRIALS_FILE = "trials.json"
TRIALS_TO_STOP_FILE = "stop-trials.json"
BEST = "best"
# A batch is written again and again until it has this many results.
BATCH_SIZE = 500
MAX_BATCH_BYTES = 64 * 2**20
# Batch 0 may hold the results of all the trials.
MAX_RESUMED_BYTES = 512 * 2**20
# This is in the year 5138, which every reader can still show as a date.
_LAST_TIME = 1e11


class TrialList(NamedTuple):
    """The parameters of a sweep's trials. They may hold secrets, so the file is private."""

    names: List[str]
    variables: List[str]
    # A row for each trial.
    values: List[List[str]]
    # The same rows with the secrets masked, if there are any.
    masked: Optional[List[List[str]]] = None
    # For a run that resumes, by trial: the output folders of the earlier runs' starts, the oldest first.
    earlier: Optional[Dict[str, List[str]]] = None
    # This ends the name of each output folder, to keep it apart from an earlier run's.
    suffix: str = ""

    def shown(self, number: int) -> Dict[str, str]:
        rows = self.values if self.masked is None else self.masked
        if not 1 <= number <= len(rows) == len(self.values) or not (
            len(set(self.names)) == len(self.names) == len(self.variables)
            and len(self.names) == len(rows[number - 1]) == len(self.values[number - 1])
        ):
            raise FormatError(f"Cannot read trial {number} in the run's {TRIALS_FILE}: it is damaged.")
        return dict(zip(self.names, rows[number - 1]))


class Objective(NamedTuple):
    metric: str
    maximize: bool
    stops_early: bool = False
    min_steps: Optional[float] = None

    def loss(self, score: float) -> float:
        """Turns a score into a number of which less is better. NaN is the worst."""
        return math.inf if math.isnan(score) else -score if self.maximize else score


class TrialsToStop(NamedTuple):
    numbers: List[int]


class TrialStart(NamedTuple):
    # The name of its folder in the checkpoint path, and of its log files.
    folder: str
    time: float
    task: str
    # Which of the task's containers, counting from 1, and that container's address.
    ordinal: int
    container: Optional[str]
    node: Optional[str]
    node_http_port: Optional[str]


class TrialRecord(NamedTuple):
    """What became of a trial. With a `reason`, this is its result. With only `ended`, it waits for a retry."""

    number: int
    starts: List[TrialStart]
    retries_used: int = 0
    ended: Optional[float] = None
    reason: Optional[str] = None
    # The words that follow "Trial N".
    message: str = ""
    exit_code: Optional[int] = None
    metrics: Optional[Dict[str, float]] = None
    metrics_fault: str = ""
    # This is set if the result is from an earlier run, which this one resumes.
    run_id: str = ""
    # Its score at each rung of early stopping that it has reached.
    rungs: Sequence[float] = ()
    # Once it has been told to stop alone: the words that follow "Trial N".
    why_stopped: str = ""

    @property
    def state(self) -> TrialState:
        if self.reason == Reason.TRIAL_STOPPED:
            return TrialState.STOPPED
        if self.reason:
            # A job may end as UNKNOWN, and a trial may not.
            return TrialState.__members__.get(Reason.of(self.reason).state.value, TrialState.FAILED)
        return TrialState.PENDING if self.ended or not self.starts else TrialState.RUNNING


class TrialBatch(NamedTuple):
    results: List[TrialRecord]


class TrialProgress(NamedTuple):
    """A sweep's progress, in the run's state. Finished trials are only counted, so that the state stays small."""

    total: int
    succeeded: int
    failed: int
    begun: List[TrialRecord]
    stopped: int = 0
    # The step of the first rung of early stopping.
    first_rung: Optional[float] = None

    @property
    def running(self) -> int:
        return sum(trial.ended is None for trial in self.begun)


class FileCounts(NamedTuple):
    """A map's progress. The files that an earlier run did count as succeeded."""

    total: int
    succeeded: int
    failed: int
    running: int


def ranked(trials: Iterable[TrialRecord], objective: Objective) -> List[TrialRecord]:
    """The trials that have a score, the best first. One that failed or was stopped must not pass for the best."""
    order = {TrialState.SUCCEEDED: 0, TrialState.RUNNING: 1, TrialState.STOPPED: 2}

    def place(trial: TrialRecord) -> Tuple[bool, int, float, int]:
        score = (trial.metrics or {})[objective.metric]
        return math.isnan(score), order.get(trial.state, len(order)), objective.loss(score), trial.number

    return sorted((trial for trial in trials if objective.metric in (trial.metrics or {})), key=place)


def best_of(job: str, trials: Iterable[TrialRecord], objective: Optional[Objective]) -> TrialRecord:
    if not objective:
        raise Refusal(f"{job} has no best trial, since it was submitted with no --metric and --goal.")
    for trial in ranked(trials, objective)[:1]:
        if trial.state == TrialState.SUCCEEDED and not math.isnan((trial.metrics or {})[objective.metric]):
            return trial
    raise Refusal(f"{job} has no best trial: none has succeeded with a number for {objective.metric}.")


def batch_file(number: int) -> str:
    """Returns a batch's file name. Batch 0 has the results that a run takes over from the one that it resumes."""
    return f"trials-{number}.json"


def read_batches(files: FileSystem, run_folder: str, first: int = 0) -> Iterator[Tuple[int, List[TrialRecord]]]:
    matches = ((re.fullmatch(r"trials-(0|[1-9][0-9]*)\.json", entry.name), entry) for entry in files.list(run_folder))
    sizes = {int(match.group(1)): entry.size for match, entry in matches if match}
    for number in sorted(number for number in sizes if number >= first):
        path, limit = posixpath.join(run_folder, batch_file(number)), MAX_BATCH_BYTES if number else MAX_RESUMED_BYTES
        if sizes[number] > limit:
            raise FormatError(f"Cannot read {path}: it is over the limit of {limit >> 20} MiB.")
        results = (files.load(path, TrialBatch) or TrialBatch([])).results
        if not all(map(_is_valid, results)):
            raise FormatError(f"Cannot read {path}: it is damaged.")
        yield number, results


def _is_valid(result: TrialRecord) -> bool:
    times = [result.ended or 0, *(start.time for start in result.starts)]
    whole_numbers = [value for value in (result.metrics or {}).values() if isinstance(value, int)]
    return (
        result.number >= 1
        and bool(result.reason)
        and all(0 <= time <= _LAST_TIME for time in times)
        and all(abs(value) <= sys.float_info.max for value in whole_numbers)
    )


def log_file(folder: str, name: str) -> str:
    return f"{folder}.{name}"
