"""Runs the programs that solve and fetch, and gives them folders that a killed build does not leave behind."""

import contextlib
import fcntl
import hashlib
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from ..errors import SubmarineError
from ..job import mask_text

SOLUTIONS_FOLDER = "solutions"
_LONGEST_SECONDS = 4 * 3600
_POLL_SECONDS = 0.25
_UNLOCKED_SECONDS = 60


class ToolFailed(Exception):
    """Its text is what the program said, with logins masked."""


def name_for(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def solutions_folder(home: Path) -> Path:
    """The private folder in which this machine keeps what it has solved."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    (home / SOLUTIONS_FOLDER).mkdir(0o700, exist_ok=True)
    return home / SOLUTIONS_FOLDER


@contextlib.contextmanager
def temporary_folder(home: Path) -> Iterator[Path]:
    """It is in the home, since /tmp is often too small and installers link their files from a cache in the home."""
    for lock in solutions_folder(home).glob("temporary-*/lock"):
        with contextlib.suppress(OSError), open(lock, "r+b") as other:
            if time.time() - lock.stat().st_mtime > _UNLOCKED_SECONDS:
                fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(
            prefix="temporary-", dir=home / SOLUTIONS_FOLDER, ignore_cleanup_errors=True
        ) as name,
        open(f"{name}/lock", "wb") as own,
    ):
        fcntl.flock(own, fcntl.LOCK_EX)
        yield Path(name).resolve()


def run(words: Sequence[object], env: Mapping[str, str], cwd: Path, meanwhile: Callable[[], None]) -> None:
    """Runs the program. `meanwhile` is called several times a second, and ends the program if it raises."""
    deadline, quiet = time.monotonic() + _LONGEST_SECONDS, subprocess.DEVNULL
    arguments = list(map(str, words))
    with subprocess.Popen(arguments, env=env, cwd=cwd, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE) as process:
        try:
            while time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    said = process.communicate(timeout=_POLL_SECONDS)[1].decode(errors="replace")
                    if process.returncode:
                        raise ToolFailed(mask_text(said).strip() or f"It exited with code {process.returncode}.")
                    return
                meanwhile()
        finally:
            process.kill()
    raise SubmarineError(f"Building the environment took over {_LONGEST_SECONDS // 3600} hours. Check your index.")
