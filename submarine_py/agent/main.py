"""The agent's process. Under Hadoop's service master, the chief's exit code is the application's final status."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import time
from typing import Awaitable, Callable, Optional

from ..common import web_login
from ..common.files import Json
from ..common.protocol import EndRule, Outcome, OutputMode, Problem, Reason, TaskState, channel, formats, remote
from ..common.protocol.channel import Link, LinkLost
from ..common.protocol.formats import CoordinatorAddress
from ..common.protocol.rendezvous import Rendezvous
from ..common.protocol.stores import open_store
from ..common.protocol.wording import start_deadline_message, task_name
from ..common.system import network, node_watch, process_tree, startup
from ..common.system.fixed_folder import TOUCH_SECONDS, FixedFolder
from ..common.system.waiting import in_thread
from . import sessions, watchdog
from .coordinator_client import CoordinatorClient
from .frameworks import FRAMEWORKS
from .outputs import folders
from .task import Task

log = logging.getLogger(__name__)
_ORPHAN_SECONDS = 4
_PORTS_ADVICE = "Tasks need to reach each other's ephemeral ports."


def run(guard_pipe: int, coordinate: "Coordinate", role: str, index: str, master: str = "") -> int:
    """Runs the agent. `master` is the IP:PORT of our master. Without one, the chief's agent coordinates."""
    # The command has stdout and stderr to itself.
    log_file = logging.FileHandler(os.path.join(os.environ["LOG_DIR"], formats.AGENT_LOG), encoding="utf-8")
    loop, plan = startup.new_event_loop(log_file), formats.read_plan(formats.PLAN_LINK)
    name, role_plan = task_name(role, int(index)), plan.role(role)
    container_dir, fixed = os.getcwd(), FixedFolder(plan.fixed_folder or "", name)
    if plan.fixed_folder:
        fixed.enter(bool(role_plan.image), plan.may_mount)
        os.environ["PWD"] = os.getcwd()
    port_names = FRAMEWORKS[plan.framework].chiefs_ports if name == plan.chief else ()
    ports = [network.HeldPort(role_plan.port), *(network.HeldPort() for _ in port_names[1:])]
    address = TaskState(
        ip=network.own_address(plan.store.get("urls", [])),
        port=ports[0].number,
        ports={label: port.number for label, port in zip(port_names, ports)} or None,
        node=os.environ.get("NM_HOST") or socket.gethostname(),
        node_http_port=os.environ.get("NM_HTTP_PORT"),
        container=os.environ.get("CONTAINER_ID"),
        token=web_login.new_token() if role_plan.outputs == OutputMode.EVENTS and not plan.is_shared else None,
    )
    master_ip, _, master_port = master.rpartition(":")
    master_address = CoordinatorAddress(master_ip, int(master_port)) if master else None
    task = Task(plan, role_plan, int(index), address, ports, fixed.path_of(folders.FOLDER))
    agent = Agent(task, master_address, container_dir)
    loop.add_signal_handler(signal.SIGTERM, agent.terminate)
    loop.add_reader(guard_pipe, agent.lose_guard, guard_pipe)
    _repeat(fixed.touch, TOUCH_SECONDS)
    try:
        return 0 if loop.run_until_complete(agent.run(coordinate)) else 1
    finally:
        fixed.leave()


def _repeat(step: Callable[[], None], seconds: float) -> None:
    step()
    asyncio.get_event_loop().call_later(seconds, _repeat, step, seconds)


