"""The JSON files of a sweep: what is to be tried, and what became of each trial. Trials count from 1."""

import posixpath
import re
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from ..files import FileSystem
from .states import Reason, TrialState

# In a run's folder in the store.
TRIALS_FILE = "trials.json"
# In a trial's output folder.
METRICS_FILE = "metrics.json"
# A batch is written again and again until it has this many results.
BATCH_SIZE = 500


class TrialList(NamedTuple):
    """It may hold secrets, so it is private."""

    names: List[str]
    variables: List[str]
    # A row for each trial.
    values: List[List[str]]
    # The same with the secrets masked, if there are any.
    masked: Optional[List[List[str]]] = None
    # For a run that resumes, by trial: the output folders of the earlier runs' starts, the oldest first.
    earlier: Optional[Dict[str, List[str]]] = None
    # Ends the name of each output folder, and so keeps it apart from an earlier run's.
    suffix: str = ""

    def shown(self, number: int) -> Dict[str, str]:
        return dict(zip(self.names, (self.masked or self.values)[number - 1]))


class TrialStart(NamedTuple):
    # Names its folder in the checkpoint path, and its log files.
    folder: str
    time: float
    task: str
    # Which of the task's containers, counting from 1, and that container's address.
    ordinal: int
    container: Optional[str]
    node: Optional[str]
    node_http_port: Optional[str]


class TrialRecord(NamedTuple):
    """With a `reason`, it is the trial's one result. With only `ended`, the trial waits for a retry."""

    number: int
    starts: List[TrialStart]
    retries_used: int = 0
    ended: Optional[float] = None
    reason: Optional[str] = None
    # Follows "Trial N".
    message: str = ""
    exit_code: Optional[int] = None
    metrics: Optional[Dict[str, float]] = None
    metrics_fault: str = ""
    # Set if it is the result of an earlier run, which this one resumes.
    run_id: str = ""

    @property
    def state(self) -> TrialState:
        if self.reason:
            return TrialState(Reason.of(self.reason).state.value)
        return TrialState.PENDING if self.ended or not self.starts else TrialState.RUNNING


class TrialBatch(NamedTuple):
    results: List[TrialRecord]


class TrialProgress(NamedTuple):
    """In the state. Finished trials are only counted there, so that it stays small."""

    total: int
    succeeded: int
    failed: int
    begun: List[TrialRecord]

    @property
    def running(self) -> int:
        return sum(trial.ended is None for trial in self.begun)


def batch_file(number: int) -> str:
    """Batch 0 has the results that a run takes over from the one that it resumes."""
    return f"trials-{number}.json"


def read_batches(files: FileSystem, run_folder: str, first: int = 0) -> Iterator[Tuple[int, List[TrialRecord]]]:
    matches = (re.fullmatch(r"trials-(\d+)\.json", entry.name) for entry in files.list(run_folder))
    for number in sorted(int(match.group(1)) for match in matches if match and int(match.group(1)) >= first):
        batch = files.load(posixpath.join(run_folder, batch_file(number)), TrialBatch)
        yield number, batch.results if batch else []


def log_file(folder: str, name: str) -> str:
    return f"{folder}.{name}"
