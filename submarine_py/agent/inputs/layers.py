"""Joins the read-only layers of an environment into one folder of links, which is the task's Python prefix."""

import contextlib
import glob
import logging
import os
from typing import Dict, List, Optional, Sequence, Set

from ...common import relocation
from ...common.files import LocalFileSystem
from ...common.protocol.formats import (
    ENV_FOLDER,
    LAYER_INDEX,
    MODELS_FOLDER,
    PROJECT_MARK,
    EnvironmentPlan,
    LayerIndex,
)
from ...common.system.text import from_native, to_native

log = logging.getLogger(__name__)


def why_unfit(plan: EnvironmentPlan) -> Optional[str]:
    """Says how this node differs from the one that the environment was built for, if that keeps it from running."""
    machine, glibc = os.uname().machine, ""
    with contextlib.suppress(OSError, ValueError):
        glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2]
    has, needs = ([int(part) for part in version.split(".")[:2] if part] for version in (glibc, plan.glibc))
    if plan.machine in ("", machine) and has >= needs:
        return None
    return (
        f"the environment needs {plan.machine} with glibc {plan.glibc}, and this node is {machine} with "
        f"{'glibc ' + glibc if glibc else 'no glibc'}. Set submarine.environment.platform to the oldest nodes'"
    )


def assemble(plan: EnvironmentPlan, project: str) -> None:
    if plan.models:
        _Merger(plan.models, project).merge(MODELS_FOLDER)
    if not plan.layers:
        return
    base = os.path.realpath(plan.layers[0])
    if os.path.exists(f"{base}/{LAYER_INDEX}"):
        _Merger(plan.layers, project).merge(ENV_FOLDER)
        # A conda Python looks for packages beside its real path. As a virtual environment's, it looks here.
        if not os.path.exists(f"{ENV_FOLDER}/pyvenv.cfg"):
            _write(
                f"{ENV_FOLDER}/pyvenv.cfg", os.fsencode(f"home = {base}/bin\ninclude-system-site-packages = false\n")
            )
    else:
        # The user's own archive may have the environment in a top folder.
        folders = [base, *sorted(glob.glob(f"{glob.escape(base)}/*"))]
        base = next((folder for folder in folders if os.path.lexists(f"{folder}/bin/python")), base)
        os.symlink(base, ENV_FOLDER)
    if not os.access(f"{ENV_FOLDER}/bin/python", os.X_OK):
        raise OSError(
            "the shipped environment has no bin/python that can run. A virtual environment needs its base Python at "
            "the same path on the node; a conda environment brings its own"
        )
    try:
        relocation.relocate(base, f"{ENV_FOLDER}/conda-meta")
    except (OSError, ValueError) as error:  # Docker mounts it read-only.
        log.warning("the paths that are compiled into the environment stay as they are: %s", error)


class _Merger:
    """Links to whole folders where it can, since an environment has tens of thousands of files."""

    def __init__(self, links: Sequence[str], project: str) -> None:
        self._layers = [os.path.realpath(link) for link in links]
        self._project = os.fsencode(os.path.abspath(project))
        self._real_folders: Set[str] = set()
        self._project_files: Set[str] = set()
        for layer in self._layers:
            index = LocalFileSystem().load(from_native(f"{layer}/{LAYER_INDEX}"), LayerIndex) or LayerIndex([], [])
            self._real_folders.update(map(to_native, index.real_folders))
            self._project_files.update(map(to_native, index.project_files))

    def merge(self, target: str, sources: Optional[List[str]] = None, below: str = "") -> None:
        sources = sources or self._layers
        found: Dict[str, List[os.DirEntry[str]]] = {}
        for entry in (entry for source in sources for entry in os.scandir(source)):
            # In a folder that layers share, one layer's bytecode would land in another layer, and could outlive it.
            if not entry.name.startswith("__submarine") and (entry.name != "__pycache__" or len(sources) == 1):
                found.setdefault(entry.name, []).append(entry)
        os.mkdir(target)
        for name, entries in found.items():
            path, last = f"{target}/{name}", entries[-1]
            folders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
            if len(folders) > 1 or (folders and below + name in self._real_folders):
                self.merge(path, folders, f"{below}{name}/")
            elif below + name in self._project_files:
                self._copy_with_project(last.path, path)
            else:
                os.symlink(os.readlink(last.path) if last.is_symlink() else last.path, path)

    def _copy_with_project(self, source: str, target: str) -> None:
        # In a module, the path is inside a string.
        in_string = ascii(os.fsdecode(self._project) + "'\"")[1:-4].replace('"', '\\"').encode()
        with open(source, "rb") as file:
            _write(target, file.read().replace(PROJECT_MARK, in_string if source.endswith(".py") else self._project))


def _write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)
