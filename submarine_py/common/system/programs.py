"""Tells a task's programs from the shells and launchers above them, and from the helpers below them.

A stop signals the programs first. A data loader's workers, `tee`, `torchrun` and `mpirun` would each take a program
down before it could save, if they got the signal at the same time.
"""

import contextlib
import os
import re
import signal
from typing import Dict, Iterable, List, Set

from . import process_tree

_SHELLS = {"sh", "ash", "bash", "busybox", "dash", "ksh", "mksh", "zsh"}
# Launchers set these variables for each rank. The first are MPI's, the others PyTorch's and DeepSpeed's.
_MPI_RANK = re.compile(rb"\0(OMPI_COMM_WORLD_RANK|PMIX?_RANK)=")
_OTHER_RANK = re.compile(rb"\0(TORCHELASTIC_RUN_ID|CROSS_RANK)=")
_REMOTE_SHELL = b"\0--remote-shell\0"
_LOADER_NAME = b"pt_data_worker\n"


class Programs:
    """A task's processes right now, by kind. `command` is its command's process id, and `sessions` are callers'."""

    def __init__(self, command: int, sessions: Iterable[int] = ()) -> None:
        # The programs that catch SIGTERM.
        self.catchers: List[int] = []
        # The programs that SIGTERM ends at once, and that no catcher needs.
        self.others: List[int] = []
        # The programs that do not catch SIGTERM, but have started one that does.
        self.wrappers: List[int] = []
        self.shells: List[int] = []
        self.launchers: Set[int] = set()
        # The launchers whose end would end ranks in other tasks.
        self.mpi_launchers: Set[int] = set()
        self._children: Dict[int, List[int]] = {}
        processes = [process for process in process_tree.descendants() if process.state != "Z"]
        for process in processes:
            self._children.setdefault(process.parent, []).append(process.pid)
        for root in (command, *sessions):
            self._find_launchers(root)
        self._classify(command, False)
        for root in self.launchers.intersection(sessions):
            self._classify(root, True)

    def _find_launchers(self, pid: int) -> None:
        variables = b"\0" + _read(pid, "environ")
        for child in self._children.get(pid, []):
            self._find_launchers(child)
            own = b"\0" + _read(child, "environ")
            is_mpi = child in self.mpi_launchers or _REMOTE_SHELL in _read(child, "cmdline")
            if is_mpi or (_MPI_RANK.search(own) and not _MPI_RANK.search(variables)):
                self.mpi_launchers.add(pid)
            is_rank = _OTHER_RANK.search(own) and not _OTHER_RANK.search(variables)
            if is_rank or child in self.launchers or pid in self.mpi_launchers:
                self.launchers.add(pid)

    def _classify(self, pid: int, is_launched: bool) -> None:
        children, is_shell = self._children.get(pid, []), _is_shell(pid)
        if is_shell or pid in self.launchers:
            # A launcher ends all ranks once one process of its own has ended.
            if is_shell and not is_launched:
                self.shells.append(pid)
            for child in children:
                self._classify(child, is_launched or not is_shell)
        elif catches(pid, signal.SIGTERM):
            self.catchers.append(pid)
        else:
            known = len(self.catchers)
            for child in children:
                if _read(child, "cmdline") != _read(pid, "cmdline") and _read(child, "comm") != _LOADER_NAME:
                    self._classify(child, True)
            if len(self.catchers) > known:
                self.wrappers.append(pid)
            elif not is_launched and not _reads_a_pipe(pid):
                self.others.append(pid)


def catches(pid: int, number: int) -> bool:
    mask = re.search(rb"^SigCgt:\s*(\w+)", _read(pid, "status"), re.MULTILINE)
    return bool(mask and int(mask.group(1), 16) >> (number - 1) & 1)


def is_alive(pid: int) -> bool:
    process = process_tree.look_up(pid)
    return bool(process and process.state != "Z")


def _is_shell(pid: int) -> bool:
    return os.path.basename(_link(pid, "exe")) in _SHELLS


def _reads_a_pipe(pid: int) -> bool:
    return _link(pid, "fd/0").startswith("pipe:")


def _read(pid: int, name: str) -> bytes:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return b""


def _link(pid: int, name: str) -> str:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/{name}")
    return ""
