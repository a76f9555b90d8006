"""Reads and follows a run's logs. Each file has an offset, so no byte is repeated or dropped."""

import logging
import re
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence

from .. import settings
from ..common.protocol import TaskState, formats, name_list
from ..common.protocol.formats import Container
from ..common.protocol.trials import log_file
from ..errors import ClusterUnavailable, InvalidInput, SubmarineError
from ..job import LogChunk
from ..runtimes.base import APPLICATION_MASTER, LogFile
from ..store import Records
from .error_translation import Outage, is_outage, translate_errors
from .following import Follower
from .lookup import find_task
from .renew import Renewer
from .run import Run
from .trials import RunTrials

log = logging.getLogger(__name__)
_STREAM_FILES = {"stdout": formats.STDOUT_LOG, "stderr": formats.STDERR_LOG}
# Between a job's end and the aggregation of its logs on HDFS, a node may refuse to serve them.
_AGGREGATION_SECONDS = 60
_DIAGNOSIS = (formats.AGENT_LOG, formats.ENGINE_LOG, "prelaunch.err")
_FIRST_TAIL_BYTES = 64 * 1024


class Logs:
    def __init__(
        self,
        run: Run,
        instance: str | None,
        all_tasks: bool,
        streams: Sequence[str],
        diagnose: bool,
        attempt: int | None = None,
        previous: bool = False,
    ) -> None:
        self._run = run
        self._renewer, self._follower = Renewer(run), Follower(run)
        self._seen = seen = self._follower.observe()
        self._told_waste: tuple[object, ...] = ()
        self._files = run.runtime.log_files(run.record) if run.record.application_id else None
        tasks = [task.name for task in seen.status.tasks] or (self._files.tasks() if self._files else [])
        if not all_tasks and (tasks or instance or not diagnose):
            tasks = [find_task(seen.status, instance, tasks)]
        self._reads_earlier_attempt = previous or attempt is not None
        # This says which of each task's containers is being read, counting from 1.
        self._containers = {task: len(self._state_of(task).containers) for task in tasks}
        if self._reads_earlier_attempt:
            self._containers = self._earlier_containers(attempt)
            tasks = list(self._containers)
        names = _DIAGNOSIS if diagnose else [_STREAM_FILES[stream] for stream in streams]
        self._offsets: dict[tuple[str, str], int | None] = {(task, name): None for task in tasks for name in names}
        self._complete: set[tuple[str, str]] = set()
        if diagnose and self._files:
            self._offsets |= {(APPLICATION_MASTER, name): None for name in self._files.master_files}

    def read(self, follow: bool, tail: int | None) -> Iterator[LogChunk]:
        outage_limit = self._run.runtime.settings.get(settings.OUTAGE_LIMIT) if follow else _AGGREGATION_SECONDS
        outage = Outage(outage_limit, logging.DEBUG)
        began, ended_at, pause, announced = time.monotonic(), None, 0.1, False
        while True:
            try:
                with translate_errors():
                    # This is checked before reading, so that the last pass sees all that the tasks wrote.
                    ended = self._has_ended()
                    if follow:
                        self._warn_of_waste()
                    if self._files:
                        self._files.job_is_live = follow and not ended
                    missing = yield from self._read_files(tail, again=follow)
                    if follow and not self._reads_earlier_attempt and self._move_to_next_containers():
                        continue
                    ended_at = ended_at or (time.monotonic() if ended else None)
                    if (ended or not follow) and not self._is_worth_waiting(missing, ended_at):
                        return self._report_missing(missing)
                    if missing and not announced and not ended:
                        announced = True
                        log.info("Waiting for %s to start.", name_list({task for task, _ in missing}))
                    self._follower.sleep(pause)
                    pause = min(0.2 + (time.monotonic() - began) / 30, 2)
                    self._refresh()
                    outage.began = None
            except SubmarineError as error:
                is_temporary = is_outage(error) if follow else isinstance(error, ClusterUnavailable)
                if not is_temporary or outage.is_too_long(error):
                    raise
                time.sleep(1)

    def _warn_of_waste(self) -> None:
        """Whoever follows a silent log learns why it is silent."""
        status = self._seen.status
        waste = status.stalled_since, status.gpus_idle_since
        if any(waste) and waste != self._told_waste:
            log.warning("%s", status.message)
        self._told_waste = waste

    def _has_ended(self) -> bool:
        return self._seen.status.state.ended

    def _refresh(self) -> None:
        self._seen = self._follower.observe()
        self._renewer.renew_if_due(self._seen.status)
        if not self._files and self._run.record.application_id:
            self._files = self._run.runtime.log_files(self._run.record)

    def _state_of(self, task: str) -> TaskState:
        return (self._seen.state.tasks.get(task) if self._seen.state else None) or TaskState()

    def _earlier_containers(self, attempt: int | None) -> dict[str, int]:
        """The number of each task's container in that attempt or, with no attempt, of the last one that it lost."""
        status = self._seen.status
        if attempt is not None and not 1 <= attempt <= status.attempt:
            raise InvalidInput(f"{status.name} has no attempt {attempt}. Its latest is attempt {status.attempt}.")

        def number(task: TaskState) -> int:
            if attempt is None:
                return _lost_containers(task)
            return sum(container.attempt <= attempt for container in task.containers)

        found = {task: count for task in self._containers if (count := number(self._state_of(task))) > 0}
        if not found:
            which = "earlier container" if attempt is None else f"container in attempt {attempt}"
            raise InvalidInput(
                f"{name_list(self._containers)} had no {which}. A container's log has all the attempts that ran in it."
            )
        return found

    def _move_to_next_containers(self) -> bool:
        """Moves on to replacement containers. Call it only after a pass that began once the old ones had ended."""
        behind = [task for task, number in self._containers.items() if number < len(self._state_of(task).containers)]
        for task in behind:
            self._containers[task] += 1
        self._offsets |= {key: 0 for key, offset in self._offsets.items() if key[0] in behind and offset is not None}
        return bool(behind)

    def _read_files(self, tail: int | None, again: bool) -> Generator[LogChunk, None, list[tuple[str, str]]]:
        missing = []
        for key, offset in self._offsets.items():
            if key in self._complete and not again:
                continue
            file = self._find(*key)
            if not file:
                missing.append(key)
                continue
            position = offset if offset is not None else 0 if tail is None else _start_of_last_lines(file, tail)
            self._offsets[key] = position
            for data in file.read(position) if file.size > position else ():
                self._offsets[key] = position = position + len(data)
                yield LogChunk(task=key[0], file=key[1], data=data)
            self._complete.add(key)
        # The master's files and YARN's own are optional, so they never count as missing.
        expected = [key for key in missing if key[1] in (*_STREAM_FILES.values(), formats.AGENT_LOG)]
        return [key for key in expected if key[0] != APPLICATION_MASTER]

    def _find(self, task: str, name: str) -> LogFile | None:
        seen = self._seen
        known, number = self._state_of(task), self._containers.get(task, 0)
        if known.containers and not number:
            return None  # Its first container has only just come, and is read from the next pass on.
        is_gone = 0 < number <= _lost_containers(known)
        if is_gone:
            container = known.containers[number - 1]
            known = TaskState(node=container.node, node_http_port=container.node_http_port, container=container.id)
            known = known._replace(containers=self._state_of(task).containers[:number])
        # Finding a task that has no agent yet means reading the master's log, which costs too much for every poll.
        awaited = self._run.record.roles and not seen.status.state.ended and not known.ip and not is_gone
        if not self._files or (awaited and task != APPLICATION_MASTER):
            return None
        return self._files.find(task, known, name)

    def _started_tasks(self) -> set[str]:
        return {name for name, task in self._seen.state.tasks.items() if task.ip} if self._seen.state else set()

    def _is_worth_waiting(self, missing: list[tuple[str, str]], ended_at: float | None) -> bool:
        ran = self._started_tasks()
        in_time = ended_at is not None and time.monotonic() - ended_at < _AGGREGATION_SECONDS
        return bool(in_time and self._files and ran & {task for task, _ in missing} and self._files.may_still_come())

    def _report_missing(self, missing: list[tuple[str, str]]) -> None:
        if not missing:
            return
        status = self._seen.status
        why = (self._files.why_missing() if self._files else "") or f"The job is {status.state}: {status.message}"
        message = f"There are no logs of {name_list({task for task, _ in missing})}"
        message += f". {why}" if status.state.ended else f" yet. {why} Use -f to wait for them."
        if all(offset is None for offset in self._offsets.values()):
            raise SubmarineError(message)
        log.warning("%s", message)


