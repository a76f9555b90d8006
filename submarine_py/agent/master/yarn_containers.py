"""Asks the ResourceManager for a container for each task, starts them, and reports how each ended."""

import asyncio
import logging
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Awaitable, Callable, Dict, List, Set, TypeVar

from .. import yarn
from ..coordination import messages
from ..protocol import Outcome, Reason, State, formats, role_of, task_name
from ..protocol.formats import StoredFile, YarnPlan
from ..system.waiting import in_thread, wait_for_event
from .master import Master

log = logging.getLogger(__name__)
T = TypeVar("T")
# The time between two calls to the ResourceManager: just after a change, and at most.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.03, 1
_PARALLEL_STARTS = 8
_STORE_RETRY_SECONDS = 2


def launch_context(
    plan: YarnPlan, task: str, arguments: List[str], resources: Dict[str, yarn.LocalResource]
) -> yarn.LaunchContext:
    role = plan.role(role_of(task))
    environment = dict(role.environment, LOG_DIR="<LOG_DIR>", WORK_DIR="{{PWD}}")
    if "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE" in environment:
        environment["YARN_CONTAINER_RUNTIME_DOCKER_CONTAINER_HOSTNAME"] = f"{task}.{plan.domain}"
    return yarn.LaunchContext(resources, environment, formats.agent_command(*arguments), yarn.container_tokens())


class YarnContainers:
    def __init__(self, master: Master, plan: YarnPlan) -> None:
        self._master = master
        self._plan = plan
        self._client = yarn.ApplicationMasterClient(plan.scheduler_addresses)
        # Apart from the store's threads, so that neither a slow node nor a slow NameNode holds up the other.
        self._threads = ThreadPoolExecutor(_PARALLEL_STARTS + 1)
        self._start_slots = asyncio.Semaphore(_PARALLEL_STARTS)
        # The tasks with no container yet, by priority. A grant names only its priority, so each role has its own.
        self._waiting = {
            priority: deque(task_name(role.name, index) for index in range(role.replicas))
            for priority, role in enumerate(master.plan.roles)
        }
        self._task_in: Dict[str, str] = {}
        self._to_release: List[str] = []
        self._resources: Dict[StoredFile, asyncio.Future[yarn.LocalResource]] = {}
        self._background: Set[asyncio.Future[None]] = set()
        self._is_registered = False

    async def provide(self, page_port: int) -> None:
        """Ends only by `AttemptEnded`, or if it is cancelled."""
        for file in {file for role in self._plan.roles for file in role.files}:
            self._resources[file] = asyncio.ensure_future(self._describe(file))
        await self._call(self._client.register, self._master.ip, page_port, f"http://{self._master.ip}:{page_port}/")
        self._is_registered = True
        has_outcome, pause = self._master.server.has_outcome, _SHORTEST_PAUSE_SECONDS
        while True:
            pause = _SHORTEST_PAUSE_SECONDS if await self._allocate() else min(pause * 1.05, _LONGEST_PAUSE_SECONDS)
            if has_outcome.is_set():
                await asyncio.sleep(pause)
            elif await wait_for_event(has_outcome, pause):
                # The coordinator may be waiting to hear why a container ended.
                pause = _SHORTEST_PAUSE_SECONDS

    async def finish(self, outcome: Outcome) -> None:
        """YARN then ends whatever containers are left."""
        if not self._is_registered:
            await self._call(self._client.register, self._master.ip, 0, "")
        state = Reason.of(outcome.reason).state
        status = state.value if state in (State.SUCCEEDED, State.KILLED) else "FAILED"
        await self._call(self._client.finish, status, self._master.diagnostics(outcome))

    async def _allocate(self) -> bool:
        """Returns whether anything changed."""
        if self._master.server.coordinator.is_ending:
            self._waiting.clear()
        requests = [
            yarn.ResourceRequest(key, self._plan.roles[key].resources, len(tasks), self._plan.node_label)
            for key, tasks in self._waiting.items()
        ]
        try:
            allocation = await self._call(self._client.allocate, requests, list(self._to_release))
        except yarn.AttemptEnded:
            raise
        except OSError as error:
            # Tasks that have their containers need no ResourceManager, so they go on.
            log.warning("the ResourceManager refused or did not answer: %s", error)
            if isinstance(error, yarn.RpcError) and any(self._waiting.values()):
                self._master.server.handle(messages.Aborted(Reason.LAUNCH_FAILED, f"YARN refused the tasks: {error}"))
            return False
        self._to_release = []
        for container in allocation.granted:
            self._assign(container)
        for ended in allocation.completed:
            if ended.id in self._task_in:
                self._spawn(self._master.report_exit(self._task_in.pop(ended.id), ended.exit_status, ended.diagnostics))
        return bool(allocation.granted or allocation.completed)

    def _assign(self, container: yarn.Container) -> None:
        waiting = self._waiting.get(container.priority)
        if not waiting:
            log.info("releasing the surplus container %s", container.id)
            self._to_release.append(container.id)
            return
        task = self._task_in[container.id] = waiting.popleft()
        # Readers of another user's logs have only this line to find a task's container by.
        log.info("Assigned %s to %s on %s", container.id, task, container.node)
        node, web_port = container.node.rpartition(":")[0], container.web_address.rpartition(":")[2]
        self._master.server.handle(messages.Granted(task, node, container.id, web_port))
        self._spawn(self._start(task, container))

    async def _start(self, task: str, container: yarn.Container) -> None:
        await self._master.has_claimed.wait()
        try:
            resources = {file.link: await self._resources[file] for file in self._plan.role(role_of(task)).files}
            async with self._start_slots:
                context = launch_context(self._plan, task, self._master.agent_arguments(task), resources)
                await self._call(self._client.start_container, container, context)
        except OSError as error:
            self._task_in.pop(container.id, None)
            self._to_release.append(container.id)
            self._master.fail_to_start(task, f"YARN could not launch {task}: {error}")

    async def _describe(self, file: StoredFile) -> yarn.LocalResource:
        """A node checks each file's time, so that all tasks get the same content."""
        deadline = time.monotonic() + self._master.plan.start_timeout
        while True:
            try:
                entry = await in_thread(self._master.store.stat, file.path)
                break
            except ConnectionError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_STORE_RETRY_SECONDS)
        if not entry:
            raise FileNotFoundError(f"{file.path} is gone")
        return yarn.LocalResource(self._plan.file_system + file.path, *formats.as_localized(file, entry))

    def _spawn(self, work: Awaitable[None]) -> None:
        # The loop holds tasks only weakly.
        future = asyncio.ensure_future(work)
        self._background.add(future)
        future.add_done_callback(self._background.discard)

    def _call(self, method: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.get_event_loop().run_in_executor(self._threads, method, *arguments)
