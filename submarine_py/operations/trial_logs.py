"""Reads one trial's logs, which are separate files in the log folder of the container that ran it."""

from collections.abc import Sequence

from ..common.protocol import TaskState
from ..common.protocol.formats import Container
from ..common.protocol.trials import log_file
from ..errors import InvalidInput, SubmarineError
from ..runtimes.log_files import LogFile
from ..store import Records
from .logs import Logs
from .run import Run
from .trials import RunTrials


class TrialLogs(Logs):
    def __init__(self, run: Run, number: int, streams: Sequence[str], attempt: int | None, previous: bool) -> None:
        self._trials = RunTrials(run)
        super().__init__(run, None, False, streams, False)
        self._trial, self._label = self._trials.find(number, self._seen.state), f"trial-{number}"
        self._offsets = {(self._label, name): None for _, name in self._offsets}
        self._reads_earlier_attempt, starts = previous or attempt is not None, len(self._trial.starts)
        # This says which of the trial's starts is being read, counting from 1.
        self._start = starts - 1 if previous else max(starts, 1) if attempt is None else attempt
        if self._reads_earlier_attempt and not 1 <= self._start <= starts:
            raise InvalidInput(f"Trial {number} has had {starts} attempt(s), so there is no such one.")
        if self._trial.run_id:
            runs = Records(run.runtime.store).readable(run.record.name)
            if not (earlier := [record for record in runs if record.run_id == self._trial.run_id]):
                raise SubmarineError(f"Trial {number} ran in an earlier run of {run.record.name}, which was pruned.")
            self._files = run.runtime.log_files(earlier[0])

    def _has_ended(self) -> bool:
        has_ended = self._trial.reason or (self._reads_earlier_attempt and self._start < len(self._trial.starts))
        return bool(has_ended) or super()._has_ended()

    def _refresh(self) -> None:
        super()._refresh()
        self._trial = self._trials.find(self._trial.number, self._seen.state)

    def _move_to_next_containers(self) -> bool:
        if self._start >= len(self._trial.starts):
            return False
        self._start += 1
        self._offsets = dict.fromkeys(self._offsets, 0)
        return True

    def _find(self, task: str, name: str) -> LogFile | None:
        if not self._files or not self._trial.starts:
            return None
        start = self._trial.starts[self._start - 1]
        containers = [Container(start.container, start.node, start.node_http_port)] * start.ordinal
        known = TaskState(node=start.node, node_http_port=start.node_http_port, container=start.container)
        return self._files.find(start.task, known._replace(containers=containers), log_file(start.folder, name))

    def _started_tasks(self) -> set[str]:
        return {self._label} if self._trial.starts else set()
