"""One task: its working directory, its environment, and each start of its command."""

import asyncio
import logging
import os
import shutil
import sys
from typing import Any, Callable, Dict, List, Optional, Tuple

from ..common import web_login
from ..common.files import Json
from ..common.protocol import ClusterMap, EndRule, Plan, Problem, Reason, RolePlan, TaskState
from ..common.protocol.formats import ENV_FOLDER, AttemptStart
from ..common.protocol.stacks import ProcessStack
from ..common.protocol.wording import over_memory_message, size_text, task_name
from ..common.system import network
from ..common.system.processes import Processes
from ..common.system.text import from_native, to_bytes, to_native
from ..common.system.waiting import in_thread
from . import environment, flight_recorder, gpus, monitors, stacks, usage
from .activity import Activity
from .command import NOT_STARTED, SCRIPT_START, Command, Exit
from .frameworks import FRAMEWORKS
from .frameworks.base import Peers
from .inputs import layers, workspace
from .inputs.data import TaskData
from .metrics import MetricsFiles
from .outputs.folders import Outputs

log = logging.getLogger(__name__)
_SCRIPT = "__submarine_command"
_HELPER_SECONDS = 60
_DUMP_SECONDS = 5
_FIND_MODULE = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"


class Task:
    def __init__(
        self, plan: Plan, role: RolePlan, index: int, address: TaskState, ports: List[network.HeldPort], output_dir: str
    ) -> None:
        """`output_dir` is the path by which the command knows its output folder."""
        self.plan = plan
        self.role = role
        self.index = index
        self.address = address
        self._ports = ports
        self.name = task_name(role.name, index)
        self.processes = Processes()
        self._framework = FRAMEWORKS[plan.framework]
        self.env: Dict[str, str] = {}
        self._gpu_variables: Dict[str, str] = {}
        self.agents: Dict[str, Tuple[str, int]] = {}
        self.working_dir = to_native(plan.working_dir or ".") if role.gets_code else "."
        self.output_dir = output_dir
        self.outputs = Outputs(plan, role, index, self.working_dir)
        self.data = TaskData(plan, role, self.name)
        self.activity = Activity(plan, role, self.processes, self.outputs)
        self.begin_attempt(AttemptStart(1, 1, []))

    def begin_attempt(self, attempt: AttemptStart) -> None:
        self.attempt = attempt
        self.stopping = asyncio.Event()
        self.outputs.expect_attempt()
        self.begin_command()

    def begin_command(self) -> None:
        """Makes a fresh `Command`. A pool's task runs many commands in its one attempt."""
        self.command = Command(self.processes, self.outputs, min(self.plan.stop_grace, self._framework.own_grace))

    async def prepare(self) -> Optional[Problem]:
        if self.role.image and environment.image_was_ignored():
            return Reason.IMAGE_REFUSED, (
                f"The node ignored the image {self.role.image} and started {self.name} outside Docker. "
                "Ask the admin for LinuxContainerExecutor with the docker runtime, or use --python_env instead."
            )
        unfit = layers.why_unfit(self.plan.environment)
        if unfit:
            return Reason.LAUNCH_FAILED, f"{self.name} cannot run on {self.address.node}: {unfit}."
        try:
            self._gpu_variables = await gpus.claim(self.plan, self.role, self.processes)
        except OSError as error:
            return Reason.NODE_LOST, f"{self.name} cannot run on {self.address.node}: {error}."
        try:
            await in_thread(self._set_up)
        except OSError as error:
            return Reason.LAUNCH_FAILED, f"{self.name} could not set up its working directory: {error}."
        return None

    def _set_up(self) -> None:
        environment.add_user_and_host(str(self.address.ip))
        workspace.place_all(self.role.files)
        workspace.unpack_project(self.working_dir)
        layers.assemble(self.plan.environment, self.working_dir)
        os.makedirs(self.working_dir, exist_ok=True)
        self.outputs.prepare(is_node_shared=self.plan.task_count > 1)

    def stop(self, grace: float, job_succeeded: bool = False) -> None:
        self.stopping.set()
        self.outputs.cancel_restore()
        is_done_serving = job_succeeded and self.role.end_rule == EndRule.SERVED
        self.command.stop(min(grace, self._framework.own_grace) if is_done_serving else grace, job_succeeded)

    async def measure_usage(self) -> Json:
        return await usage.measure(self.processes, self.env, self.role.gpus > 0)

    async def collect_stacks(self, with_flight_recorder: bool) -> List[ProcessStack]:
        self.activity.ignore_io(_DUMP_SECONDS)
        # Servers and sidecars do other work than the ranks, so their stacks are compared among themselves.
        kind = "" if self.role.end_rule in (EndRule.AWAITED, EndRule.TRAILING) else self.role.name
        found = await stacks.collect(self.name, kind, self.working_dir)
        if not (with_flight_recorder and await flight_recorder.ask_for_dumps()):
            self.activity.ignore_io(0)
        return found

    async def set_environment(self, cluster: ClusterMap) -> Peers:
        attempt, earlier = self.attempt, {task_name(self.role.name, index) for index in range(self.index)}
        place = 0 if self.plan.pool else self.index - len(earlier.intersection(attempt.absent))
        peers = Peers(self.plan, self.role, place, cluster, self.address.ports or {})
        self.env = environment.for_task(peers, self.index, self.address, self.output_dir)
        self._add_defaults(self._gpu_variables)
        self.env.update(stacks.install(self.env))
        self.env = {**(flight_recorder.variables(self.plan) if self.role.gpus else {}), **self.env}
        if "DOCKER_HADOOP_HDFS_HOME" in self.env:
            await self._add_hadoop_class_path()
        if os.path.isdir(f"{ENV_FOLDER}/conda-meta"):
            await self._run_activation_scripts()
        if self.address.token:
            self.env.update(web_login.install(web_login.FOLDER, self.address.token, self.env))
        self.env["SUBMARINE_ATTEMPT"] = str(attempt.number)
        if self._framework.set_up_chief and self.name == self.plan.chief:
            self._add_defaults(self._framework.set_up_chief(self.plan, self.agents, self.env.get("PATH", os.defpath)))
        before = self._framework.before_command(peers) if self.role.name in cluster else ""
        with open(_SCRIPT, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as script:
            script.write(SCRIPT_START + to_bytes((before and f"{before}; ") + self.role.command.lstrip()) + b"\n")
        return peers

    async def run(self, cluster: ClusterMap, send: Callable[..., None]) -> Tuple[int, bool, Optional[Problem]]:
        """Returns the command's exit code, whether it was stopped, and a better reason than the code, if any."""
        attempt, peers = self.attempt, await self.set_environment(cluster)
        if attempt.number > 1:
            print(f"submarine: attempt {attempt.number} of {attempt.last}", file=sys.stderr, flush=True)
        # An elastic job's size may have changed since the shards were dealt.
        problem = await self.data.fetch(peers.task_index, cluster, self.stopping) if self.role.gets_data else None
        problem = problem or (await self._check_framework_is_installed() if self.role.name in cluster else None)
        # A container's address may be Docker's own, so any two tasks with images may share a node.
        on_node = [each for each in peers.addresses if self.role.image or each.startswith(f"{self.address.ip}:")]
        await self.outputs.begin_attempt(attempt.number > 1, len(on_node) > 1)
        metrics = MetricsFiles(self.outputs.path, self.working_dir)
        monitoring = asyncio.ensure_future(self._monitor(peers))
        reporting = asyncio.ensure_future(self._report(metrics, send))
        self.activity.begin_attempt()
        try:
            with self.activity.working():
                code, stopped, is_over_memory = NOT_STARTED if problem else await self.run_command()
            problem = problem or (monitoring.result() if monitoring.done() else None)
        finally:
            monitoring.cancel()
            reporting.cancel()
        send("report", **self.activity.report())
        if self.role.end_rule != EndRule.SIDECAR:
            metrics.send(send)
        if is_over_memory:
            used = size_text(self.activity.peak_memory) if self.activity.peak_memory > self.role.memory_mb << 20 else ""
            problem = Reason.OVER_MEMORY, over_memory_message(self.name, self.role.memory_mb, used)
        return code, stopped, problem

    async def _report(self, metrics: MetricsFiles, send: Callable[..., None]) -> None:
        """Tells the coordinator how the command gets on, until it is cancelled."""
        timeout = self.plan.limits.unopened_timeout
        watching = [self.activity.keep_reporting(self.env, send)]
        watching += [] if self.role.end_rule == EndRule.SIDECAR else [metrics.follow(send)]
        watching += [self._end_if_unopened(timeout, send)] if timeout else []
        await asyncio.gather(*watching)

    async def _end_if_unopened(self, timeout: float, send: Callable[..., None]) -> None:
        await monitors.await_no_visitors(self.address.port or 0, timeout)
        send(
            "unopened",
            message=f"Nobody opened it for {timeout:g} s. `submarine rerun {self.plan.job}` starts it again.",
        )

    async def _monitor(self, peers: Peers) -> Optional[Problem]:
        """Stops the command if it does what it must not, and returns what that was."""
        problem = None
        if self.address.token:
            problem = await monitors.find_open_server(self.name, str(self.address.ip), self.address.port or 0)
        # The first task may well run something by itself, such as a last evaluation.
        elif self.role.takes_shard and self.role.end_rule != EndRule.SERVED and peers.rank:
            problem = await monitors.find_lone_world(self.name)
        if problem:
            self.command.stop(0)
        return problem

    async def run_command(self, *arguments: str, **options: Any) -> Exit:
        words = [shutil.which(self.plan.shell) or "/bin/sh", from_native(os.path.abspath(_SCRIPT)), *arguments]
        for port in self._ports:
            port.hand_over()
        return await self.command.run(words, self.env, cwd=self.working_dir, **options)

    async def finish(self) -> Optional[Problem]:
        error = await self.command.finish()
        return (Reason.OUTPUTS_NOT_SAVED, f"{self.name} {error}") if error else None

    async def _check_framework_is_installed(self) -> Optional[Problem]:
        needs, python = self._framework.needs, self.env.get("SUBMARINE_PYTHON", "python3")
        if not needs:
            return None
        try:
            await self.processes.capture([python, "-c", _FIND_MODULE, needs[0]], self.env, _HELPER_SECONDS)
        except OSError:
            return Reason.LAUNCH_FAILED, (
                f"The {python} of {self.name} has no module {needs[0]}. Add {needs[1]} to the project's "
                "requirements, or use a --python-env or an --image that has it."
            )
        return None

    def _add_defaults(self, variables: Dict[str, str]) -> None:
        """Adds the variables that the user has not set. A new PATH always counts, since it extends the user's."""
        self.env.update(item for item in variables.items() if item[0] == "PATH" or item[0] not in self.role.env)

    async def _run_activation_scripts(self) -> None:
        try:
            self._add_defaults(await environment.run_activation_scripts(self.processes, self.env))
        except OSError as error:
            self.outputs.warn(f"The environment's scripts in etc/conda/activate.d failed, and so set nothing: {error}")

    async def _add_hadoop_class_path(self) -> None:
        """Lists Hadoop's jars for libhdfs. If the image has no Hadoop the job still runs, as with the Java client."""
        hadoop = f"{self.env['DOCKER_HADOOP_HDFS_HOME']}/bin/hadoop"
        try:
            jars = await self.processes.capture([hadoop, "classpath", "--glob"], self.env, _HELPER_SECONDS)
        except OSError as error:
            self.outputs.warn(f"libhdfs will not work, since `{hadoop} classpath` failed: {error}")
            return
        parts = (self.env.get("HADOOP_CONF_DIR"), jars.strip(), self.role.env.get("CLASSPATH"))
        self.env["CLASSPATH"] = ":".join(filter(None, parts))
