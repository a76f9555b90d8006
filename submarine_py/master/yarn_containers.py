"""A job's ApplicationMaster on YARN, which asks for the tasks' containers, starts them and reports their ends."""

import asyncio
import contextlib
import logging
import os
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Awaitable, Callable, Deque, Dict, List, Optional, Set, TypeVar

from ..common import rpc
from ..common.files.transfer import despite_outages
from ..common.protocol import Outcome, Plan, Reason, State, formats, role_of
from ..common.protocol.formats import StoredFile, YarnPlan
from ..common.system import node_watch, startup
from ..common.system.waiting import in_thread, wait_for_event
from . import page
from .coordination import messages
from .coordination.coordinator import Step
from .master import Master
from .server import now

log = logging.getLogger(__name__)
T = TypeVar("T")
# The time between two calls to the ResourceManager: just after a change, and at most.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.03, 1
# A master that waits for other runs only shows that it is alive.
_IDLE_PAUSE_SECONDS = 5
_PARALLEL_STARTS = 8
_AVOID_SECONDS = 60
_STOP_SECONDS = 15
_UNPACKING_POLL_SECONDS = 2


def main() -> int:
    log_file = logging.FileHandler(os.path.join(os.environ["LOG_DIR"], formats.MASTER_LOG), encoding="utf-8")
    loop, plan = startup.new_event_loop(log_file), formats.read_plan(formats.PLAN_LINK)
    try:
        if not plan.yarn:
            raise OSError("the run's plan is not one for this master")
        loop.run_until_complete(_run(plan, plan.yarn))
    except Exception:
        log.exception("the master cannot go on")
        return 1
    return 0


async def _run(plan: Plan, yarn_plan: YarnPlan) -> None:
    master = Master(plan, formats.KEY_LINK, number=int(os.environ["CONTAINER_ID"].split("_")[-2]))
    containers = YarnContainers(master, yarn_plan)
    # A NodeManager that restarts without recovery forgets its containers, but kills nothing.
    watching = asyncio.ensure_future(node_watch.watch(plan.node_expiry, os.getcwd(), lambda: os._exit(1)))
    page_port, page_path = await page.listen(master, yarn_plan)
    outcome = await master.run(containers.provide(page_port, page_path))
    await containers.finish(outcome)
    await master.post_end(outcome)
    watching.cancel()


def launch_context(
    plan: YarnPlan, task: str, arguments: List[str], resources: Dict[str, rpc.LocalResource]
) -> rpc.LaunchContext:
    role = plan.role(role_of(task))
    environment = dict(role.environment, LOG_DIR="<LOG_DIR>", WORK_DIR="{{PWD}}")
    if "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE" in environment:
        environment["YARN_CONTAINER_RUNTIME_DOCKER_CONTAINER_HOSTNAME"] = f"{task}.{plan.domain}"
    return rpc.LaunchContext(resources, environment, formats.agent_command(*arguments), rpc.container_tokens())


