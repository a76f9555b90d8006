"""One start of a task's command: its run, its stop and the storing of its last outputs."""

import asyncio
import contextlib
import logging
import os
import signal
import subprocess
import time
from typing import Any, Dict, Iterable, List, NamedTuple, Optional

from ..common.system import process_tree
from ..common.system.processes import Processes
from ..common.system.programs import Programs, catches, is_alive
from ..common.system.waiting import first_of, wait_for_event, wait_until
from . import usage
from .outputs.folders import Outputs
from .outputs.last_look import Ending

log = logging.getLogger(__name__)
_KILLED = 137
_TERMINATED = 143
_SIGNAL_CODES = range(129, 129 + 64)
# The command's own shell gets this in place of SIGTERM, and then exits with the code of the program that it waits for.
SCRIPT_START = b"trap exit USR1; "
# After the programs, their helpers get this long to end by themselves.
_HELPER_SECONDS = 1


class Exit(NamedTuple):
    code: int
    # Whether it was told to stop before it ended.
    stopped: bool
    is_over_memory: bool = False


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

    async def await_running(self, seconds: float) -> bool:
        return await wait_for_event(self._began, seconds) and not self._ended.is_set()

    def skip(self) -> Exit:
        return Exit(_TERMINATED, True)

    async def run(self, words: List[str], env: Dict[str, str], **options: Any) -> Exit:
        """Unless `options` say otherwise, it writes straight to the container's log files."""
        if self._stopping.is_set():
            return self.skip()
        memory_kills = usage.out_of_memory_kills()
        pid, exit_code = self._processes.start(words, env, stdin=subprocess.DEVNULL, **options)
        log.info("started the command as process %d", pid)
        self._began.set()
        looking = asyncio.ensure_future(self._look_for_launcher(pid))
        await first_of(exit_code, self._stopping.wait())
        looking.cancel()
        self._ended.set()
        self._outputs.stop_looking()
        stopped = not exit_code.done()
        ending = await self._stop(pid) if stopped else None
        code = exit_code.result() if exit_code.done() else _KILLED
        code = _TERMINATED if stopped and code == 128 + signal.SIGUSR1 else code
        log.info("the command %s with code %d", "was stopped" if stopped else "exited", code)
        if not ending:
            # A launcher's exit code hides whether a signal killed one of its ranks.
            ending = Ending(
                time.time(), not code, was_killed=code in _SIGNAL_CODES or bool(code and self._has_launcher)
            )
        elif self._job_succeeded:
            ending = Ending(ending.time, True, was_killed=ending.was_killed)
        elif code in _SIGNAL_CODES and code != _TERMINATED:
            ending = ending._replace(was_killed=True)
        self._ending = ending._replace(exit_code=code)
        return Exit(code, stopped, code == _KILLED and not stopped and usage.out_of_memory_kills() > memory_kills)

    async def finish(self) -> Optional[str]:
        """End whatever it left running, and store its last outputs. Returns what went wrong, with no subject."""
        await self._processes.stop_all(self._grace)
        fault = await self._outputs.finish(self._ending or Ending(time.time(), False, time.time()))
        return fault and f"could not save its outputs: {fault}"

    async def _look_for_launcher(self, pid: int) -> None:
        pause = 1.0
        while not self._has_launcher:
            await asyncio.sleep(pause)
            self._has_launcher, pause = bool(Programs(pid).launchers), pause * 1.5

    async def _stop(self, pid: int) -> Ending:
        """Signals the programs first, and everything else once those have ended."""
        stopped_at, deadline = time.time(), time.monotonic() + self._grace
        # This look also notes which files are open, of which a killed program would leave no trace.
        is_saving = await self._outputs.is_saving()
        self._processes.hang_up()
        found = Programs(pid, self._processes.started - {pid})
        trapping = [shell for shell in found.shells if catches(shell, signal.SIGTERM)]
        has_remote_ranks = found.mpi_launchers and not found.launchers.isdisjoint([pid])
        may_save = bool(found.catchers or has_remote_ranks)
        ends_some = bool(found.others) if may_save else bool(trapping)
        was_saving = is_saving and ends_some
        is_ours = pid in found.shells and pid not in trapping and catches(pid, signal.SIGUSR1)
        _signal([pid] if is_ours else [], signal.SIGUSR1)
        signalled = {pid} if is_ours else set()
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
