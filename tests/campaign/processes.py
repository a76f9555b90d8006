"""Finding a job's processes, by marks that only the campaign's own carry, and signalling them by id."""

import contextlib
import os
import threading
import time
from typing import NamedTuple

_FRESH_SECONDS = 0.15
_LONGEST_UNREAD_SECONDS = 3


class Process(NamedTuple):
    pid: int
    parent: int
    start_ticks: int
    words: list[str]
    text: str
    """Its command line and its environment."""

    @property
    def agent_of(self) -> str | None:
        """The task, if this is an agent or its guard."""
        # As the launcher starts it: PYTHON -I -S BUNDLE ROLE INDEX, and perhaps the master's address.
        is_agent = len(self.words) > 5 and "python" in self.words[0] and self.words[3].endswith("__submarine_agent")
        return "-".join(self.words[4:6]) if is_agent else None

    @property
    def own_pid(self) -> int:
        """Its id as it knows it, which differs in Docker."""
        with contextlib.suppress(OSError):
            return int(_text_of(self.pid, "status").partition("NSpid:")[2].splitlines()[0].split()[-1])
        return 0

    def open_files(self) -> list[str]:
        paths = []
        with contextlib.suppress(OSError):
            for descriptor in os.listdir(f"/proc/{self.pid}/fd"):
                with contextlib.suppress(OSError):
                    paths.append(os.readlink(f"/proc/{self.pid}/fd/{descriptor}"))
        return paths

    def signal(self, number: int) -> bool:
        """Returns whether it was still there to be hit."""
        with contextlib.suppress(OSError):
            state, _, start_ticks = _stat_of(self.pid)
            if start_ticks == self.start_ticks and state != "Z":
                os.kill(self.pid, number)
                return True
        return False


class _Reading(NamedTuple):
    process: Process | None
    first_seen: float
    good_until: float


class ProcessTable:
    """The campaign's threads share a reading, since each costs a pass over /proc."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._lock = threading.Lock()
        self._read_at = 0.0
        self._readings: dict[int, _Reading] = {}
        self._processes: list[Process] = []

    def with_any(self, marks: list[str]) -> list[Process]:
        with self._lock:
            if time.monotonic() - self._read_at > _FRESH_SECONDS:
                pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
                self._readings = {pid: self._reading(pid) for pid in pids}
                self._processes = [reading.process for reading in self._readings.values() if reading.process]
                self._read_at = time.monotonic()
            processes = self._processes
        return [process for process in processes if any(mark in process.text for mark in marks)]

    def _reading(self, pid: int) -> _Reading:
        """A process calls exec while it is young, so an older one is read less often."""
        now, last = time.monotonic(), self._readings.get(pid)
        if last and now < last.good_until:
            return last
        first_seen = last.first_seen if last else now
        return _Reading(self._read(pid), first_seen, now + min((now - first_seen) / 2, _LONGEST_UNREAD_SECONDS))

    def _read(self, pid: int) -> Process | None:
        with contextlib.suppress(OSError):
            environment = _text_of(pid, "environ")
            if self._mark in environment:
                command = _text_of(pid, "cmdline")
                return Process(pid, *_stat_of(pid)[1:], command.split("\0")[:-1], command + environment)
        return None


def _text_of(pid: int, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read().decode(errors="replace")


def _stat_of(pid: int) -> tuple[str, int, int]:
    """Its state, its parent, and when it started."""
    fields = _text_of(pid, "stat").rpartition(")")[2].split()
    if not fields:
        raise ProcessLookupError(pid)
    return fields[0], int(fields[1]), int(fields[19])
