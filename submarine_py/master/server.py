"""Gives the coordinator its events and the time, and carries out its actions.

Our master runs this. Under Hadoop's service master, the chief's agent does.
"""

import asyncio
import contextlib
import logging
import posixpath
import time
from functools import partial
from itertools import count, islice
from typing import Any, Awaitable, Callable, Dict, List, Optional, Tuple

from ..agent.outputs.snapshot_host import MESSAGE_TYPES, SnapshotHost, host_for_gang
from ..common import notices
from ..common.checkpoints.commits import clear_up
from ..common.files import FileSystem, FormatError, Json, documents
from ..common.files.transfer import despite_outages
from ..common.log_copies import LogCopies
from ..common.protocol import EventKind, Outcome, OutputMode, Plan, RunState, TaskState, formats, role_of, task_name
from ..common.protocol.activity import Use
from ..common.protocol.calls import CALLS_FOLDER
from ..common.protocol.channel import MESSAGE, Link, LinkLost, LinkSilent, encode_message
from ..common.protocol.formats import CoordinatorAddress, StopRequest
from ..common.protocol.progress import describe_stall
from ..common.protocol.stacks import STACKS_FILE, Capture, describe_group
from ..common.protocol.stores import open_store
from ..common.protocol.trials import TrialRecord
from ..common.system.waiting import first_of, in_thread, wait_for_event
from .coordination import messages
from .coordination.coordinator import Coordinator, Step
from .stack_collector import StackCollector
from .state_writer import StateWriter

log = logging.getLogger(__name__)
_STORE_BEFORE_SIGNAL_SECONDS = 3
_STORE_OUTCOME_SECONDS = 120
_MOST_STALL_NOTICES = 3
# Agents sample for half a second. However many people watch, they are asked only so often.
_USAGE_SECONDS, _USAGE_PAUSE_SECONDS = 0.8, 4
# The event for each type of message from a task. The message's other fields are the event's.
_EVENTS: Dict[str, Any] = {
    "fetching": messages.Fetching,
    "fetched": messages.Fetched,
    "exited": messages.Exited,
    "problem": messages.Failed,
    "done": messages.Done,
    "warning": messages.Warned,
    "notice": partial(messages.Warned, kind=EventKind.SET_ASIDE, is_fault=False),
    "snapshot stored": messages.SnapshotStored,
    "report": lambda task, use, **fields: messages.Reported(task, Use(*use), **fields),
    "measured": messages.Measured,
    "scored": messages.Scored,
    "unopened": lambda task, message: messages.StopRequested(message),
    "trial ended": messages.TrialEnded,
}
# These events come very often, and never make a job want another container.
_FREQUENT_EVENTS = (
    messages.Called,
    messages.Reported,
    messages.Measured,
    messages.Scored,
    messages.TrialEnded,
    messages.SnapshotStored,
)


def outcome_line(outcome: Outcome) -> str:
    """The outcome as a line of YARN's diagnostics, which can be written with no HDFS token."""
    brief = outcome._replace(message=outcome.message[:1000], stderr="")
    return f"\n{formats.OUTCOME_MARK}{documents.encode(brief).decode()}\n"


def task_names(plan: Plan) -> List[str]:
    return [task_name(role.name, index) for role in plan.roles for index in range(role.replicas)]


def now() -> messages.Time:
    return messages.Time(time.time(), time.monotonic())


