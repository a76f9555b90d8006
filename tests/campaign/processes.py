"""Finding a job's processes, by marks that only the campaign's own carry, and signalling them by id."""

import contextlib
import os
import threading
import time
from typing import NamedTuple

from submarine_py.agent.system import process_tree

_FRESH_SECONDS = 0.15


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

    def signal(self, number: int) -> bool:
        """Returns whether it was still there to be hit."""
        now = process_tree.look_up(self.pid)
        if now and now.start_ticks == self.start_ticks and now.state != "Z":
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)
                return True
        return False


class ProcessTable:
    """The campaign's threads share a reading, since each costs a pass over /proc."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._lock = threading.Lock()
        self._read_at = 0.0
        self._processes: list[Process] = []

    def with_any(self, marks: list[str]) -> list[Process]:
        with self._lock:
            if time.monotonic() - self._read_at > _FRESH_SECONDS:
                found = (self._read(int(name)) for name in os.listdir("/proc") if name.isdigit())
                self._processes, self._read_at = list(filter(None, found)), time.monotonic()
            return [process for process in self._processes if any(mark in process.text for mark in marks)]

    def _read(self, pid: int) -> Process | None:
        with contextlib.suppress(OSError):
            environment = _text_of(pid, "environ")
            if self._mark in environment and (stat := process_tree.look_up(pid)):
                command = _text_of(pid, "cmdline")
                return Process(pid, stat.parent, stat.start_ticks, command.split("\0")[:-1], command + environment)
        return None


def _text_of(pid: int, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read().decode(errors="replace")
