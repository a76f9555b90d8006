"""The rules of a map: a pool whose trials are batches of files, and which counts and names the files."""

from typing import Iterable, List

from ...common.protocol import Outcome, Plan, Reason, RunState
from ...common.protocol.data import DataFile
from ...common.protocol.trials import FileCounts
from ...common.protocol.wording import FILES_FAILED
from .messages import Time
from .pool import Pool


class FilePool(Pool):
    def __init__(self, plan: Plan, tasks: Iterable[str], now: Time) -> None:
        super().__init__(plan, tasks, now)
        self._batch_size = (plan.pool and plan.pool.batch_size) or 1
        self._files: List[DataFile] = []
        self._done_before = self._succeeded = self._failed = 0

    def set_files(self, to_do: List[DataFile], done_before: int) -> int:
        """Takes the files, and returns the number of batches for `Listed`."""
        self._files, self._done_before = to_do, done_before
        return -(-len(to_do) // self._batch_size)

    def batch(self, number: int) -> List[DataFile]:
        return self._files[(number - 1) * self._batch_size : number * self._batch_size]

    def is_running(self, task: str) -> bool:
        return task in self._trials.of_task

    def state(self) -> RunState:
        running = sum(len(self.batch(number)) for number in self._trials.of_task.values())
        counts = FileCounts(self._total, self._done_before + self._succeeded, self._failed, running)
        return super().state()._replace(files=counts if self._is_listed else None)

    @property
    def _total(self) -> int:
        return self._done_before + len(self._files)

    def _label(self, number: int) -> str:
        first, *others = self.batch(number)
        return f"The batch from {first.path} to {others[-1].path}" if others else first.path or "The file"

    def _end_start(self, number: int, cause: Outcome) -> None:
        succeeded, failed = self._trials.succeeded, self._trials.failed
        super()._end_start(number, cause)
        self._succeeded += (self._trials.succeeded - succeeded) * len(self.batch(number))
        self._failed += (self._trials.failed - failed) * len(self.batch(number))

    def _complete(self) -> None:
        if self._trials.first_failure:
            self._fail_with(self._trials.first_failure)
        else:
            before = f", {self._done_before:,} of them before" if self._done_before else ""
            self._end_job(Reason.COMPLETED, f"All {self._total:,} files are done{before}.")

    def _fail_with(self, first: Outcome, remark: str = "") -> None:
        message = f"{self._failed:,} of {self._total:,}{FILES_FAILED}{first.message}{remark} --resume does the rest."
        self._end_with(first._replace(message=message, time=self._now.wall))
