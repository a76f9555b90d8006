"""Where each of a pool's trials is: waiting, begun, or counted with its result."""

from collections import deque
from typing import Callable, Deque, Dict, Iterable, Optional

from ...common.protocol import Outcome, Reason, TaskState
from ...common.protocol.trials import TrialProgress, TrialRecord, TrialStart
from ...common.protocol.wording import without_advice


class Trials:
    def __init__(self, retries: int, label: Callable[[int], str]) -> None:
        self._retries = retries
        self._label = label
        self._suffix = ""
        self.total = self.succeeded = self.failed = self.stopped = 0
        self.is_closed = False
        self.waiting: Deque[int] = deque()
        # The trials that have started and have no result yet, and the number of the trial that each task runs.
        self.begun: Dict[int, TrialRecord] = {}
        self.of_task: Dict[str, int] = {}
        self.first_failure: Optional[Outcome] = None

    @property
    def unfinished(self) -> int:
        return len(self.waiting) + len(self.of_task)

    def progress(self) -> TrialProgress:
        return TrialProgress(self.total, self.succeeded, self.failed, list(self.begun.values()), self.stopped)

    def set_list(self, total: Optional[int], results: Iterable[TrialRecord], suffix: str) -> None:
        finished = set()
        for result in results:
            finished.add(result.number)
            self.begun.pop(result.number, None)
            self._count(result, "")
        self.total, self.is_closed, self._suffix = total or 0, total is not None, suffix
        self.waiting.extend(n for n in range(1, self.total + 1) if n not in finished and n not in self.begun)

    def add(self) -> None:
        self.total += 1
        self.waiting.append(self.total)

    def close(self) -> None:
        self.is_closed = True

    def start_next(self, name: str, task: TaskState, now: float) -> TrialRecord:
        number = self.of_task[name] = self.waiting.popleft()
        before = self.begun.get(number, TrialRecord(number, []))
        # A start that was lost may still be writing, so no other ever has its folder.
        folder = f"trial-{number}{self._suffix}" + (f".{len(before.starts) + 1}" if before.starts else "")
        start = TrialStart(folder, now, name, len(task.containers), task.container, task.node, task.node_http_port)
        self.begun[number] = TrialRecord(number, [*before.starts, start], before.retries_used, rungs=before.rungs)
        return self.begun[number]

    def update(self, name: str, **fields: object) -> None:
        number = self.of_task[name]
        self.begun[number] = self.begun[number]._replace(**fields)  # type: ignore[arg-type]

    def end_start(self, number: int, cause: Outcome, may_retry: bool) -> Optional[TrialRecord]:
        """Returns the trial's result, unless it is to start again."""
        why_stopped = self.begun[number].why_stopped
        # A trial that was told to stop does not start again, however it then ends.
        if why_stopped and cause.reason != Reason.COMPLETED:
            cause, may_retry = cause._replace(reason=Reason.TRIAL_STOPPED, message=why_stopped), False
        trial = self.begun[number]._replace(ended=cause.time, message=without_advice(cause.message))
        cost = 0 if cause.reason == Reason.PREEMPTED else 1
        is_final = cause.reason in (Reason.COMPLETED, Reason.STOPPED, Reason.OUTPUTS_NOT_SAVED)
        if may_retry and not is_final and self._retries and trial.retries_used + cost <= self._retries:
            self.begun[number] = trial._replace(retries_used=trial.retries_used + cost)
            self.waiting.appendleft(number)
            return None
        del self.begun[number]
        result = trial._replace(reason=cause.reason)
        self._count(result, cause.stderr)
        return result

    def _count(self, result: TrialRecord, stderr: str) -> None:
        if result.reason == Reason.COMPLETED:
            self.succeeded += 1
        elif result.reason == Reason.TRIAL_STOPPED:
            self.stopped += 1
        elif result.reason != Reason.STOPPED:
            self.failed += 1
            message, task = f"{self._label(result.number)} {result.message}", result.starts[-1].task
            failure = Outcome(str(result.reason), message, result.ended or 0, task, result.exit_code, stderr)
            self.first_failure = self.first_failure or failure
