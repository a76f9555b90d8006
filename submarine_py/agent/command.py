"""Runs a task's command once, stops it on request, and stores its last outputs."""

import asyncio
import contextlib
import itertools
import logging
import os
import re
import signal
import subprocess
import time
from typing import Any, Dict, Iterable, List, NamedTuple, Optional

from ..common.protocol import formats
from ..common.system import process_tree
from ..common.system.processes import Processes, Programs, catches, is_alive
from ..common.system.text import to_bytes
from ..common.system.waiting import first_of, wait_for_event, wait_until
from . import usage
from .outputs.folders import Outputs
from .outputs.saving import Ending

_BYTES = 4096
_LINES = 20
log = logging.getLogger(__name__)
_KILLED = 137
_TERMINATED = 143
_SIGNAL_CODES = range(129, 129 + 64)
# The command's own shell gets this in place of SIGTERM, and then exits with the code of the program that it waits for.
SCRIPT_START = b"trap exit USR1; "
# Once the programs have ended, their helper processes get this long to end by themselves.
_HELPER_SECONDS = 1


def read(secrets: List[str], name: str = formats.STDERR_LOG, since: int = 0) -> str:
    """Returns the end of a log, from no further back than the offset `since`, with the secrets masked."""
    values = sorted(map(to_bytes, secrets), key=len, reverse=True)
    # The read starts far enough back to find a whole secret that lies across the start of the tail.
    length = _BYTES + (len(values[0]) if values else 0)
    try:
        with open(os.path.join(os.environ["LOG_DIR"], name), "rb") as file:
            file.seek(max(since, os.fstat(file.fileno()).st_size - length))
            tail = file.read(length)
    except OSError:
        return ""
    hidden = bytearray(len(tail))
    for value in values:
        # Looking ahead finds occurrences that overlap, too.
        for match in re.finditer(b"(?=" + re.escape(value) + b")", tail):
            hidden[match.start() : match.start() + len(value)] = b"\1" * len(value)
    runs = itertools.groupby(zip(hidden[-_BYTES:], tail[-_BYTES:]), key=lambda pair: pair[0])
    tail = b"".join(b"***" if is_hidden else bytes(byte for _, byte in run) for is_hidden, run in runs)
    return "\n".join(tail.decode("utf-8", "replace").replace("\0", "\\x00").splitlines()[-_LINES:])


class Exit(NamedTuple):
    code: int
    # Whether the command was told to stop before it ended.
    stopped: bool
    is_over_memory: bool = False


NOT_STARTED = Exit(_TERMINATED, stopped=True)


class Command:
    def __init__(self, processes: Processes, outputs: Outputs, grace: float) -> None:
        self._processes = processes
        self._outputs = outputs
        self._grace = grace
        self._job_succeeded = self._has_launcher = False
        self._stopping = asyncio.Event()
        self._began = asyncio.Event()
        self._ended = asyncio.Event()
        self._ending: Optional[Ending] = None

    def stop(self, grace: float, job_succeeded: bool = False) -> None:
        if not self._stopping.is_set():
            self._grace, self._job_succeeded = grace, job_succeeded
            self._stopping.set()

    async def is_saving(self, reported_at: Optional[float]) -> bool:
        return self._began.is_set() and not self._ended.is_set() and await self._outputs.is_saving(reported_at)

    async def await_running(self, seconds: float) -> bool:
        return await wait_for_event(self._began, seconds) and not self._ended.is_set()

    async def run(self, words: List[str], env: Dict[str, str], **options: Any) -> Exit:
        """Runs the command until it exits or is stopped. By default it writes to the container's log files."""
        if self._stopping.is_set():
            return NOT_STARTED
        memory_kills = usage.out_of_memory_kills()
        pid, exit_code = self._processes.start(words, env, stdin=subprocess.DEVNULL, **options)
        log.info("started the command as process %d", pid)
        self._began.set()
        detecting = asyncio.ensure_future(self._detect_launcher(pid))
        await first_of(exit_code, self._stopping.wait())
        detecting.cancel()
        self._ended.set()
        self._outputs.stop_looking()
        stopped = not exit_code.done()
        ending = await self._stop_processes(pid) if stopped else None
        code = exit_code.result() if exit_code.done() else _KILLED
        code = _TERMINATED if stopped and code == 128 + signal.SIGUSR1 else code
        log.info("the command %s with code %d", "was stopped" if stopped else "exited", code)
        if not ending:
            # A launcher's exit code hides whether a signal killed one of its ranks.
            was_killed = code in _SIGNAL_CODES or bool(code and self._has_launcher)
            ending = Ending(time.time(), not code, was_killed=was_killed)
        elif self._job_succeeded:
            ending = Ending(ending.time, True, was_killed=ending.was_killed)
        elif code in _SIGNAL_CODES and code != _TERMINATED:
            ending = ending._replace(was_killed=True)
        self._ending = ending._replace(exit_code=code)
        return Exit(code, stopped, code == _KILLED and not stopped and usage.out_of_memory_kills() > memory_kills)

    async def finish(self) -> Optional[str]:
        """Ends what the command left running, and stores its outputs. Returns any failure, as "could not ..."."""
        await self._processes.stop_all(self._grace)
        error = await self._outputs.finish(self._ending or Ending(time.time(), False, time.time()))
        return error and f"could not save its outputs: {error}"

    async def _detect_launcher(self, pid: int) -> None:
        pause = 1.0
        while not self._has_launcher:
            await asyncio.sleep(pause)
            self._has_launcher, pause = bool(Programs(pid).launchers), pause * 1.5

    async def _stop_processes(self, pid: int) -> Ending:
        """Signals the programs first, and everything else once those have ended."""
        stopped_at, deadline = time.time(), time.monotonic() + self._grace
        # This also records which files are open, which cannot be found out once a program is killed.
        is_saving = await self._outputs.is_saving()
        self._processes.hang_up()
        found = Programs(pid, self._processes.started - {pid})
        trapping = [shell for shell in found.shells if catches(shell, signal.SIGTERM)]
        has_remote_ranks = found.mpi_launchers and not found.launchers.isdisjoint([pid])
        may_save = bool(found.catchers or has_remote_ranks)
        ends_programs_at_once = bool(found.others) if may_save else bool(trapping)
        was_saving = is_saving and ends_programs_at_once
        is_our_shell = pid in found.shells and pid not in trapping and catches(pid, signal.SIGUSR1)
        signalled = {pid} if is_our_shell else set()
        _signal(signalled, signal.SIGUSR1)
        was_killed = not may_save and not trapping
        if may_save:
            first = [each for each in (*found.shells, *found.catchers, *found.others) if each not in signalled]
            _signal(first, signal.SIGTERM)
            signalled.update(first)
            awaited = [*found.catchers, *trapping, *found.mpi_launchers]
            await wait_until(lambda: not any(map(is_alive, awaited)), deadline - time.monotonic())
            await wait_until(lambda: not process_tree.descendants(), min(_HELPER_SECONDS, deadline - time.monotonic()))
            was_killed = any(map(is_alive, (*found.catchers, *found.wrappers)))
        needed_force = await self._processes.stop_all(deadline - time.monotonic(), signalled)
        return Ending(time.time(), False, stopped_at, was_killed or (needed_force and not may_save), was_saving)


def _signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
