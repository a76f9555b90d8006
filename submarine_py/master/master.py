"""What a master does wherever its containers come from: claim the run, host the coordinator, and explain exits."""

import asyncio
import logging
from typing import Awaitable, Dict, List, Optional

from ..common import notices
from ..common.files import FileSystem
from ..common.protocol import Outcome, Plan, Problem, Reason, channel, launch_faults, role_of
from ..common.protocol.formats import RAN_NOTHING, CoordinatorAddress
from ..common.protocol.rendezvous import Rendezvous
from ..common.protocol.stores import open_store
from ..common.protocol.wording import exit_code_text, public_message
from ..common.system import network, startup
from ..common.system.waiting import first_of, in_thread
from . import state_writer
from .coordination import messages
from .coordination.gang import Gang
from .requests import Requests
from .server import CoordinatorServer, now, outcome_line, task_names

log = logging.getLogger(__name__)
# A frozen master is killed this long after the heartbeat timeout. By then the agents have reported its silence.
_FROZEN_MARGIN_SECONDS = 5


class Master:
    def __init__(self, plan: Plan, key_file: str, number: int = 1) -> None:
        """`number` counts the masters that YARN has started for the run."""
        startup.kill_if_frozen_for(plan.heartbeat_timeout + _FROZEN_MARGIN_SECONDS)
        # A small buffer saves memory: a master has thousands of links, and none carries a session's data.
        channel.set_read_buffer(2048)
        self.plan = plan
        self.store = open_store(plan, plan.store)
        self._number = number
        self.server = _server_for(
            plan, self.store, state_writer.folder_of(plan, number) if plan.may_change_master else ""
        )
        self._requests = Requests(plan, self.store, self.server)
        self.ip = network.own_address(plan.store.get("urls", []))
        # No container may be started before this is set.
        self.has_claimed = asyncio.Event()
        # This is set once the runs that the job waits for have ended, and so its list of data is final.
        self.has_waited = asyncio.Event()
        self._has_told_receiver = False
        self._rendezvous = Rendezvous(plan, self.store)
        self._tls = channel.tls_context(key_file, server=True)
        self._port = 0
        # The node on which each task's last container could not be launched, the latest last.
        self._failed_launches: Dict[str, str] = {}

    async def run(self, providing: Awaitable[None]) -> Outcome:
        """Claims the run and coordinates it, while `providing` gets the containers and reports on them."""
        provider, coordinating = asyncio.ensure_future(providing), asyncio.ensure_future(self._coordinate())
        await first_of(provider, coordinating)
        if provider.done():
            provider.result()  # A fault here ends the master, and with it the job.
        outcome = await coordinating
        provider.cancel()
        return outcome

    def agent_arguments(self, task: str) -> List[str]:
        role, _, index = task.rpartition("-")
        return [role, index, f"{self.ip}:{self._port}"]

    def fail_to_start(self, task: str, message: str, reason: Reason = Reason.LAUNCH_FAILED) -> None:
        self.server.handle(messages.ContainerEnded(task, self._blame(task, (reason, message)), is_explained=True))

    @property
    def failed_nodes(self) -> List[str]:
        """The nodes that could not launch a container, the latest first."""
        return list(self._failed_launches.values())[::-1]

    def _blame(self, task: str, problem: Problem) -> Problem:
        """Takes a task's first failed launch on YARN for its node's fault. A second in a row is the job's."""
        state = self.server.coordinator.task(task)
        if state.ip:
            self._failed_launches.pop(task, None)
        elif self.plan.yarn and problem[0] == Reason.LAUNCH_FAILED and task not in self._failed_launches:
            self._failed_launches[task] = str(state.node)
            return Reason.NODE_LOST, f"{state.node} could not launch {task}, so it is tried once more. {problem[1]}"
        return problem

    async def report_exit(self, task: str, status: int, diagnostics: str) -> None:
        """Tells the coordinator why a container ended. `status` is the agent's exit code, or YARN's negative one."""
        log.info("the container of %s ended with status %d. %s", task, status, diagnostics)
        role = self.plan.role(role_of(task))
        fault = launch_faults.explain_exit(task, role.image, role.memory_mb, status, diagnostics)
        problem = (fault.reason, fault.message) if fault else await self._describe_exit(task, status, diagnostics)
        problem = self._blame(task, problem)
        self.server.handle(messages.ContainerEnded(task, problem, bool(fault), launch_faults.is_seen_by_node(status)))

    def diagnostics(self, outcome: Outcome) -> str:
        """The text for YARN's diagnostics. Everyone can read it, so it has the whole outcome only if no store does."""
        message = public_message(outcome.reason, outcome.message)
        return message + outcome_line(outcome) if self.server.outcome_is_unsaved else message

    async def post_end(self, outcome: Outcome) -> None:
        """Tells the job's receiver. Call it once the runtime knows of the end, so that nothing waits for this."""
        plan, has_claimed = self.plan, self.has_claimed.is_set()
        was_given_up = not has_claimed and self._number == 1 and not self._rendezvous.refusal
        is_stored = not self.server.outcome_is_unsaved and (has_claimed or bool(outcome.time))
        is_schedulers_turn = plan.receiver and plan.receiver.has_scheduler and not is_stored
        if not (was_given_up or is_schedulers_turn or self._has_told_receiver):
            await in_thread(notices.post_end, plan.receiver, plan.job, plan.run_id, outcome.reason, outcome.message)

    async def _coordinate(self) -> Outcome:
        self._port = await channel.listen(self.ip, self._tls, self._requests.serve)
        self.server.address = CoordinatorAddress(self.ip, self._port)
        failure = await self._await_predecessors()
        self.has_waited.set()
        if not await self._claim():
            if self._rendezvous.refusal:
                self.server.outcome_is_unsaved = True
                return self._rendezvous.refusal
            # YARN starts a second master if the first has failed.
            log.warning("%s: the run was given up, had a master before, or cannot reach its store.", RAN_NOTHING)
            message = "The job's master was lost, and the job has no retry. See `submarine logs --diagnose`."
            message = message if self._number > 1 else "The run was given up, or its master cannot reach the store."
            return await self._rendezvous.outcome() or Outcome(Reason.APPLICATION_FAILED, message, 0)
        if failure:
            self.server.handle(messages.Aborted(Reason(failure[0]), failure[1]))
        else:
            await self.server.load(self._number)
        self.has_claimed.set()
        self._following = asyncio.ensure_future(self._requests.follow())
        return await self.server.run(self._number)

    async def _await_predecessors(self) -> Optional[Problem]:
        if not self.plan.after or await self._rendezvous.is_claimed():
            return None
        from .predecessors import Predecessors

        predecessors = Predecessors(self.plan, self.store, self._number)
        failure = await predecessors.wait()
        self._has_told_receiver = predecessors.has_told_receiver
        # The start deadline runs from now.
        self._rendezvous = Rendezvous(self.plan, self.store)
        return failure

    async def _claim(self) -> bool:
        is_first = await self._rendezvous.claim_coordination(self.ip, self._port)
        if self._number == 1 or not self.plan.may_change_master:
            return is_first
        if not is_first and not await self._rendezvous.find_coordinator():
            return False
        state = await state_writer.fence_and_read(self.plan, self.store, self._number)
        # A coordinator under Hadoop's master cannot be fenced off.
        if state and state.master:
            self.server.handle(messages.TookOver(state))
        return not state or bool(state.master)

    async def _describe_exit(self, task: str, status: int, diagnostics: str) -> Problem:
        """Describes an exit with no known cause. The coordinator uses this only for an agent that never joined."""
        if status == 0 and self.plan.role(role_of(task)).image:
            return Reason.LAUNCH_FAILED, f"The container of {task} {launch_faults.NEVER_RAN}"
        # An agent that cannot reach the master says so in the store.
        note: Optional[Outcome] = await self._rendezvous.note() if status == 1 else None
        if note:
            return note.reason, note.message
        message = f"The container of {task} ended with status {exit_code_text(status)} before its agent joined"
        said = launch_faults.cause_in(diagnostics)
        reason = Reason.LAUNCH_FAILED if 0 <= status <= 128 else Reason.TASK_LOST
        return reason, f"{message}: {said}" if said and reason == Reason.LAUNCH_FAILED else f"{message}."


def _server_for(plan: Plan, store: FileSystem, fence: str) -> CoordinatorServer:
    """The server for this kind of job. A master imports only what its job needs, to stay small."""
    if plan.is_map:
        from .map_server import MapServer

        return MapServer(plan, store, fence)
    if plan.is_sweep or plan.is_executor:
        from .pool_servers import ExecutorServer, SweepServer

        return SweepServer(plan, store, fence) if plan.is_sweep else ExecutorServer(plan, store)
    return CoordinatorServer(Gang(plan, task_names(plan), now()), store, fence)
