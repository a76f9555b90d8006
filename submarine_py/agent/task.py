"""One task's command: its files, its run, and its stop."""

import asyncio
import logging
import os
import re
import shutil
import subprocess
from typing import Dict, Optional, Tuple

from . import environment, formats, workspace
from .formats import Plan, RolePlan
from .frameworks import ClusterMap
from .processes import Processes
from .text import to_bytes
from .waiting import first_of

log = logging.getLogger(__name__)
# A reason and a message.
Problem = Tuple[str, str]
_SCRIPT = "__submarine_command"
# Without this the shell dies at SIGTERM, and hides how the program that it was waiting for ended.
_SCRIPT_START = b"trap exit TERM; "
_TAIL_BYTES = 4096
_TAIL_LINES = 20
_KILLED = 137


class Task:
    def __init__(self, plan: Plan, role: RolePlan, index: int) -> None:
        self.plan = plan
        self.role = role
        self.index = index
        self.name = formats.task_name(role.name, index)
        self.processes = Processes()
        self.env: Dict[str, str] = {}
        self.stopping = asyncio.Event()
        self._grace = plan.stop_grace

    def prepare(self) -> Optional[Problem]:
        try:
            for item in self.role.files:
                workspace.place(item)
            with open(_SCRIPT, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as script:
                script.write(_SCRIPT_START + to_bytes(self.role.command.lstrip()) + b"\n")
        except OSError as error:
            return "launch_failed", f"{self.name} could not set up its working directory: {error}."
        return None

    def stop(self, grace: float) -> None:
        if not self.stopping.is_set():
            self._grace = grace
            self.stopping.set()

    async def run(self, cluster: ClusterMap) -> Tuple[int, bool]:
        """Returns the command's exit code, and whether it was stopped."""
        self.env = environment.for_task(self.plan, self.role, self.index, cluster)
        shell = shutil.which("bash") or "/bin/sh"
        # The command writes straight to the container's log files.
        pid, exit_code = self.processes.start([shell, _SCRIPT], self.env, stdin=subprocess.DEVNULL)
        log.info("started the command as process %d", pid)
        await first_of(exit_code, self.stopping.wait())
        stopped = not exit_code.done()
        if stopped:
            await self.processes.stop_all(self._grace)
        code = exit_code.result() if exit_code.done() else _KILLED
        log.info("the command %s with code %d", "was stopped" if stopped else "exited", code)
        return code, stopped

    async def finish(self) -> Optional[Problem]:
        """End whatever the command left running."""
        await self.processes.stop_all(self._grace)
        return None

    def stderr_tail(self) -> str:
        # Far enough back that a secret on the edge of the tail is still found whole.
        margin = max([len(to_bytes(secret)) for secret in self.plan.secrets], default=0)
        try:
            with open(os.path.join(os.environ["LOG_DIR"], formats.STDERR_LOG), "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES - margin))
                tail = file.read(_TAIL_BYTES + margin)
        except OSError:
            return ""
        for secret in sorted(map(to_bytes, self.plan.secrets), key=len, reverse=True):
            tail = tail.replace(secret, b"\0" * len(secret))
        tail = re.sub(b"\0+", b"***", tail[-_TAIL_BYTES:])
        return "\n".join(tail.decode("utf-8", "replace").splitlines()[-_TAIL_LINES:])
