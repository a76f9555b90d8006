"""Starting a cluster's processes, recognising them later, and ending them."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from .errors import ClusterError
from .tools import SYSTEM_PATH, last_lines
from .waiting import became_true, wait_for

# In the environment of each daemon and of its reaper, with the cluster's folder as the value.
MARK = "STARTED_BY_SUBMARINE_TEST_CLUSTER"


class Background:
    """A named process of a cluster. Its state is in files, so any Python process can control it."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.name = name
        self.log = folder / "logs" / f"{name}.log"
        self._pid_file = folder / "pids" / name

    def start(self, command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> None:
        self.log.parent.mkdir(exist_ok=True)
        self._pid_file.parent.mkdir(exist_ok=True)
        reaper = [sys.executable, "-IS", Path(__file__).resolve().with_name("reaper.py"), self._pid_file]
        with self.log.open("ab") as log:
            result = subprocess.run(
                [*reaper, *command],
                env={"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", **(environment or {}), MARK: str(self.folder)},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=60,
            )
        if result.returncode:
            raise self.failure("could not be started")

    @property
    def pid(self) -> int | None:
        """The process id, or None unless it runs and is still this cluster's."""
        try:
            pid = int(self._pid_file.read_text())
        except (OSError, ValueError):
            return None
        # The reaper's mark, since a process's own environment reads as empty while it calls exec.
        parent = parent_of(pid)
        return pid if parent and _is_marked(parent, self.folder) else None

    def wait_until(self, ready: Callable[[], object], seconds: float = 180) -> None:
        if not became_true(lambda: not self.pid or ready(), seconds):
            raise self.failure(f"was not ready after {seconds:g} s")
        if not self.pid:
            raise self.failure("exited")

    def stop(self) -> None:
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            if pid := self.pid:
                _send(pid, signal_number)
            if became_true(lambda: not self.pid, 20):
                self._pid_file.unlink(missing_ok=True)
                return
        raise self.failure("survived SIGKILL")

    def failure(self, what_happened: str) -> ClusterError:
        log = last_lines(self.log.read_text(errors="replace"))
        return ClusterError(f"The {self.name} {what_happened}. Its log ends:\n{log}")


def end_all(folder: Path) -> None:
    def none_left() -> bool:
        family = _family(folder)
        # A reaper leaves by itself after its last child; killing it sooner could let an orphan escape.
        for pid in family:
            if not _is_reaper(pid):
                _send(pid, signal.SIGKILL)
        return not family

    wait_for(f"the processes of {folder} to end", none_left, 60)


def _family(folder: Path) -> set[int]:
    """The live processes that carry the cluster's mark, and their descendants."""
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    parents = {pid: parent for pid in pids if (parent := parent_of(pid)) is not None}
    family: set[int] = set()
    generation = {pid for pid in parents if _is_marked(pid, folder)}
    while generation:
        family |= generation
        generation = {pid for pid, parent in parents.items() if parent in generation} - family
    return family


def parent_of(pid: int) -> int | None:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields else None


def _is_marked(pid: int, folder: Path) -> bool:
    return os.fsencode(f"{MARK}={folder}") in _read(pid, "environ").split(b"\0")


def _is_reaper(pid: int) -> bool:
    return b"/cluster/reaper.py\0" in _read(pid, "cmdline")


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def _send(pid: int, signal_number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal_number)
