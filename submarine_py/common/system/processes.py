"""Starts a task's processes, and stops them in order: its programs first, and then their helpers."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import tempfile
from typing import Any, Container, Dict, Iterable, List, Set, Tuple

from . import process_tree
from .text import to_bytes
from .waiting import wait_until

_SHELLS = {"sh", "ash", "bash", "busybox", "dash", "ksh", "mksh", "zsh"}
# Launchers set these variables for each rank. The first are MPI's, the others PyTorch's and DeepSpeed's.
_MPI_RANK = re.compile(rb"\0(OMPI_COMM_WORLD_RANK|PMIX?_RANK)=")
_OTHER_RANK = re.compile(rb"\0(TORCHELASTIC_RUN_ID|CROSS_RANK)=")
_REMOTE_SHELL = b"\0--remote-shell\0"
_LOADER_NAME = b"pt_data_worker\n"
_KILL_SECONDS = 30
_Running = Tuple["subprocess.Popen[bytes]", "asyncio.Future[int]"]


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


def variables_of(pid: int) -> Dict[bytes, bytes]:
    return dict(line.partition(b"=")[::2] for line in _read(pid, "environ").split(b"\0"))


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


class Processes:
    """Starts processes, and reaps every child, adopted ones too. So nothing else in the agent may wait for one."""

    def __init__(self) -> None:
        self._running: Dict[int, _Running] = {}
        self._interactive: Set[int] = set()
        asyncio.get_event_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    def start(
        self, words: List[str], env: Dict[str, str], hang_up: bool = False, **options: Any
    ) -> Tuple[int, "asyncio.Future[int]"]:
        """Returns the process id, which also names its new process group, and its exit code to come.

        `hang_up` is for interactive shells, which ignore SIGTERM.
        """
        process = subprocess.Popen(
            [to_bytes(word) for word in words],
            env={to_bytes(name): to_bytes(value) for name, value in env.items()},
            start_new_session=True,
            **options,
        )
        exit_code = asyncio.get_event_loop().create_future()
        self._running[process.pid] = process, exit_code
        if hang_up:
            self._interactive.add(process.pid)
        return process.pid, exit_code

    async def capture(self, words: List[str], env: Dict[str, str], seconds: float) -> str:
        """Runs a helper program, and returns its output. Raises `OSError` if it fails or takes too long."""
        with tempfile.TemporaryFile(dir=".") as output:
            pid, exit_code = self.start(words, env, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL)
            await asyncio.wait([exit_code], timeout=seconds)
            if not exit_code.done():
                os.killpg(pid, signal.SIGKILL)
                raise OSError(f"it took over {seconds:g} s")
            if exit_code.result():
                raise OSError(f"exit code {exit_code.result()}")
            output.seek(0)
            return output.read().decode("utf-8", "surrogateescape")

    @property
    def started(self) -> Set[int]:
        """The processes that this agent started, and that still run."""
        return set(self._running)

    def hang_up(self) -> None:
        for pid in self._interactive:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGHUP)

    async def stop_all(self, grace: float, signalled: Container[int] = ()) -> bool:
        """Sends SIGTERM to all but the `signalled`, and SIGKILL after `grace`. Returns whether SIGKILL was needed."""
        self.hang_up()
        if not process_tree.signal_descendants(signal.SIGTERM, signalled):
            return False
        if await wait_until(lambda: not process_tree.descendants(), grace):
            return False
        await wait_until(lambda: not process_tree.signal_descendants(signal.SIGKILL), _KILL_SECONDS)
        return True

    def _reap(self) -> None:
        for pid, code in process_tree.reap().items():
            if pid in self._running:
                process, exit_code = self._running.pop(pid)
                process.returncode = code
                self._interactive.discard(pid)
                if not exit_code.done():
                    exit_code.set_result(code)
