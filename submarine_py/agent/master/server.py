"""Gives the coordinator its events and the time, and carries out its actions. The chief's agent runs this."""

import asyncio
import contextlib
import logging
import os
import posixpath
import time
from typing import Any, Dict, Optional

from ..coordination import messages
from ..coordination.coordinator import Coordinator, Step
from ..files import FileSystem, Json, documents
from ..protocol import Outcome, Plan, TaskState, formats, task_name
from ..protocol.channel import MESSAGE, Link, LinkLost, encode_message
from ..system.waiting import in_thread
from .state_writer import StateWriter

log = logging.getLogger(__name__)
_STORE_BEFORE_SIGNAL_SECONDS = 3
_STORE_OUTCOME_SECONDS = 120
# By the type of a task's message, whose other fields are the event's.
_EVENTS: Dict[str, Any] = {
    "exited": messages.Exited,
    "problem": messages.Failed,
    "done": messages.Done,
    "warning": messages.Warned,
    "contested": messages.Contested,
}


class CoordinatorServer:
    """The chief's own task joins over the channel, like any other."""

    def __init__(self, plan: Plan, store: FileSystem, seconds_to_start: float) -> None:
        self._plan = plan
        self._store = store
        tasks = {task_name(role.name, i): TaskState() for role in plan.roles for i in range(role.replicas)}
        self._coordinator = Coordinator(plan, tasks, _now(), seconds_to_start)
        self._writer = StateWriter(store, posixpath.join(plan.run_folder, formats.STATE_FILE), self._coordinator.state)
        self._links: Dict[str, Link] = {}
        self._timer: Optional[asyncio.Handle] = None
        self._ended = asyncio.Event()

    async def run(self) -> Optional[Outcome]:
        self.handle(messages.TimePassed())
        await self._ended.wait()
        for name in [formats.LOGINS_FOLDER] + [formats.RESERVE_FILE] * (not self._plan.store):
            removal = in_thread(self._store.delete, posixpath.join(self._plan.run_folder, name))
            with contextlib.suppress(OSError, asyncio.TimeoutError):
                await asyncio.wait_for(removal, _STORE_BEFORE_SIGNAL_SECONDS)
        outcome = self._coordinator.state().outcome
        if not await self._writer.flush(_STORE_OUTCOME_SECONDS) and outcome:
            _leave_in_diagnostics(outcome)
        log.info("outcome: %s", outcome and outcome.message)
        return outcome

    async def serve_task(self, link: Link, hello: Json) -> None:
        name = hello["task"]
        if not self._coordinator.admits(name):
            link.send("release")
            return
        self._links[name] = link
        link.keep_alive(self._plan.heartbeat_timeout)
        address = documents.from_json(TaskState, hello["place"])
        self.handle(messages.Joined(name, address, hello["seconds_to_start"], hello["problem"]))
        try:
            while True:
                message = await link.receive()
                self.handle(_EVENTS[message.pop("type")](name, **message))
        except LinkLost as loss:
            del self._links[name]
            self.handle(messages.Disconnected(name, str(loss)))
            raise

    def handle(self, event: messages.Event) -> None:
        for action in self._coordinator.handle(event, _now()):
            self._carry_out(action)
        if not isinstance(event, messages.OutcomeStored):
            self._writer.changed()
        if self._timer:
            self._timer.cancel()
        deadline, loop = self._coordinator.deadline, asyncio.get_event_loop()
        if deadline is not None:
            self._timer = loop.call_later(deadline - time.monotonic(), self.handle, messages.TimePassed())
        if self._coordinator.step == Step.ENDED:
            self._ended.set()

    def _carry_out(self, action: messages.Action) -> None:
        if isinstance(action, messages.StoreOutcome):
            self._storing = asyncio.ensure_future(self._writer.flush(_STORE_BEFORE_SIGNAL_SECONDS))
            self._storing.add_done_callback(lambda _: self.handle(messages.OutcomeStored()))
            return
        if isinstance(action, messages.Start):
            # Only a chief that starts processes in the other tasks needs their agents' ports.
            if self._plan.chief in action.tasks:
                self._links[self._plan.chief].send("agents", agents=action.agents)
            message = encode_message("start", cluster=action.cluster, attempt=action.attempt)
        elif isinstance(action, messages.Stop):
            message = encode_message("stop", grace=action.grace, succeeded=action.succeeded)
        else:
            message = encode_message("release")
        for name in action.tasks:
            self._links[name].send_frame(MESSAGE, message)


def _now() -> messages.Time:
    return messages.Time(time.time(), time.monotonic())


def _leave_in_diagnostics(outcome: Outcome) -> None:
    """YARN quotes the end of this file when a container fails, which needs no HDFS token."""
    with contextlib.suppress(OSError), open(os.path.join(os.environ["LOG_DIR"], "prelaunch.err"), "ab") as file:
        brief = outcome._replace(message=outcome.message[:1000], stderr="")
        file.write(b"\n" + formats.OUTCOME_MARK.encode() + documents.encode(brief) + b"\n")
