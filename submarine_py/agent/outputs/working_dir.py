"""The files that a command left in its code folder, which an unchanged script takes to be kept."""

import os
from typing import Collection, Dict, List, NamedTuple

from ...common.checkpoints.scan import Scan
from ...common.protocol.snapshots import WORKING_DIR
from .watching import Held

MOST_FILES = 10_000
_CACHES = {"__pycache__", ".cache", ".git", ".ipynb_checkpoints", "node_modules"}
# Tools mark their caches with the first, and Python its virtual environments with the second.
_CACHE_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")
_YARNS = {"tmp", "sysfs", "container_tokens", "launch_container.sh"}


class Results(NamedTuple):
    # By their paths in the checkpoint path.
    files: Dict[str, Held]
    changed_at: Dict[str, float]
    # Past the limits, or unreadable.
    left: List[str]


def find_results(folder: str, since: float, passed_over: Collection[str], most_bytes: float) -> Results:
    """Finds the files that the command left. The newest come first, since a script saves at its end."""
    container = os.getcwd()

    def is_wanted(source: str) -> bool:
        parent, name = os.path.split(source)
        if parent == container and (name in _YARNS or name.startswith("__submarine")):
            return False
        # The job's data and large localized files are links.
        if name in _CACHES or source in passed_over or os.path.islink(source):
            return False
        return not (os.path.isdir(source) and any(os.path.exists(f"{source}/{mark}") for mark in _CACHE_MARKS))

    scan = Scan().add_folder(os.path.realpath(folder), WORKING_DIR, is_wanted)
    results = Results({}, scan.changed_at, list(scan.unreadable))
    for path in sorted(
        (path for path in scan.files if scan.changed_at[path] >= since), key=lambda path: -scan.changed_at[path]
    ):
        file = scan.files[path]
        if file.size <= most_bytes and len(results.files) < MOST_FILES:
            results.files[path] = Held(file, scan.sources[path], 0, True)
            most_bytes -= file.size
        else:
            results.left.append(path)
    return results
