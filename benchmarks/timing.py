"""Running a command against the clock."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

K = TypeVar("K")
T = TypeVar("T")
Words = Sequence[str | Path]
LIMIT_SECONDS = 600


class Timing(NamedTuple):
    began: float
    ended: float
    """Both are by the clock that tasks read with `date`."""
    peak_mib: float
    output: str

    @property
    def seconds(self) -> float:
        return self.ended - self.began


def timed(words: Words, env: Mapping[str, str]) -> Timing:
    """Raises if the command fails, since a failure can be quick."""
    with tempfile.NamedTemporaryFile("r") as peak:
        # A child's own count of its peak memory would start from this process's.
        measured = ["/usr/bin/time", "--format=%M", f"--output={peak.name}", *words]
        began = time.time()
        with running(measured, env, subprocess.PIPE) as process:
            output = process.communicate(timeout=LIMIT_SECONDS)[0].decode(errors="replace")
            ended = time.time()
        if process.returncode:
            raise RuntimeError(f"{' '.join(map(str, words))} exited with {process.returncode}:\n{output[-2000:]}")
        return Timing(began, ended, int(peak.read()) / 1024, output)


@contextlib.contextmanager
def running(
    words: Words, env: Mapping[str, str], output: int | None = None, folder: Path | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Kills the command's process group, if it has not ended by the end of the block."""
    with subprocess.Popen(
        words, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, process_group=0
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def interleaved(rounds: int, contenders: Mapping[K, Callable[[], T]]) -> dict[K, list[T]]:
    """Each round starts with the next contender, so that none always follows the same one."""
    names = list(contenders)
    results: dict[K, list[T]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(contenders[name]())
    return results


def seconds(timings: Sequence[Timing]) -> list[float]:
    return [timing.seconds for timing in timings]


def peaks(timings: Sequence[Timing]) -> list[float]:
    return [timing.peak_mib for timing in timings]
