"""What the local master and the client share, in a run's folder."""

import fcntl
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, NamedTuple

REQUEST = "request.json"
MASTER = "supervisor.json"
MASTER_LOG = "supervisor.log"
LOCALIZED = "localized"
# A layer is unpacked beside its archive, under the same name with this added.
UNPACKED_SUFFIX = ".unpacked"
KILL_REQUEST = "kill.json"
RESULT = "result.json"
# The master and every agent hold this lock, so it is free exactly when all of them are gone.
LOCK = "lock"
# This is the exit code that YARN gives in the same case.
DOCKER_COULD_NOT_START = 7


class MasterIdentity(NamedTuple):
    pid: int
    # This tells the process from a later one with the same id.
    start_ticks: int


class KillRequest(NamedTuple):
    diagnostics: str


class Result(NamedTuple):
    phase: str
    diagnostics: str
    ended: float


def task_folder(run: Path, task: str, container: int) -> Path:
    """Returns the folder with the log files of the task's nth container, and its working directory `work`."""
    return run / "tasks" / (f"{task}.{container}" if container > 1 else task)


@contextmanager
def held_lock(folder: Path) -> Iterator[int]:
    """Holds the run's lock, and yields its descriptor. It is locked before it is named, as free means ended."""
    unheld = folder / f"{LOCK}.new"
    with open(unheld, "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        unheld.rename(folder / LOCK)
        yield lock.fileno()


def is_live(run: Path) -> bool:
    try:
        with open(run / LOCK, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError) as error:
        return isinstance(error, BlockingIOError)
    return False
