"""One start of a task's command: its run, its stop and its last copy."""

import asyncio
import logging
import subprocess
import time
from typing import Any, Awaitable, Dict, List, NamedTuple, Optional, Set

from ..outputs.folder import OutputFolder
from ..outputs.scan import open_for_writing
from ..protocol.wording import name_list
from ..system.processes import Processes
from ..system.waiting import first_of, wait_for_event
from . import usage

log = logging.getLogger(__name__)
_KILLED = 137
_TERMINATED = 143


class Exit(NamedTuple):
    code: int
    # Whether it was told to stop before it ended.
    stopped: bool
    is_over_memory: bool = False


class Command:
    def __init__(self, processes: Processes, outputs: OutputFolder, grace: float) -> None:
        self._processes = processes
        self._outputs = outputs
        self._grace = grace
        self._job_succeeded = False
        self._stopping = asyncio.Event()
        self._began = asyncio.Event()
        self._ended = asyncio.Event()
        self._copying: Optional[Awaitable[None]] = None
        self._exit = (0, 0.0)
        self._open_at_kill: Set[str] = set()

    def stop(self, grace: float, job_succeeded: bool = False) -> None:
        if not self._stopping.is_set():
            self._grace, self._job_succeeded = grace, job_succeeded
            self._stopping.set()

    async def await_running(self, seconds: float) -> bool:
        return await wait_for_event(self._began, seconds) and not self._ended.is_set()

    def skip(self) -> Exit:
        self._exit = (_TERMINATED, time.time())
        return Exit(_TERMINATED, True)

    async def run(self, words: List[str], env: Dict[str, str], **options: Any) -> Exit:
        """Unless `options` say otherwise, it writes straight to the container's log files."""
        if self._stopping.is_set():
            return self.skip()
        memory_kills = usage.out_of_memory_kills()
        pid, exit_code = self._processes.start(words, env, stdin=subprocess.DEVNULL, **options)
        log.info("started the command as process %d", pid)
        self._began.set()
        self._copying = asyncio.ensure_future(self._outputs.keep_copying(self._ended))
        await first_of(exit_code, self._stopping.wait())
        stopped, open_files = not exit_code.done(), set()
        if stopped:
            self._ended.set()
            open_files = open_for_writing()
            stopping = asyncio.ensure_future(self._processes.stop_all(self._grace))
            await first_of(exit_code, stopping)
        ended = time.time()
        closed_files = self._outputs.closed_at(ended)
        if stopped:
            await stopping
        code = exit_code.result() if exit_code.done() else _KILLED
        log.info("the command %s with code %d", "was stopped" if stopped else "exited", code)
        # A server's files are whole when it is stopped because the job is done.
        self._exit = (0 if stopped and self._job_succeeded else code, ended)
        if code > 128:
            # A script that saves at SIGTERM closes its files just before it ends, and they are whole.
            self._open_at_kill = open_files if stopped and code == _TERMINATED else open_files | closed_files
        self._ended.set()
        return Exit(code, stopped, code == _KILLED and not stopped and usage.out_of_memory_kills() > memory_kills)

    async def finish(self) -> Optional[str]:
        """End whatever it left running, and copy the outputs once more. Returns what went wrong, with no subject."""
        await self._processes.stop_all(self._grace)
        if self._copying:
            await self._copying
        try:
            left_out = await self._outputs.copy_last(*self._exit, self._open_at_kill)
        except OSError as error:
            return f"could not save its outputs: {str(error).splitlines()[0]}"
        if left_out:
            self._outputs.warn(f"Not copied, as the command may have died while writing them: {name_list(left_out)}")
        return None
