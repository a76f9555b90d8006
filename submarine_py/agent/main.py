"""One agent's life. Its exit code is what YARN makes the application's final status from."""

import asyncio
import logging
import os
import resource
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Optional

from . import watchdog
from .coordination.messages import StopRequested
from .files import Json, documents
from .master.server import CoordinatorServer
from .protocol import EndRule, Outcome, Plan, Reason, TaskState, channel, formats, start_deadline_message
from .protocol.channel import Link, LinkLost
from .protocol.formats import CoordinatorAddress
from .protocol.rendezvous import Rendezvous
from .protocol.stores import open_store
from .system import network, process_tree
from .system.waiting import first_of, in_thread, wait_for_event
from .task import node_watch, sessions, usage
from .task.coordinator_client import CoordinatorClient
from .task.task import Task

log = logging.getLogger(__name__)
_ORPHAN_SECONDS = 4


def run(role: str, index: int, guard_is_gone: int) -> int:
    # The command has stdout and stderr to itself.
    log_file = logging.FileHandler(os.path.join(os.environ["LOG_DIR"], formats.AGENT_LOG), encoding="utf-8")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=[log_file])
    with open(formats.PLAN_LINK, "rb") as file:
        plan = documents.from_json(Plan, documents.decode(file.read()))
    # The coordinator has a socket for each task.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # YARN counts virtual memory too.
    threading.stack_size(1024 * 1024)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    loop.set_default_executor(ThreadPoolExecutor(4))
    port = network.HeldPort(plan.role(role).port)
    address = TaskState(
        ip=network.own_address(plan.store.get("urls", [])),
        port=port.number,
        node=os.environ.get("NM_HOST") or socket.gethostname(),
        node_http_port=os.environ.get("NM_HTTP_PORT"),
        container=os.environ.get("CONTAINER_ID"),
    )
    agent = Agent(Task(plan, plan.role(role), index, address, port))
    loop.add_signal_handler(signal.SIGTERM, agent.terminate)
    loop.add_reader(guard_is_gone, agent.lose_guard, guard_is_gone)
    return 0 if loop.run_until_complete(agent.run()) else 1