class YarnContainers:
    def __init__(self, master: Master, plan: YarnPlan) -> None:
        self._master = master
        self._plan = plan
        self._client = rpc.ApplicationMasterClient(plan.scheduler_addresses)
        # These threads are apart from the store's, so that a slow node and a slow NameNode do not delay each other.
        self._threads = ThreadPoolExecutor(_PARALLEL_STARTS + 1)
        self._start_slots = asyncio.Semaphore(_PARALLEL_STARTS)
        # A grant names only its priority, so each role has its own.
        self._priorities = {role.name: priority for priority, role in enumerate(plan.roles)}
        self._containers: Dict[str, rpc.Container] = {}
        self._cluster_nodes = 0
        self._last_grant = time.monotonic()
        self._changed = asyncio.Event()
        master.server.dismiss = lambda task: self._spawn(self._dismiss(task))
        master.server.on_change = self._changed.set
        self._task_in: Dict[str, str] = {}
        self._to_release: List[str] = []
        self._resources: Dict[StoredFile, asyncio.Future[rpc.LocalResource]] = {}
        self._background: Set[asyncio.Future[None]] = set()
        self._is_registered = False

    async def provide(self, page_port: int, page_path: str) -> None:
        """Gets and starts the containers that the coordinator wants, until `AttemptEnded` or a cancellation."""
        for file in {file for role in self._plan.roles for file in role.files}:
            self._resources[file] = asyncio.ensure_future(self._describe(file))
        page_url = f"http://{self._master.ip}:{page_port}{page_path}"
        await self._call(self._client.register, self._master.ip, page_port, page_url)
        self._is_registered = True
        # What to ask for may depend on an earlier master's state.
        while not await wait_for_event(self._master.has_claimed, _IDLE_PAUSE_SECONDS):
            with contextlib.suppress(ConnectionError):
                await self._call(self._client.allocate, [], [])
        self._spawn(self._report_unpacking())
        pause = _SHORTEST_PAUSE_SECONDS
        while True:
            self._changed.clear()
            pause = _SHORTEST_PAUSE_SECONDS if await self._allocate() else min(pause * 1.05, _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(_SHORTEST_PAUSE_SECONDS)
            # After any event, the coordinator may want a container, or to hear why one ended.
            if await wait_for_event(self._changed, pause - _SHORTEST_PAUSE_SECONDS):
                pause = _SHORTEST_PAUSE_SECONDS

    async def finish(self, outcome: Outcome) -> None:
        """Reports the outcome to YARN, which then ends whatever containers are left."""
        if not self._is_registered:
            await self._call(self._client.register, self._master.ip, 0, "")
        state = Reason.of(outcome.reason).state
        status = state.value if state in (State.SUCCEEDED, State.KILLED) else "FAILED"
        await self._call(self._client.finish, status, self._master.diagnostics(outcome))

    async def _allocate(self) -> bool:
        """Makes one call to the ResourceManager. Returns whether a container was granted or has ended."""
        server = self._master.server
        requests = [
            rpc.ResourceRequest(key, self._plan.roles[key].resources, len(tasks), self._plan.node_label)
            for key, tasks in self._waiting().items()
        ]
        if not requests:
            self._last_grant = time.monotonic()
        # A bad node may be the only one that fits, and is then better than none.
        may_avoid_nodes = time.monotonic() - self._last_grant < _AVOID_SECONDS
        avoided = list(dict.fromkeys([*self._master.failed_nodes, *server.coordinator.avoided_nodes]))
        self._client.avoid(avoided[: self._cluster_nodes // 2] if may_avoid_nodes else [])
        releases, self._to_release = self._to_release, []
        try:
            allocation = await self._call(self._client.allocate, requests, releases)
        except rpc.AttemptEnded:
            raise
        except OSError as error:
            self._to_release += releases
            # Tasks that have their containers need no ResourceManager, so they go on.
            log.warning("the ResourceManager refused or did not answer: %s", error)
            if isinstance(error, rpc.RpcError) and requests and server.coordinator.step == Step.GATHERING:
                server.handle(messages.Aborted(Reason.LAUNCH_FAILED, f"YARN refused the tasks: {error}"))
            return False
        self._cluster_nodes = allocation.cluster_nodes
        waiting = self._waiting()
        for container in allocation.granted:
            self._assign(container, waiting.get(container.priority))
        for ended in allocation.completed:
            task = self._forget(ended.id)
            if task:
                self._spawn(self._master.report_exit(task, ended.exit_status, ended.diagnostics))
        if self._fits(server.coordinator.withheld(now()), allocation.headroom):
            server.handle(messages.RoomSeen())
        # YARN takes the master last, and the tasks go with it.
        takes_master = os.environ.get("CONTAINER_ID") in allocation.preempting
        going = list(self._task_in) if takes_master else allocation.preempting
        tasks = [self._task_in[container] for container in going if container in self._task_in]
        if tasks:
            server.handle(messages.PreemptionAnnounced(tasks))
        return bool(allocation.granted or allocation.completed)

    def _fits(self, tasks: List[str], headroom: Optional[Dict[str, int]]) -> bool:
        """Whether there is room for the tasks. Vcores are left out, since many sites do not schedule by them."""
        needed: Counter[str] = Counter()
        for task in tasks:
            needed.update(self._plan.role(role_of(task)).resources)
        del needed["vcores"]
        return bool(needed and headroom and all(headroom.get(kind, 0) >= needed[kind] for kind in needed))

    def _waiting(self) -> Dict[int, Deque[str]]:
        """The tasks that need a container, by priority."""
        waiting: Dict[int, Deque[str]] = {}
        for task in self._master.server.coordinator.wanted:
            waiting.setdefault(self._priorities[role_of(task)], deque()).append(task)
        return waiting

    def _assign(self, container: rpc.Container, waiting: Optional[Deque[str]]) -> None:
        if not waiting:
            log.info("releasing the surplus container %s", container.id)
            self._to_release.append(container.id)
            return
        task = self._task_in[container.id] = waiting.popleft()
        self._containers[task], self._last_grant = container, time.monotonic()
        # Readers of another user's logs have only this line to find a task's container by.
        log.info("Assigned %s to %s on %s", container.id, task, container.node)
        node, web_port = container.node.rpartition(":")[0], container.web_address.rpartition(":")[2]
        is_as_asked = container.vcores in (0, self._plan.role(role_of(task)).resources["vcores"])
        self._master.server.handle(
            messages.Granted(task, node, container.id, web_port, None if is_as_asked else container.vcores)
        )
        self._spawn(self._start(task, container))

    def _forget(self, container_id: str) -> Optional[str]:
        """Forgets a container. Returns its task, unless the container was forgotten already."""
        task = self._task_in.pop(container_id, None)
        if task:
            del self._containers[task]
        return task

    async def _start(self, task: str, container: rpc.Container) -> None:
        has_called_node = False
        try:
            resources = {file.link: await self._resources[file] for file in self._plan.role(role_of(task)).files}
            async with self._start_slots:
                if container.id in self._task_in:
                    context = launch_context(self._plan, task, self._master.agent_arguments(task), resources)
                    has_called_node = True
                    await self._call(self._client.start_container, container, context)
        except OSError as error:
            if self._forget(container.id):
                self._to_release.append(container.id)
                is_lost = has_called_node and isinstance(error, ConnectionError)
                reason = Reason.NODE_LOST if is_lost else Reason.LAUNCH_FAILED
                self._master.fail_to_start(task, f"YARN could not launch {task}: {error}", reason)

    async def _report_unpacking(self) -> None:
        """Asks one node at a time how far it is with a task's files, since an environment can take minutes."""
        server = self._master.server
        while True:
            await asyncio.sleep(_UNPACKING_POLL_SECONDS)
            task = next((task for task in self._containers if not server.coordinator.task(task).ip), None)
            if task:
                with contextlib.suppress(OSError):
                    done = await self._call(self._client.count_localized, self._containers[task])
                    if done != server.coordinator.task(task).unpacked:
                        server.handle(messages.Unpacking(task, done, len(self._plan.role(role_of(task)).files)))

    async def _dismiss(self, task: str) -> None:
        """Ends the task's container. Its node is asked first, since only a stop there proves that the command ended."""
        container = self._containers.get(task)
        if not container:
            return
        if self._master.server.coordinator.task(task).ip:
            with contextlib.suppress(OSError):
                await self._call(self._client.stop_container, container)
                await asyncio.sleep(_STOP_SECONDS)
        if container.id in self._task_in:
            self._to_release.append(container.id)
            self._changed.set()

    async def _describe(self, file: StoredFile) -> rpc.LocalResource:
        """Describes a file for the nodes. They check its time, so that all tasks get the same content."""
        await self._master.has_waited.wait()
        store, patience = self._master.store, self._master.plan.start_timeout
        entry = await in_thread(despite_outages, lambda: store.stat(file.path), patience)
        if not entry:
            raise FileNotFoundError(f"{file.path} is gone")
        return rpc.LocalResource(self._plan.file_system + file.path, *formats.as_localized(file, entry))

    def _spawn(self, work: Awaitable[None]) -> None:
        # The loop holds tasks only weakly.
        future = asyncio.ensure_future(work)
        self._background.add(future)
        future.add_done_callback(self._background.discard)

    def _call(self, method: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.get_event_loop().run_in_executor(self._threads, method, *arguments)