class Agent:
    def __init__(self, task: Task, master: Optional[CoordinatorAddress], container_dir: str) -> None:
        self._container_dir = container_dir
        self._task = task
        self.plan = task.plan
        self._master = master
        self._is_chief = task.name == task.plan.chief
        self._coordinator_name = "The job's master" if master else task.plan.chief
        self.store = open_store(self.plan, self.plan.store)
        self.rendezvous = Rendezvous(self.plan, self.store)
        self._tls = channel.tls_context(formats.KEY_LINK, server=False)
        self.serve_as_coordinator: Optional[Callable[[Link, Json], Awaitable[None]]] = None
        self._client: Optional[CoordinatorClient] = None
        self._has_lost_node = False
        self._guard, self._loop = os.getppid(), asyncio.get_event_loop()
        task.outputs.is_container_gone = self._check_container

    async def run(self, coordinate: "Coordinate") -> bool:
        self._heartbeat = asyncio.ensure_future(watchdog.send_heartbeats(self._guard))
        ip = str(self._task.address.ip)
        port = await channel.listen(ip, channel.tls_context(formats.KEY_LINK, server=True), self._serve)
        self._task.address = self._task.address._replace(agent_port=port)
        log.info("%s of %s listens on %s:%d", self._task.name, self.plan.job, ip, port)
        watching = node_watch.watch(self.plan.node_expiry, self._container_dir, self._lose_node)
        self._node_watch = asyncio.ensure_future(watching)
        if self._is_chief and not self._master:
            outcome = await coordinate(self, CoordinatorAddress(ip, port))
            return bool(outcome and outcome.reason == Reason.COMPLETED)
        return await self.run_task(self._master) or self._task.role.end_rule == EndRule.SIDECAR

    def terminate(self) -> None:
        log.warning("got SIGTERM")
        if self._client:
            self._client.terminate()
        else:
            os._exit(128 + signal.SIGTERM)

    def lose_guard(self, pipe: int) -> None:
        """Handles the guard's death, which means the container is gone: kills the task, reports that, and exits."""
        loop = asyncio.get_event_loop()
        loop.remove_reader(pipe)
        self.terminate()
        process_tree.signal_descendants(signal.SIGKILL)
        loop.call_later(_ORPHAN_SECONDS, _kill_all_and_exit)

    def _check_container(self) -> bool:
        """Returns whether the container is gone, and stops the task if its node is lost.

        A node deletes a container's files only after its guard has died, or after it has moved their folder.
        """
        if os.getppid() != self._guard:
            return True
        is_node_lost = bool(self.plan.node_expiry) and node_watch.is_removed(self._container_dir)
        if is_node_lost:
            self._loop.call_soon_threadsafe(self._lose_node)
        return is_node_lost

    def _lose_node(self) -> None:
        if self._has_lost_node:
            return
        self._has_lost_node = True
        if not self._master:
            node_watch.kill_forgotten_master()
        if not self._client:
            os._exit(1)
        name, node = self._task.name, self._task.address.node
        message = f"The node of {name}, {node}, was lost: its NodeManager is down, or has restarted."
        self._client.terminate((Reason.NODE_LOST, message))

    async def run_task(self, coordinator: Optional[CoordinatorAddress]) -> bool:
        """Joins the coordinator and runs the task. Returns whether the coordinator has its report, or needs none."""
        problem = await self._task.prepare()
        coordinator = coordinator or await self.rendezvous.find_coordinator()
        if not coordinator:
            message = start_deadline_message(self.plan.start_timeout, [self.plan.chief])
            await self._store_failure(Reason.START_DEADLINE, message)
            return False
        problem = problem or await self._try_to_reach_chief()
        link = await self._connect(coordinator)
        if not link:
            return bool(await self.rendezvous.outcome())
        self._client = CoordinatorClient(self._task, link)
        try:
            await self._client.run(self.rendezvous.seconds_to_start, problem)
        except LinkLost as loss:
            stopping = asyncio.ensure_future(self._client.stop_without_coordinator())
            if not self._client.told_to_stop:
                await self._store_failure(
                    Reason.TASK_LOST, f"{self._coordinator_name} at {coordinator.ip} was lost: {loss}."
                )
            await stopping
            return False
        await in_thread(self._task.outputs.discard_if_saved)
        return True

    async def _try_to_reach_chief(self) -> Optional[Problem]:
        """Checks that the chief is reachable. On Docker's networks it may not be, and the framework would hang."""
        task, plan = self._task, self.plan
        is_peer = not self._is_chief and not plan.pool and task.role.end_rule != EndRule.SIDECAR
        if not (self._master and is_peer and (task.role.image or plan.roles[0].image)):
            return None
        try:
            with contextlib.closing(await channel.connect(self._master.ip, self._master.port, self._tls)) as link:
                link.expect_heartbeats(plan.heartbeat_timeout)
                link.send("find chief")
                chief = await link.receive()
        except OSError:
            return None  # Joining fails in the same way, and says why.
        if not chief["ip"]:
            return None
        try:
            if (chief["ip"], chief["port"]) == (task.address.ip, task.address.agent_port):
                raise OSError("this task has that same address")
            (await channel.connect(chief["ip"], chief["port"], self._tls)).close()
        except OSError as error:
            where = f"{chief['task']} at {chief['ip']}:{chief['port']}"
            return Reason.TASK_LOST, f"{task.name} cannot reach {where}: {error}. {_PORTS_ADVICE}"
        return None

    async def _connect(self, coordinator: CoordinatorAddress) -> Optional[Link]:
        deadline = time.monotonic() + self.plan.heartbeat_timeout
        while True:
            try:
                return await channel.connect(coordinator.ip, coordinator.port, self._tls)
            except OSError as error:
                if await self.rendezvous.outcome():
                    log.info("the run has ended; running nothing")
                    return None
                if time.monotonic() > deadline:
                    where = f"{self._coordinator_name.lower()} at {coordinator.ip}:{coordinator.port}"
                    message = f"{self._task.name} cannot reach {where}: {error}. {_PORTS_ADVICE}"
                    await self._store_failure(Reason.TASK_LOST, message)
                    return None
            await asyncio.sleep(2)

    async def _store_failure(self, reason: str, message: str) -> None:
        # A sidecar's own failure does not fail the job, but every agent enforces the start deadline.
        if self._task.role.end_rule != EndRule.SIDECAR or reason == Reason.START_DEADLINE or self._is_chief:
            await self.rendezvous.leave_note(reason, message, None if self._master else self.plan.chief)

    async def _serve(self, link: Link, request: Json) -> None:
        task, kind = self._task, request["type"]
        if kind == "exec":
            await sessions.serve(task, link, request)
        elif kind == "forward":
            await remote.serve(link, str(task.address.ip), request["port"])
        elif kind == "usage":
            link.send("usage", **await task.measure_usage())
        elif self.serve_as_coordinator:
            await self.serve_as_coordinator(link, request)
        else:
            raise LinkLost(f"it asked for {kind}")


# Runs the coordinator beside the chief's own task, and returns the outcome.
Coordinate = Callable[[Agent, CoordinatorAddress], Awaitable[Optional[Outcome]]]


def _kill_all_and_exit() -> None:
    process_tree.kill_descendants()
    os._exit(1)
