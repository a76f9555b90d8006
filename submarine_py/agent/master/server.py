"""The leader's side of the protocol: gather the tasks, start them, stop them, and write the outcome."""

import asyncio
import contextlib
import logging
import os
import posixpath
import time
from typing import Callable, Dict, Optional, Set

from ..coordination.gang import Gang
from ..files import documents
from ..files.documents import Json
from ..files.filesystem import FileSystem
from ..protocol import formats
from ..protocol.channel import MESSAGE, Link, LinkLost, encode_message
from ..protocol.formats import Outcome, Plan, RunState, TaskState
from ..system.waiting import in_thread, wait_for_event
from .state_writer import Recorder

log = logging.getLogger(__name__)
_RECORD_BEFORE_SIGNAL_SECONDS = 3
_RECORD_OUTCOME_SECONDS = 120
_LEAVE_SECONDS = 60


class Leader:
    """The leader's own task joins over the channel, like any other."""

    def __init__(self, plan: Plan, store: FileSystem) -> None:
        self._plan = plan
        self._store = store
        self._gang = Gang(plan)
        self._links: Dict[str, Link] = {}
        # Those that have yet to say that they are done, and those that have but are kept for a retry.
        self._busy: Set[str] = set()
        self._held: Set[str] = set()
        self._start_message = b""
        self._stop_grace = plan.stop_grace
        self._ended: Optional[float] = None
        self._progress = asyncio.Event()
        self._recorder = Recorder(store, posixpath.join(plan.run_folder, formats.STATE_FILE), self._state)

    async def run(self, seconds_to_start: float) -> bool:
        """Returns whether the job succeeded."""
        gang = self._gang
        self._recorder.changed()
        self._expect_start_within(seconds_to_start)
        await self._until(lambda: not gang.missing or gang.outcome)
        if self._plan.run_timeout:
            asyncio.get_event_loop().call_later(self._plan.run_timeout, self._end_overdue)
        await self._attempt()
        while gang.will_retry:
            gang.begin_retry()
            self._busy, self._held = self._busy | self._held, set()
            await self._attempt()
        await self._see_everyone_off()
        self._ended = time.time()
        for name in [formats.LOGINS_FOLDER] + [formats.RESERVE_FILE] * (not self._plan.store):
            removal = in_thread(self._store.delete, posixpath.join(self._plan.run_folder, name))
            with contextlib.suppress(OSError, asyncio.TimeoutError):
                await asyncio.wait_for(removal, _RECORD_BEFORE_SIGNAL_SECONDS)
        if not await self._recorder.flush(_RECORD_OUTCOME_SECONDS) and gang.outcome:
            _tell_yarn(gang.outcome)
        log.info("outcome: %s", gang.outcome and gang.outcome.message)
        return gang.succeeded

    async def serve_task(self, link: Link, hello: Json) -> None:
        name = hello["task"]
        if not self._gang.register(name, documents.from_json(TaskState, hello["place"])):
            link.send("release")
            return
        self._links[name] = link
        self._busy.add(name)
        link.keep_alive(self._plan.heartbeat_timeout)
        self._expect_start_within(hello["seconds_to_start"])
        if self._start_message:
            self._start_task(name)
        try:
            self._handle(name, hello)
            while True:
                self._handle(name, await link.receive())
        except LinkLost as loss:
            del self._links[name]
            if name in self._busy:
                self._lose(name, str(loss))
            elif name in self._held:
                self._held.discard(name)
                self._gang.forgo_retries()
            self._changed()
            raise

    def stop(self, message: str, grace: Optional[float]) -> None:
        if self._gang.interrupt("stopped", message) and grace is not None:
            self._stop_grace = grace
        self._changed()

    async def _attempt(self) -> None:
        gang = self._gang
        if not gang.outcome:
            self._start()
        # The grace begins once the last copies are done, so that an evaluator can still see the last checkpoint.
        await self._until(lambda: gang.outcome or not (gang.awaited or any(map(gang.is_awaited, self._busy))))
        if not await self._until(lambda: gang.outcome, self._plan.finish_grace):
            gang.complete()
        await self._recorder.flush(_RECORD_BEFORE_SIGNAL_SECONDS)
        workers = {name for name in self._busy if not gang.is_sidecar(name)}
        for name in workers:
            self._links[name].send("stop", grace=self._stop_grace, succeeded=gang.succeeded)
        limit = self._stop_grace + self._plan.last_copy_timeout + _LEAVE_SECONDS
        if not await self._until(lambda: workers.isdisjoint(self._busy), limit):
            for name in sorted(workers & self._busy):
                self._lose(name, "it did not finish stopping")

    async def _see_everyone_off(self) -> None:
        for name in self._busy:  # Only sidecars are left, and nobody waits for them.
            self._links[name].send("stop", grace=0, succeeded=False)
            self._gang.task_left(name, "Stopped")
        self._busy.clear()
        self._gang.forgo_retries()
        self._changed()
        # A task that missed its release would exit with an error, and YARN would hold that against the job.
        await self._until(lambda: all(self._is_expendable(name) for name in self._links), _LEAVE_SECONDS)

    def _handle(self, name: str, message: Json) -> None:
        gang = self._gang
        if message["type"] == "exited":
            gang.task_exited(name, message["code"], message["stopped"], message["stderr"], message["remark"])
        if message["type"] == "warning":
            gang.task_warned(name, message["text"])
        if message["type"] == "contested":
            gang.task_contested(name, message["paths"])
        # Any message may tell of a problem, so that the leader never sees the step without it.
        if message.get("problem") and name in self._busy:
            reason, text = message["problem"]
            gang.task_failed(name, reason, text, over_memory=message.get("over_memory"))
        elif message.get("problem") and name in self._held:
            gang.forgo_retries()
        if message["type"] == "done":
            gang.task_left(name, "Stopped")
            self._busy.discard(name)
            if gang.is_sidecar(name):
                self._links[name].send("release")
            else:
                self._held.add(name)
        self._changed()

    def _lose(self, name: str, how: str) -> None:
        self._busy.discard(name)
        self._gang.task_left(name, "Lost")
        self._gang.task_failed(name, "task_lost", f"{name} on {self._gang.tasks[name].node} was lost: {how}.")

    def _expect_start_within(self, seconds: float) -> None:
        """The task that has waited longest sets the deadline."""

        def check() -> None:
            self._gang.miss_start_deadline()
            self._progress.set()

        asyncio.get_event_loop().call_later(seconds, check)

    def _end_overdue(self) -> None:
        self._gang.interrupt("run_deadline", f"It ran for longer than its limit of {self._plan.run_timeout:g} s.")
        self._changed()

    def _start(self) -> None:
        self._gang.start()
        self._start_message = encode_message("start", cluster=self._gang.cluster_map(), attempt=self._gang.attempt)
        # An MPI launcher calls the others. It always leads, so nobody else needs their ports.
        agents = {name: (task.ip, task.agent_port) for name, task in self._gang.tasks.items()}
        self._links[self._plan.leader].send("agents", agents=agents)
        for name in self._busy:
            if self._gang.tasks[name].phase == "Waiting":
                self._start_task(name)
        self._changed()

    def _start_task(self, name: str) -> None:
        self._links[name].send_frame(MESSAGE, self._start_message)
        self._gang.task_started(name)

    def _is_expendable(self, name: str) -> bool:
        return self._gang.is_sidecar(name) or self._gang.tasks[name].phase == "Lost"

    def _state(self) -> RunState:
        all_left = all(task.phase not in ("Pending", "Lost") for task in self._gang.tasks.values())
        return self._gang.state()._replace(ended=self._ended, all_left=bool(self._ended) and all_left)

    def _changed(self) -> None:
        while self._held and not self._gang.retries_left:
            self._links[self._held.pop()].send("release")
        self._progress.set()
        self._recorder.changed()

    async def _until(self, condition: Callable[[], object], seconds: Optional[float] = None) -> bool:
        deadline = None if seconds is None else time.monotonic() + seconds
        while not condition():
            self._progress.clear()
            if not await wait_for_event(self._progress, deadline and deadline - time.monotonic()):
                return bool(condition())
        return True


def _tell_yarn(outcome: Outcome) -> None:
    """YARN quotes the end of this file when a container fails, which is a way out that needs no token."""
    with contextlib.suppress(OSError), open(os.path.join(os.environ["LOG_DIR"], "prelaunch.err"), "ab") as file:
        brief = outcome._replace(message=outcome.message[:1000], stderr="")
        file.write(b"\n" + formats.OUTCOME_MARK.encode() + documents.encode(brief) + b"\n")
