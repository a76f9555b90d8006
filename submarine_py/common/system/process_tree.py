"""Finding and ending everything that this process started, however it detached itself. Linux only."""

import contextlib
import os
import signal
import time
from typing import Container, Dict, List, NamedTuple, Optional

_PR_SET_CHILD_SUBREAPER = 36
# The node's other processes, which are read only once, since none can become our descendant. Each id is kept with
# the inode of its folder in /proc, which is another when the id is used again.
_unrelated: Dict[int, int] = {}


class Process(NamedTuple):
    pid: int
    state: str
    parent: int
    cpu_ticks: int
    start_ticks: int
    resident_pages: int


def adopt_orphans() -> None:
    """Makes orphaned descendants our children rather than init's, so that they can still be found."""
    # Some builds of Python lack ctypes. Orphans then escape, but the job can still run.
    with contextlib.suppress(ImportError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def look_up(pid: int) -> Optional[Process]:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        cpu_ticks = sum(int(ticks) for ticks in fields[11:15])
        return Process(pid, fields[0].decode(), int(fields[1]), cpu_ticks, int(fields[19]), int(fields[21]))
    except (OSError, IndexError):
        return None


def descendants() -> List[Process]:
    """Returns all descendants, parents first. Zombies count, since one may still have live threads."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []  # Far cheaper than reading all of /proc, which a pool would do after each trial.
    global _unrelated
    inodes = {int(entry.name): entry.inode() for entry in os.scandir("/proc") if entry.name.isdigit()}
    known = dict(inodes.items() & _unrelated.items())
    children: Dict[int, List[Process]] = {}
    for process in filter(None, map(look_up, sorted(inodes.keys() - known.keys() - {os.getpid()}))):
        children.setdefault(process.parent, []).append(process)
    # A process whose parent ended during this pass is below neither root, and so is read again the next time.
    _unrelated = {**known, **{process.pid: inodes[process.pid] for process in _below([0, *known], children)}}
    return _below([os.getpid()], children)


def _below(roots: List[int], children: Dict[int, List[Process]]) -> List[Process]:
    found = [process for root in roots for process in children.pop(root, [])]
    for process in found:
        found.extend(children.pop(process.pid, []))
    return found


def signal_descendants(number: int, spared: Container[int] = ()) -> bool:
    """Signals all descendants but the `spared`. Returns whether there were any descendants."""
    processes = descendants()
    for process in processes:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if process.pid not in spared:
                os.kill(process.pid, number)
    return bool(processes)


def reap() -> Dict[int, int]:
    """Reaps the children that have ended, and returns their exit codes by process id."""
    codes = {}
    with contextlib.suppress(ChildProcessError):
        for pid, status in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
            codes[pid] = exit_code(status)
    return codes


def kill_descendants(limit_seconds: float = 10) -> None:
    deadline = time.monotonic() + limit_seconds
    while signal_descendants(signal.SIGKILL) and time.monotonic() < deadline:
        time.sleep(0.01)
        reap()


def exit_code(wait_status: int) -> int:
    """Returns the exit code as a shell gives it, which for a signal is 128 plus its number."""
    return 128 + os.WTERMSIG(wait_status) if os.WIFSIGNALED(wait_status) else os.WEXITSTATUS(wait_status)
