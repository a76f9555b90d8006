"""The folder that a job's tasks on one node share, so that they fetch a file only once."""

import contextlib
import fcntl
import os
import shutil
import threading
from typing import Iterator

from ..system.text import from_native, to_native
from .transfer import Cancelled

_FOLDER = "__submarine_fetched"
_LOCK_POLL_SECONDS = 0.1


def node_folder() -> str:
    """On the emptiest of the application's disks. The first task on the node chooses for all."""
    listed = os.environ["LOCAL_DIRS"]
    # The local runtime has one, whose path may have a comma.
    disks = [listed] if os.path.isdir(listed) else sorted(listed.split(","))
    link = os.path.join(disks[0], f"{_FOLDER}.link")
    with contextlib.suppress(FileExistsError):
        os.symlink(os.path.join(max(disks, key=lambda disk: shutil.disk_usage(disk).free), _FOLDER), link)
    os.makedirs(os.readlink(link), 0o700, exist_ok=True)
    return from_native(os.readlink(link))


@contextlib.contextmanager
def locked(path: str, cancelled: threading.Event) -> Iterator[None]:
    with open(to_native(path), "ab") as lock:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if cancelled.wait(_LOCK_POLL_SECONDS):
                raise Cancelled()
        yield
