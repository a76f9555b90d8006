"""Starting and stopping a task's processes from the event loop."""

import asyncio
import contextlib
import os
import signal
import subprocess
import tempfile
from typing import Any, Container, Dict, List, Set, Tuple

from . import process_tree
from .text import to_bytes
from .waiting import wait_until

_KILL_SECONDS = 30
_Running = Tuple["subprocess.Popen[bytes]", "asyncio.Future[int]"]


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