class Agent:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._plan = task.plan
        self._store = open_store(self._plan, self._plan.store)
        self._rendezvous = Rendezvous(self._plan, self._store)
        self._coordinator: Optional[CoordinatorServer] = None
        self._has_claimed = asyncio.Event()
        self._client: Optional[CoordinatorClient] = None

    async def run(self) -> bool:
        self._heartbeat = asyncio.ensure_future(watchdog.send_heartbeats(os.getppid()))
        ip = str(self._task.address.ip)
        port = await channel.listen(ip, channel.tls_context(formats.KEY_LINK, server=True), self._serve)
        self._task.address = self._task.address._replace(agent_port=port)
        log.info("%s of %s listens on %s:%d", self._task.name, self._plan.job, ip, port)
        if self._plan.node_expiry:
            self._watch = asyncio.ensure_future(node_watch.watch(self._plan.node_expiry, self._lose_node))
        if self._task.name == self._plan.chief:
            outcome = await self._coordinate(CoordinatorAddress(ip, port))
            return bool(outcome and outcome.reason == Reason.COMPLETED)
        return await self._run_task(None) or self._task.role.end_rule == EndRule.SIDECAR

    def terminate(self) -> None:
        log.warning("got SIGTERM")
        if self._client:
            self._client.terminate()
        else:
            os._exit(128 + signal.SIGTERM)

    def lose_guard(self, pipe: int) -> None:
        """The container is gone. Free what it held at once, and stay only long enough to say so."""
        loop = asyncio.get_event_loop()
        loop.remove_reader(pipe)
        self.terminate()
        process_tree.signal_descendants(signal.SIGKILL)
        loop.call_later(_ORPHAN_SECONDS, _kill_all_and_exit)

    def _lose_node(self) -> None:
        if not self._client:
            os._exit(1)
        name, node = self._task.name, self._task.address.node
        message = f"The node of {name}, {node}, was lost: its NodeManager is down, or has restarted."
        self._client.terminate((Reason.NODE_LOST, message))

    async def _coordinate(self, address: CoordinatorAddress) -> Optional[Outcome]:
        if not await self._rendezvous.claim_coordination(address.ip, address.port):
            log.warning("this run already has, or had, a coordinator; running nothing")
            return await self._rendezvous.outcome()
        self._coordinator = CoordinatorServer(self._plan, self._store, self._rendezvous.seconds_to_start)
        self._has_claimed.set()
        coordinating = asyncio.ensure_future(self._coordinator.run())
        running = asyncio.ensure_future(self._run_task(address))
        await first_of(coordinating, running)
        if running.done():
            running.result()  # A fault here ends the agent, and with it the job.
        return await coordinating

    async def _run_task(self, coordinator: Optional[CoordinatorAddress]) -> bool:
        """Returns whether the coordinator has this task's result, or has no use for it."""
        problem = await self._task.prepare()
        coordinator = coordinator or await self._rendezvous.find_coordinator()
        if not coordinator:
            message = start_deadline_message(self._plan.start_timeout, [self._plan.chief])
            await self._give_up(Reason.START_DEADLINE, message)
            return False
        link = await self._connect(coordinator)
        if not link:
            return bool(await self._rendezvous.outcome())
        self._client = CoordinatorClient(self._task, link)
        try:
            await self._client.run(self._rendezvous.seconds_to_start, problem)
        except LinkLost as loss:
            stopping = asyncio.ensure_future(self._client.stop_alone())
            if not self._client.told_to_stop:
                await self._give_up(Reason.TASK_LOST, f"{self._plan.chief} at {coordinator.ip} was lost: {loss}.")
            await stopping
            return False
        await in_thread(self._task.outputs.discard_if_saved)
        return True

    async def _connect(self, coordinator: CoordinatorAddress) -> Optional[Link]:
        context = channel.tls_context(formats.KEY_LINK, server=False)
        deadline = time.monotonic() + self._plan.heartbeat_timeout
        while True:
            try:
                return await channel.connect(coordinator.ip, coordinator.port, context)
            except OSError as error:
                if await self._rendezvous.outcome():
                    log.info("the run has ended; running nothing")
                    return None
                if time.monotonic() > deadline:
                    message = (
                        f"{self._task.name} cannot reach {self._plan.chief} at {coordinator.ip}:{coordinator.port}: "
                        f"{error}. Tasks need to reach each other's ephemeral ports."
                    )
                    await self._give_up(Reason.TASK_LOST, message)
                    return None
            await asyncio.sleep(2)

    async def _give_up(self, reason: str, message: str) -> None:
        # A sidecar's own troubles fail no job, but the start deadline is every agent's to keep.
        if self._task.role.end_rule != EndRule.SIDECAR or reason == Reason.START_DEADLINE:
            await self._rendezvous.leave_note(reason, message, self._plan.chief)

    async def _serve(self, link: Link, request: Json) -> None:
        task, kind = self._task, request["type"]
        if kind == "exec":
            await sessions.serve(task, link, request)
        elif kind == "usage":
            link.send("usage", **await usage.measure(task.processes, task.env, task.role.gpus > 0))
        elif kind == "stop" and self._coordinator:
            self._coordinator.handle(StopRequested(request["message"], request["grace"]))
            link.send("stopping")
        elif kind == "join" and task.name == self._plan.chief:
            # Another agent can read our address before the reply to our claim is back.
            if await wait_for_event(self._has_claimed, self._plan.heartbeat_timeout) and self._coordinator:
                await self._coordinator.serve_task(link, request)
        else:
            raise LinkLost(f"it asked for {kind}")


def _kill_all_and_exit() -> None:
    process_tree.kill_descendants()
    os._exit(1)
