"""A lock by which other clients on this machine tell a slow submit from one that was killed or gave up."""

import contextlib
import fcntl
import socket
from collections.abc import Callable, Iterator
from pathlib import Path


@contextlib.contextmanager
def held(home: Path, run_id: str) -> Iterator[Callable[[], object]]:
    """Holds a lock on a file. A killed process leaves it behind, and so does one that calls the yielded function."""
    path = _path(home, run_id)
    with contextlib.ExitStack() as stack, contextlib.ExitStack() as removal:
        # Without the lock the claim still lapses in time, so a read-only home must not stop a submit.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(open(path, "wb"))
            removal.callback(path.unlink, missing_ok=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield removal.pop_all


def was_abandoned(home: Path, run_id: str) -> bool:
    path = _path(home, run_id)
    with contextlib.suppress(OSError), open(path, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return path.exists()
    return False


def _path(home: Path, run_id: str) -> Path:
    # Machines may share a home, but not always its locks.
    return home / "submitting" / f"{socket.gethostname()}-{run_id}"
