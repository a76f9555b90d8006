"""One task's command: its preparation, its run, its stop and its last copy."""

import asyncio
import logging
import os
import shutil
import subprocess
import sys
import time
from typing import Awaitable, Dict, Optional, Set, Tuple

from ..files import Json
from ..frameworks import FRAMEWORKS
from ..frameworks.base import Peers
from ..inputs import relocation, workspace
from ..outputs.folder import OutputFolder
from ..outputs.scan import open_for_writing
from ..protocol import ClusterMap, Plan, Problem, Reason, RolePlan, TaskState
from ..protocol.formats import AttemptStart
from ..protocol.wording import name_list, over_memory_message, task_name
from ..system import network
from ..system.processes import Processes
from ..system.text import from_native, to_bytes, to_native
from ..system.waiting import first_of, in_thread, wait_for_event
from . import container, environment, shipped_python, usage
from .fetching import Fetcher

log = logging.getLogger(__name__)
_SCRIPT = "__submarine_command"
# Without this the shell dies at SIGTERM, and hides how the program that it was waiting for ended.
_SCRIPT_START = b"trap exit TERM; "
_KILLED = 137
_TERMINATED = 143
_CLASS_PATH_SECONDS = 60


class Task:
    def __init__(self, plan: Plan, role: RolePlan, index: int, address: TaskState, port: network.HeldPort) -> None:
        self.plan = plan
        self.role = role
        self.index = index
        self.address = address
        self._port = port
        self.name = task_name(role.name, index)
        self.processes = Processes()
        self.env: Dict[str, str] = {}
        self.agents: Dict[str, Tuple[str, int]] = {}
        self.working_dir = to_native(plan.working_dir or ".") if role.gets_code else "."
        self.outputs = OutputFolder(plan, role, index)
        self.data = Fetcher(plan, role, self.name)
        self.begin_attempt(AttemptStart(1, 1, None, []))

    def begin_attempt(self, attempt: AttemptStart) -> None:
        self.attempt = attempt
        self.stopping = asyncio.Event()
        self._grace = self.plan.stop_grace
        self._job_succeeded = False
        self._command_began = asyncio.Event()
        self._command_ended = asyncio.Event()
        self._copying: Optional[Awaitable[None]] = None
        self._exit = (0, 0.0)
        self._open_at_kill: Set[str] = set()

    async def prepare(self) -> Optional[Problem]:
        if self.role.image and container.image_was_ignored():
            return Reason.IMAGE_REFUSED, (
                f"The node ignored the image {self.role.image} and started {self.name} outside Docker. "
                "Ask the admin for LinuxContainerExecutor with the docker runtime, or use --python_env instead."
            )
        if self.role.python_env and not relocation.find_prefix():
            return Reason.LAUNCH_FAILED, (
                f"The shipped environment has no bin/python that {self.name} can run. A virtual environment needs "
                "its base Python at the same path on the node; a conda environment brings its own."
            )
        try:
            await in_thread(self._set_up)
        except OSError as error:
            return Reason.LAUNCH_FAILED, f"{self.name} could not set up its working directory: {error}."
        return None

    def _set_up(self) -> None:
        container.introduce_self(str(self.address.ip))
        workspace.place_all(self.role.files)
        if self.role.python_env:
            try:
                relocation.relocate(str(relocation.find_prefix()))
            except (OSError, ValueError) as error:  # Docker mounts it read-only.
                log.warning("the paths that are compiled into the environment stay as they are: %s", error)
        os.makedirs(self.working_dir, exist_ok=True)
        with open(_SCRIPT, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as script:
            script.write(_SCRIPT_START + to_bytes(self.role.command.lstrip()) + b"\n")
        self.outputs.prepare()

    def stop(self, grace: float, job_succeeded: bool = False) -> None:
        if not self.stopping.is_set():
            self._grace, self._job_succeeded = grace, job_succeeded
            self.stopping.set()

    async def measure_usage(self) -> Json:
        return await usage.measure(self.processes, self.env, self.role.gpus > 0)

    async def await_running(self, seconds: float) -> bool:
        return await wait_for_event(self._command_began, seconds) and not self._command_ended.is_set()

    async def run(self, cluster: ClusterMap) -> Tuple[int, bool, Optional[Problem]]:
        """Returns the command's exit code, whether it was stopped, and a better reason than the code, if any."""
        attempt, earlier = self.attempt, {task_name(self.role.name, index) for index in range(self.index)}
        peers = Peers(self.plan, self.role, self.index - len(earlier.intersection(attempt.absent)), cluster)
        self.env = environment.for_task(peers, self.index, self.address, self.outputs.path)
        if "DOCKER_HADOOP_HDFS_HOME" in self.env:
            await self._add_hadoop_class_path()
        if self.role.python_env and os.path.isdir(f"{relocation.find_prefix()}/conda-meta"):
            await self._run_activation_scripts()
        self.env["SUBMARINE_ATTEMPT"] = str(attempt.number)
        set_up_chief = FRAMEWORKS[self.plan.framework].set_up_chief
        if set_up_chief and self.name == self.plan.chief:
            added = set_up_chief(self.plan, self.agents, self.env.get("PATH", os.defpath))
            self.env.update(item for item in added.items() if item[0] == "PATH" or item[0] not in self.role.env)
        is_first = self.role.name == next(iter(cluster), None) and peers.task_index == 0
        self.outputs.begin_attempt(is_first, attempt.began if attempt.number > 1 else None)
        if attempt.number > 1:
            print(f"submarine: attempt {attempt.number} of {attempt.last}", file=sys.stderr, flush=True)
            await in_thread(self.outputs.prepare_retry)
        # An elastic job may have another size than that for which the shards were dealt.
        problem = await self.data.fetch(peers.task_index, cluster, self.stopping) if self.role.gets_data else None
        if problem or self.stopping.is_set():  # Fetching can take longer than the job has left.
            self._exit = (_TERMINATED, time.time())
            return _TERMINATED, True, problem
        words = [shutil.which(self.plan.shell) or "/bin/sh", from_native(os.path.abspath(_SCRIPT))]
        memory_kills = usage.out_of_memory_kills()
        self._port.hand_over()
        # The command writes straight to the container's log files.
        pid, exit_code = self.processes.start(words, self.env, stdin=subprocess.DEVNULL, cwd=self.working_dir)
        log.info("started the command as process %d", pid)
        self._command_began.set()
        self._copying = asyncio.ensure_future(self.outputs.keep_copying(self._command_ended))
        await first_of(exit_code, self.stopping.wait())
        stopped, open_files = not exit_code.done(), set()
        if stopped:
            self._command_ended.set()
            open_files = open_for_writing()
            stopping = asyncio.ensure_future(self.processes.stop_all(self._grace))
            await first_of(exit_code, stopping)
        ended = time.time()
        closed_files = self.outputs.closed_at(ended)
        if stopped:
            await stopping
        code = exit_code.result() if exit_code.done() else _KILLED
        log.info("the command %s with code %d", "was stopped" if stopped else "exited", code)
        # A server's files are whole when it is stopped because the job is done.
        self._exit = (0 if stopped and self._job_succeeded else code, ended)
        if code > 128:
            # A script that saves at SIGTERM closes its files just before it ends, and they are whole.
            self._open_at_kill = open_files if stopped and code == _TERMINATED else open_files | closed_files
        self._command_ended.set()
        if code == _KILLED and not stopped and usage.out_of_memory_kills() > memory_kills:
            return code, stopped, (Reason.OVER_MEMORY, over_memory_message(self.name, self.role.memory_mb))
        return code, stopped, None

    async def finish(self) -> Optional[Problem]:
        """End whatever the command left running, and copy the outputs once more."""
        await self.processes.stop_all(self._grace)
        if self._copying:
            await self._copying
        try:
            left_out = await self.outputs.copy_last(*self._exit, self._open_at_kill)
        except OSError as error:
            return Reason.OUTPUTS_NOT_SAVED, f"{self.name} could not save its outputs: {str(error).splitlines()[0]}"
        if left_out:
            self.outputs.warn(f"Not copied, as the command may have died while writing them: {name_list(left_out)}")
        return None

    async def _run_activation_scripts(self) -> None:
        try:
            added = await shipped_python.run_activation_scripts(
                self.processes, shutil.which("bash") or "/bin/sh", self.env
            )
        except OSError as error:
            self.outputs.warn(f"The environment's scripts in etc/conda/activate.d failed, and so set nothing: {error}")
            return
        self.env.update(item for item in added.items() if item[0] == "PATH" or item[0] not in self.role.env)

    async def _add_hadoop_class_path(self) -> None:
        """libhdfs needs every jar named. Without Hadoop in the image the job runs all the same, as in Java."""
        hadoop = f"{self.env['DOCKER_HADOOP_HDFS_HOME']}/bin/hadoop"
        try:
            jars = await self.processes.capture([hadoop, "classpath", "--glob"], self.env, _CLASS_PATH_SECONDS)
        except OSError as error:
            self.outputs.warn(f"libhdfs will not work, since `{hadoop} classpath` failed: {error}")
            return
        parts = (self.env.get("HADOOP_CONF_DIR"), jars.strip(), self.role.env.get("CLASSPATH"))
        self.env["CLASSPATH"] = ":".join(filter(None, parts))
