"""Samples what a task uses and whether it shows progress, for the reports that its coordinator judges."""

import asyncio
import contextlib
import itertools
import math
import os
import resource
import time
from typing import Callable, Dict, Iterator, List, Optional, Sequence, Tuple

from ..common.files import Json
from ..common.protocol import Plan, RolePlan, formats
from ..common.protocol.activity import Use
from ..common.system import process_tree
from ..common.system.processes import Processes
from ..common.system.waiting import in_thread
from . import usage
from .outputs.folders import Outputs

_FIRST_PAUSE_SECONDS, _USUAL_PAUSE_SECONDS = 0.5, 5
# Each pause is this many times the work of a sample, which grows with the node's processes.
_PAUSE_FOR_WORK = 500
_REPORTS_A_SECOND = 200
# The pause between two looks at the files, and between two at the GPUs, which cost more.
_LOOK_SECONDS = 15
_MOST_FILES = 5000
# Libraries that only poll read and write less than this.
_DATA_BYTES_A_SECOND = 64 * 1024
_LOGS = (formats.STDOUT_LOG, formats.STDERR_LOG)


class Activity:
    def __init__(self, plan: Plan, role: RolePlan, processes: Processes, outputs: Outputs) -> None:
        self._plan = plan
        self._role = role
        self._processes = processes
        self._outputs = outputs
        notices = filter(None, (plan.limits.stall_notice, plan.limits.idle_gpu_notice))
        self._look_seconds = min([_LOOK_SECONDS, *(seconds / 5 for seconds in notices)])
        self._progress: Optional[_Progress] = None
        self.peak_memory = 0
        self._began, self._cpu_before = time.monotonic(), 0.0
        # For each GPU: its percentages summed up, their number, and when it was last in use.
        self._gpus: Dict[str, Tuple[float, int, float]] = {}
        self._next_gpu_look = self._gpu_look = 0.0

    def begin_attempt(self) -> None:
        self._began, self._gpus = time.monotonic(), {}
        self._cpu_before = usage.cpu_seconds(process_tree.descendants())

    @contextlib.contextmanager
    def working(self, *logs: str) -> Iterator[None]:
        """Marks a command, a trial or a call. Only within one can a task be stalled."""
        self._progress = _Progress(logs or _LOGS, self._outputs.path)
        try:
            yield
        finally:
            self._progress = None

    def ignore_io(self, seconds: float) -> None:
        """Keeps what the processes write at the agent's own request from passing for progress."""
        if self._progress:
            self._progress.ignores_io_until = time.monotonic() + seconds

    async def keep_reporting(self, env: Dict[str, str], send: Callable[..., None]) -> None:
        pause = min(_FIRST_PAUSE_SECONDS, self._look_seconds)
        while True:
            await asyncio.sleep(pause)
            progress = self._progress
            running, cost = await in_thread(self._sample, progress)
            if self._role.gpus and time.monotonic() >= self._next_gpu_look:
                self._note_gpus(await usage.measure_gpus(self._processes, env))
            silent = progress.silent_seconds if progress and progress is self._progress else 0
            send("report", silent_seconds=silent, idle_gpu_seconds=self._idle_seconds(), **self.report(running))
            usual = max(min(pause * 1.5, _USUAL_PAUSE_SECONDS), cost * _PAUSE_FOR_WORK)
            pause = max(min(usual, self._look_seconds), self._plan.task_count / _REPORTS_A_SECOND)

    def report(self, running: Optional[List[process_tree.Process]] = None) -> Json:
        running = process_tree.descendants() if running is None else running
        # The kernel keeps the peak of each process that has ended, which the samples may have missed.
        largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        self.peak_memory = max(self.peak_memory, largest, usage.memory_of(running))
        seconds = max(time.monotonic() - self._began, 0.01)
        cores = max(usage.cpu_seconds(running) - self._cpu_before, 0) / seconds
        percents = sorted((round(total / count, 1) for total, count, _ in self._gpus.values()), reverse=True)
        return {"use": Use(self.peak_memory, round(seconds, 1), round(cores, 2), percents[: self._role.gpus])}

    def _sample(self, progress: Optional["_Progress"]) -> Tuple[List[process_tree.Process], float]:
        """Returns the task's processes, and the processor time that it took to find them."""
        began = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
        running = process_tree.descendants()
        cost = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID) - began
        if progress and self._plan.limits.stall_notice and time.monotonic() >= progress.looked + self._look_seconds:
            progress.look(running, self._outputs.is_uploading)
        return running, cost

    def _note_gpus(self, gpus: List[Json]) -> None:
        now = self._gpu_look = time.monotonic()
        self._next_gpu_look = now + self._look_seconds
        percents = {gpu["index"]: gpu["percent"] for gpu in gpus if gpu["percent"] is not None}
        for index in {*self._gpus, *percents}:
            total, count, used = self._gpus.get(index, (0, 0, now))
            # A GPU whose use cannot be read is not known to be idle.
            is_read = index in percents
            used = used if is_read and not percents[index] else now
            self._gpus[index] = total + percents.get(index, 0), count + is_read, used

    def _idle_seconds(self) -> List[float]:
        """Where the node shows more GPUs than the task has, those that were used last count as the task's."""
        return sorted(self._gpu_look - used for _, _, used in self._gpus.values())[: self._role.gpus]


class _Progress:
    """The signs that one command gets on: output, changed files, data that it reads or writes, and uploads."""

    def __init__(self, logs: Sequence[str], output_folder: str) -> None:
        self._logs = logs
        self._output_folder = output_folder
        self.looked = self._shown = time.monotonic()
        self.ignores_io_until = -math.inf
        self._marks: object = None
        self._files: Optional[int] = None
        self._moved = self._stored = 0

    @property
    def silent_seconds(self) -> float:
        return self.looked - self._shown

    def look(self, running: List[process_tree.Process], is_uploading: bool) -> None:
        now, paths = time.monotonic(), [os.path.join(os.environ["LOG_DIR"], name) for name in self._logs]
        marks = [_version(path) for path in (*paths, formats.READ_MARK)]
        counts = [_io_of(process.pid) for process in running]
        moved, stored = sum(each[0] for each in counts), sum(each[1] for each in counts)
        has_io = stored > self._stored or moved - self._moved > _DATA_BYTES_A_SECOND * max(now - self.looked, 1)
        has_sign = is_uploading or marks != self._marks or (has_io and self.looked > self.ignores_io_until)
        # The walk costs most, so it is left out while there are other signs. Its first result counts as a change.
        files = None if has_sign else hash(tuple(itertools.islice(self._file_versions(), _MOST_FILES)))
        if has_sign or files != self._files:
            self._shown = now
        self.looked, self._marks, self._files, self._moved, self._stored = now, marks, files, moved, stored

    def _file_versions(self) -> Iterator[Tuple[int, ...]]:
        folders = [".", self._output_folder]
        while folders:
            with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in (entry for entry in entries if not entry.name.startswith("__submarine")):
                    yield _version(entry.path)
                    folders += [entry.path] if entry.is_dir(follow_symlinks=False) else []


def _version(path: str) -> Tuple[int, ...]:
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        return status.st_mtime_ns, status.st_size
    return ()


def _io_of(pid: int) -> Tuple[int, int]:
    """The bytes that the process has read and written in all, and those that it has written to a disk."""
    with contextlib.suppress(OSError, KeyError), open(f"/proc/{pid}/io") as file:
        counts = {name: int(count) for name, _, count in (line.partition(":") for line in file)}
        return counts["rchar"] + counts["wchar"], counts["write_bytes"]
    return 0, 0