class TrialLogs(Logs):
    def __init__(self, run: Run, name: int | str, streams: Sequence[str], attempt: int | None, previous: bool) -> None:
        self._trials = RunTrials(run)
        super().__init__(run, None, False, streams, False)
        self._trial = self._trials.find(name, self._seen.state)
        number, self._label = self._trial.number, f"trial-{self._trial.number}"
        self._offsets = {(self._label, file): None for _, file in self._offsets}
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
        before = self._seen.state
        super()._refresh()
        state, number = self._seen.state, self._trial.number
        # A trial that has begun is in the state until it has a result, so the store is read only when it may have one.
        begun = [each for each in (state.trials.begun if state and state.trials else ()) if each.number == number]
        if begun or state != before:
            self._trial = begun[0] if begun else self._trials.find(number, state)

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


def _lost_containers(task: TaskState) -> int:
    return len(task.containers) - 1 if task.node else len(task.containers)


def _start_of_last_lines(file: LogFile, lines: int) -> int:
    window = _FIRST_TAIL_BYTES
    while lines:
        start = position = max(0, file.size - window)
        line_starts = deque([0] if start == 0 else [], maxlen=lines)
        for data in file.read(start):
            # A line end in the last place starts no further line.
            counted = data[: max(0, file.size - 1 - position)]
            line_starts.extend(position + found.end() for found in re.finditer(b"\n", counted))
            position += len(data)
            if position >= file.size:
                break
        if len(line_starts) == lines or start == 0:
            return line_starts[0]
        window *= 16
    return file.size