class CoordinatorServer:
    def __init__(self, coordinator: Coordinator, store: FileSystem, fence: str = "") -> None:
        self.coordinator = coordinator
        self._plan = plan = coordinator.plan
        self._store = store
        self.outcome_is_unsaved = False
        # A master sets these.
        self.address: Optional[CoordinatorAddress] = None
        self.dismiss: Callable[[str], None] = lambda task: None
        self.on_change: Callable[[], None] = lambda: None
        state_path = posixpath.join(plan.run_folder, formats.STATE_FILE)
        self._writer = StateWriter(store, state_path, self._state, plan.write_via, fence)
        self._links: Dict[str, Link] = {}
        self._chief_has_joined = asyncio.Event()
        self._tokens_message = b""
        self._log_copies = LogCopies(plan, store)
        self._usage: Dict[str, Json] = {}
        self._next_usage = 0.0
        self._stacks = StackCollector(self._tell_task)
        self._stall_notices = count()
        self._timer: Optional[asyncio.Handle] = None
        self._ended = asyncio.Event()
        self._failure: asyncio.Future[Exception] = asyncio.get_event_loop().create_future()
        self._fence = fence
        self._are_outputs_final = False
        self._snapshots: Optional[SnapshotHost] = None
        self._action_handlers: Dict[type, Callable[[Any], None]] = {
            messages.StoreOutcome: self._on_store_outcome,
            messages.StoreStacks: self._on_store_stacks,
            messages.StoreStart: self._on_store_start,
            messages.Start: self._on_start,
            messages.Stop: lambda stop: self._tell_all(stop.tasks, "stop", grace=stop.grace, succeeded=stop.succeeded),
            messages.Release: lambda release: self._tell_all(release.tasks, "release"),
            messages.Dismiss: self._on_dismiss,
            messages.HurrySnapshot: lambda _: self._snapshots.hurry() if self._snapshots else None,
        }

    async def load(self, master_number: int) -> None:
        """Reads what the coordinator needs before the first container, and after any earlier master's state."""

    async def run(self, master_number: int = 1) -> Outcome:
        """Coordinates the run to its end. This writes the state, so the caller must have claimed the run."""
        if self._plan.outputs and not self._plan.pool:
            self._snapshots = host_for_gang(
                self._plan, self._store, master_number, self._fence, self._tell_task, self._take_message
            )
            self._preparing = asyncio.ensure_future(self._snapshots.prepare())
        self._following_stops = asyncio.ensure_future(self._follow_stop_requests())
        self._writer.start()
        self.handle(messages.TimePassed())
        ending = asyncio.ensure_future(self._store_end())
        await first_of(ending, self._writer.is_fenced.wait(), self._failure)
        if self._writer.is_fenced.is_set():
            raise OSError("a later master has taken over")
        if not ending.done():
            raise OSError(f"the coordinator failed with {self._failure.result()!r}") from self._failure.result()
        return ending.result()

    async def serve(self, link: Link, request: Json) -> None:
        if request["type"] == "join":
            await self._serve_task(link, request)
        elif request["type"] == "stop":
            self.handle(messages.StopRequested(request["message"], request["grace"]))
            link.send("stopping")
        elif request["type"] == "follow":
            await self._send_states(link)
        elif request["type"] == "stacks":
            link.send("stacks", **documents.to_json(await self._stacks.capture(self.coordinator.running)))
        elif request["type"] == "find chief":
            link.send_heartbeats(self._plan.heartbeat_timeout)
            # An elastic job may have to do without its chief.
            while self._plan.chief not in self._links and not self._plan.min_workers:
                await self._chief_has_joined.wait()
            name = self._plan.chief if self._plan.chief in self._links else next(iter(self._links), "")
            peer = self.coordinator.task(name)
            link.send("chief", task=name, ip=peer.ip, port=peer.agent_port)
        else:
            raise LinkLost(f"it asked for {request['type']}")

    def trials_to_show(self) -> List[Tuple[TrialRecord, Dict[str, str]]]:
        """The trials for the job's page, each with its parameters."""
        return []

    def curves_to_show(self) -> Dict[str, List[Dict[str, float]]]:
        """The histories of metrics for the job's page, each with its label."""
        return {"": self.coordinator.points}

    def share_tokens(self, url_forms: List[str]) -> None:
        """Sends the tokens to every agent, including those that join later."""
        self._tokens_message = encode_message("tokens", tokens=url_forms)
        self._log_copies.begin()
        for link in self._links.values():
            link.send_frame(MESSAGE, self._tokens_message)

    async def measure_usage(self, most_tasks: int) -> Dict[str, Json]:
        """Asks the first tasks what they use, and returns the answers that come in time."""
        if time.monotonic() >= self._next_usage:
            self._next_usage = time.monotonic() + _USAGE_PAUSE_SECONDS
            for name in islice(self.coordinator.state().tasks, most_tasks):
                if name in self._links:
                    self._links[name].send("usage")
            await wait_for_event(self._ended, _USAGE_SECONDS)
        return {name: usage for name, usage in self._usage.items() if name in self._links}

    def handle(self, event: messages.Event) -> None:
        try:
            actions = self.coordinator.handle(event, now())
            for action in actions:
                self._action_handlers[type(action)](action)
        except Exception as error:
            # The event loop would only log it, and the job would wait for ever on an action that was never done.
            if not self._failure.done():
                self._failure.set_result(error)
            raise
        # Only a NameNode needs sparing.
        within = self.coordinator.store_within if self._plan.store and not actions else 0
        if not isinstance(event, messages.OutcomeStored):
            self._writer.changed(within)
        if self._timer:
            self._timer.cancel()
        deadline, loop = self.coordinator.deadline, asyncio.get_event_loop()
        if deadline is not None:
            self._timer = loop.call_later(deadline - time.monotonic(), self.handle, messages.TimePassed())
        if not isinstance(event, _FREQUENT_EVENTS):
            self.on_change()
        if self.coordinator.step == Step.ENDED:
            self._ended.set()

    def _state(self) -> RunState:
        state = self.coordinator.state()
        # Readers take the outputs of a run that has ended for final.
        return state._replace(master=self.address, ended=state.ended if self._are_outputs_final else None)

    async def _store_end(self) -> Outcome:
        await self._ended.wait()
        await self._clear_checkpoint_path()
        await self._log_copies.update()
        names = [formats.LOGINS_FOLDER]
        if not self._plan.store:
            names.append(formats.RESERVE_FILE)
        if self._plan.is_executor:
            names.append(CALLS_FOLDER)
        for name in names:
            removal = in_thread(self._store.delete, posixpath.join(self._plan.run_folder, name))
            with contextlib.suppress(OSError, asyncio.TimeoutError):
                await asyncio.wait_for(removal, _STORE_BEFORE_SIGNAL_SECONDS)
        self.outcome_is_unsaved = not await self._writer.flush(_STORE_OUTCOME_SECONDS)
        outcome = self._state().outcome
        assert outcome
        log.info("outcome: %s", outcome.message)
        return outcome

    async def _clear_checkpoint_path(self) -> None:
        plan = self._plan
        if self._snapshots:
            await self._snapshots.end_attempt()
        if plan.outputs and any(role.outputs != OutputMode.EVENTS for role in plan.roles):
            files, root = open_store(plan, plan.outputs.store), plan.outputs.path
            try:
                await in_thread(despite_outages, lambda: clear_up(files, root, plan.run_id))
            except (OSError, FormatError) as error:
                log.warning("cannot remove the run's uploads: %s", error)
        self._are_outputs_final = True

    async def _store_start(self) -> None:
        if self._snapshots:
            await self._preparing
            await self._snapshots.end_attempt()
        self.handle(messages.StartStored(await self._writer.flush(self._plan.start_timeout)))

    async def _follow_stop_requests(self) -> None:
        """Polls the store, where a client that cannot reach the nodes leaves its request to stop."""
        path = posixpath.join(self._plan.run_folder, formats.STOP_FILE)
        while not await wait_for_event(self._ended, formats.STOP_POLL_SECONDS):
            with contextlib.suppress(OSError, FormatError):
                request = await in_thread(self._store.load, path, StopRequest)
                if request:
                    self.handle(messages.StopRequested(*request))
                    return

    async def _send_states(self, link: Link) -> None:
        """Sends a client each state once it is stored, so that the client need not poll the store."""

        async def send() -> None:
            sent = None
            with contextlib.suppress(LinkLost):
                while True:
                    sent = await self._writer.await_state_after(sent)
                    link.send("state", state=documents.to_json(sent))
                    await link.drain()

        link.send_heartbeats(self._plan.heartbeat_timeout)
        await first_of(send(), link.wait_for_peer_close())
        link.close()

    async def _serve_task(self, link: Link, hello: Json) -> None:
        name, address = hello["task"], documents.from_json(TaskState, hello["place"])
        if not self.coordinator.admits(name, address.container):
            link.send("release")
            return
        self._links[name] = link
        link.keep_alive(self._plan.heartbeat_timeout)
        if name == self._plan.chief:
            self._chief_has_joined.set()
        if self._tokens_message:
            link.send_frame(MESSAGE, self._tokens_message)
        self.handle(
            messages.Joined(name, address, hello["seconds_to_start"], hello["problem"], hello.get("fetches", False))
        )
        try:
            while True:
                self._take_message(name, await link.receive())
        except LinkLost as loss:
            del self._links[name]
            self._stacks.take(name, [])
            if name == self._plan.chief:
                self._chief_has_joined.clear()
            if self._snapshots:
                self._snapshots.lose(name)
            self.handle(messages.Disconnected(name, str(loss), isinstance(loss, LinkSilent)))
            raise

    def _take_message(self, task: str, message: Json) -> None:
        if self._snapshots and message["type"] in MESSAGE_TYPES:
            self._snapshots.take(task, message)
            return
        kind = message.pop("type")
        if self._snapshots and kind == "done":
            self._snapshots.lose(task)
        if kind == "usage":
            self._usage[task] = message
        elif kind == "stacks":
            self._stacks.take(task, message["stacks"])
        else:
            self.handle(_EVENTS[kind](task, **message))

    def _on_store_outcome(self, action: messages.StoreOutcome) -> None:
        steps: List[Awaitable[object]] = [self._writer.flush(_STORE_BEFORE_SIGNAL_SECONDS)]
        outcome = self.coordinator.state().outcome if self.coordinator.wants_stacks else None
        if outcome:
            steps.append(self._store_stacks(self.coordinator.running, outcome.message))
        self._storing = asyncio.gather(*steps, return_exceptions=True)
        self._storing.add_done_callback(lambda _: self.handle(messages.OutcomeStored()))

    def _on_store_stacks(self, action: messages.StoreStacks) -> None:
        async def store() -> None:
            odd = (await self._store_stacks(action.tasks, "It had stalled.")).odd
            self.handle(messages.StacksStored(describe_group(odd), odd.first.task) if odd else messages.StacksStored())
            plan, stall = self._plan, self.coordinator.state().stall
            if stall and next(self._stall_notices) < _MOST_STALL_NOTICES:
                await in_thread(notices.post_stall, plan.receiver, plan.job, plan.run_id, describe_stall(stall))

        self._storing_stacks = asyncio.ensure_future(store())

    async def _store_stacks(self, tasks: List[str], cause: str) -> Capture:
        capture = await self._stacks.capture(tasks, cause)
        stored = self._stacks.keep(capture)
        if stored:
            self._writer.unsaved[posixpath.join(self._plan.run_folder, STACKS_FILE)] = stored
            self._writer.changed()
        return capture

    def _on_store_start(self, action: messages.StoreStart) -> None:
        self._storing_start = asyncio.ensure_future(self._store_start())

    def _on_start(self, start: messages.Start) -> None:
        plan = self._plan
        # Only a chief that starts processes in the other tasks needs their agents' ports.
        if plan.chief in start.tasks:
            self._links[plan.chief].send("agents", agents=start.agents)
        self._tell_all(start.tasks, "start", cluster=start.cluster, attempt=documents.to_json(start.attempt))
        if self._snapshots:
            gang = (name for name in start.tasks if not plan.saves_alone(name))
            savers = [name for name in gang if plan.role(role_of(name)).outputs != OutputMode.EVENTS]
            if savers:
                self._snapshots.begin(savers)

    def _on_dismiss(self, action: messages.Dismiss) -> None:
        if action.task in self._links:
            self._links[action.task].close()
        self.dismiss(action.task)

    def _tell_all(self, names: List[str], kind: str, **fields: Any) -> None:
        message = encode_message(kind, **fields)
        for name in names:
            self._links[name].send_frame(MESSAGE, message)

    def _tell_task(self, name: str, message: Json) -> None:
        if name in self._links:
            self._links[name].send_message(message)
