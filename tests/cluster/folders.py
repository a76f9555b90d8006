"""Claiming and removing a cluster's folder without harming anyone else's files."""

import contextlib
import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .errors import ClusterError
from .plan import PLAN_FILE
from .waiting import wait_for


def default_folder() -> Path:
    return Path(tempfile.gettempdir(), f"submarine-py-cluster-{os.getuid()}")


def checked(folder: Path) -> Path:
    """Return the folder's real path, if it is missing, empty or a cluster of this user's."""
    real = Path(folder).resolve()
    for path in (folder, real):
        if os.path.lexists(path) and os.lstat(path).st_uid != os.getuid():
            raise ClusterError(f"{path} belongs to another user. Choose another folder with --dir.")
    # Hadoop puts these paths unquoted into shell commands, URIs and comma-separated lists.
    if not re.fullmatch(r"[\w/.+-]+", str(real), re.ASCII):
        raise ClusterError(f"Hadoop cannot run from {real}: use only letters, digits and . _ + - in it.")
    if real.exists() and not (real.is_dir() and ((real / PLAN_FILE).exists() or not os.listdir(real))):
        raise ClusterError(f"{real} is neither an empty folder nor a test cluster, so it was left alone.")
    return real


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep a second `up` or `down` waiting meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)

    def acquired() -> bool:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    try:
        wait_for(f"another command to finish with {folder}", acquired, 1200)
        yield
    finally:
        os.close(handle)


def empty(folder: Path) -> None:
    # YARN and jobs leave read-only folders, which only root could empty as they are.
    for parent, children, _ in os.walk(folder):
        for child in (Path(parent, name) for name in children):
            if not child.is_symlink() and not os.access(child, os.R_OK | os.W_OK | os.X_OK):
                child.chmod(0o700)
    # The plan goes last, so that a half-removed folder is still known for a cluster's.
    for entry in sorted(folder.iterdir(), key=lambda path: path.name == PLAN_FILE):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()
