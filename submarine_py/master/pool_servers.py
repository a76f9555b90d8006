"""Hosts a pool. A sweep's server hands out trials and stores their results; an executor's does so for calls."""

import asyncio
import logging
import posixpath
import time
from collections import deque
from typing import Deque, Dict, List, Optional, Tuple

from ..common.files import FileSystem, FormatError, Json
from ..common.files.transfer import despite_outages
from ..common.protocol import Outcome, Plan, Reason
from ..common.protocol.calls import CallFiles, Mailbox
from ..common.protocol.channel import Link
from ..common.protocol.trials import (
    BATCH_SIZE,
    TRIALS_FILE,
    TrialBatch,
    TrialList,
    TrialRecord,
    batch_file,
    read_batches,
)
from ..common.system.waiting import in_thread, wait_for_event
from .coordination import messages
from .coordination.curves import add_points
from .coordination.pool import Pool
from .coordination.search import Search
from .server import CoordinatorServer, now, task_names

log = logging.getLogger(__name__)
# The pause between two looks at the mailbox: just after a message, at most, and while the channel is in use.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _LINKED_PAUSE_SECONDS = 0.03, 0.5, 5
# The client gets this much extra time to notice that there is a master.
_FIRST_CONTACT_SECONDS = 15
_MOST_SHOWN, _MOST_CURVES, _MOST_POINTS = 200, 64, 40


class ExecutorServer(CoordinatorServer):
    def __init__(self, plan: Plan, store: FileSystem) -> None:
        self._pool = Pool(plan, task_names(plan), now())
        super().__init__(self._pool, store)
        self._action_handlers[messages.Assign] = self._on_assign
        self._action_handlers[messages.Accept] = self._on_accept
        self._mailbox = Mailbox(CallFiles(store, plan.run_folder, plan.write_via), "master", "client")
        self._client: Optional[Link] = None
        self._uses_mailbox = False
        self._has_mail = asyncio.Event()
        self._last_heard = time.monotonic() + _FIRST_CONTACT_SECONDS
        self._last_number = self._told_workers = 0
        # The calls that have no result, what each task has returned, and the results that the client still awaits.
        self._calls: Dict[int, str] = {}
        self._returned: Dict[str, str] = {}
        self._results: Dict[int, Json] = {}

    async def load(self, master_number: int) -> None:
        self.handle(messages.Listed(None))
        self._following = asyncio.gather(self._follow_mailbox(), self._stop_when_client_is_silent())

    async def serve(self, link: Link, request: Json) -> None:
        if request["type"] != "calls":
            await super().serve(link, request)
            return
        link.send_heartbeats(self._plan.heartbeat_timeout)
        self._client = link
        try:
            self._tell_client()
            while not self._uses_mailbox:
                self._take_calls(request)
                request = await link.receive()
        finally:
            self._client = None
            self._has_mail.set()

    def handle(self, event: messages.Event) -> None:
        had_no_workers = not self._pool.ready_workers
        super().handle(event)
        if had_no_workers and isinstance(event, messages.Called):
            self.on_change()
        if self._pool.calls_to_take != self._told_workers:
            self._tell_client()

    def _take_message(self, task: str, message: Json) -> None:
        if "returned" in message:
            self._returned[task] = message.pop("returned")
        super()._take_message(task, message)

    def _on_assign(self, action: messages.Assign) -> None:
        start = action.trial.starts[-1]
        self._links[start.task].send("trial", folder=start.folder, call=self._calls[action.trial.number])

    def _on_accept(self, action: messages.Accept) -> None:
        number, result = action.trial.number, action.trial
        del self._calls[number]
        returned = self._returned.pop(result.starts[-1].task, None)
        # The job's own end says more than that a call was stopped.
        if result.reason != Reason.STOPPED:
            fault = "" if result.reason == Reason.COMPLETED else result.message
            self._results[number] = {"number": number, "returned": returned, "fault": fault}
            self._tell_client(self._results[number])

    def _take_calls(self, message: Json) -> None:
        self._last_heard = time.monotonic()
        self._results = {number: self._results[number] for number in message["awaited"] if number in self._results}
        for number, call in message["calls"]:
            if number > self._last_number:
                self._last_number, self._calls[number] = number, call
                self.handle(messages.Called())
        if message["is_last"]:
            self.handle(messages.Closed())

    def _tell_client(self, *results: Json) -> None:
        self._told_workers = self._pool.calls_to_take
        if self._uses_mailbox:
            unsent = self._mailbox.unsent
            # Unsent messages are joined, except the first, which may be on its way.
            joined = unsent.pop()["results"] if len(unsent) > 1 else []
            unsent.append({"results": [*joined, *results], "workers": self._told_workers})
            self._has_mail.set()
        elif self._client:
            self._client.send("results", results=results, workers=self._told_workers)

    async def _follow_mailbox(self) -> None:
        pause = _SHORTEST_PAUSE_SECONDS
        while True:
            self._has_mail.clear()
            try:
                is_busy = bool(self._mailbox.unsent)
                await in_thread(self._mailbox.flush)
                message = await in_thread(self._mailbox.receive)
            except (OSError, FormatError) as error:
                log.warning("cannot use the executor's mailbox: %s", error)
                await asyncio.sleep(1)
                continue
            if message:
                self._take_calls(message)
                if not self._uses_mailbox:
                    self._uses_mailbox = True
                    self._tell_client(*self._results.values())
            pause = _SHORTEST_PAUSE_SECONDS if message or is_busy else min(pause * 1.1, _LONGEST_PAUSE_SECONDS)
            is_linked = self._client and not self._uses_mailbox
            await wait_for_event(self._has_mail, _LINKED_PAUSE_SECONDS if is_linked else pause)

    async def _stop_when_client_is_silent(self) -> None:
        limit = (self._plan.pool and self._plan.pool.idle_timeout) or 0
        while time.monotonic() < self._last_heard + limit:
            await asyncio.sleep(min(self._last_heard + limit - time.monotonic(), limit))
        self.handle(messages.StopRequested(f"The executor's client has not been heard from for {limit:g} s."))


class SweepServer(CoordinatorServer):
    def __init__(self, plan: Plan, store: FileSystem, fence: str) -> None:
        super().__init__(Search(plan, task_names(plan), now()), store, fence)
        self._action_handlers[messages.Assign] = self._on_assign
        self._action_handlers[messages.Accept] = self._on_accept
        self._action_handlers[messages.StopTrial] = self._on_stop_trial
        self._list = TrialList([], [], [])
        # The trial that each task was last given, and the histories of the latest trials that have any.
        self._trial_of: Dict[str, int] = {}
        self._curves: Dict[int, List[Dict[str, float]]] = {}
        self._batch: List[TrialRecord] = []
        self._batch_number = 1
        self._latest: Deque[TrialRecord] = deque(maxlen=_MOST_SHOWN)

    async def load(self, master_number: int) -> None:
        def read() -> List[TrialRecord]:
            found = self._store.load(posixpath.join(self._plan.run_folder, TRIALS_FILE), TrialList)
            if not found:
                raise PermissionError("the run's list of trials is gone")
            self._list = found
            results: List[TrialRecord] = []
            for number, batch in read_batches(self._store, self._plan.run_folder):
                if any(each.number > len(found.values) for each in batch):
                    raise FormatError(f"{batch_file(number)} is damaged: it has a trial that the sweep does not")
                self._batch_number = number + 1
                self._latest.extend(batch)
                results += map(self._with_only_its_score, batch)
            return results

        results = await in_thread(despite_outages, read, self._plan.start_timeout)
        # An earlier master may have started trials that it never stored.
        suffix = self._list.suffix + (f".m{master_number}" if master_number > 1 else "")
        self.handle(messages.Listed(len(self._list.values), results, suffix))

    async def run(self, master_number: int = 1) -> Outcome:
        outcome = await super().run(master_number)
        if self._writer.unsaved and outcome.reason == Reason.COMPLETED:
            message = (
                "The trials succeeded, but the job could not store all their results. Submit again, with --resume."
            )
            return Outcome(Reason.OUTPUTS_NOT_SAVED, message, outcome.time)
        return outcome

    def trials_to_show(self) -> List[Tuple[TrialRecord, Dict[str, str]]]:
        progress = self.coordinator.state().trials
        trials = [*(progress.begun if progress else []), *reversed(self._latest)][:_MOST_SHOWN]
        return [(trial, self._list.shown(trial.number)) for trial in sorted(trials, key=lambda trial: trial.number)]

    def curves_to_show(self) -> Dict[str, List[Dict[str, float]]]:
        return {f"trial {number}": points for number, points in self._curves.items()}

    def _with_only_its_score(self, trial: TrialRecord) -> TrialRecord:
        """The coordinator needs no other number, and there may be thousands of trials."""
        objective = self._plan.pool and self._plan.pool.objective
        scores = {
            name: value for name, value in (trial.metrics or {}).items() if objective and name == objective.metric
        }
        return trial._replace(metrics=scores or None)

    def _take_message(self, task: str, message: Json) -> None:
        if message["type"] == "measured" and message["points"] and task in self._trial_of:
            add_points(self._curves.setdefault(self._trial_of[task], []), message["points"], _MOST_POINTS)
            if len(self._curves) > _MOST_CURVES:
                del self._curves[min(self._curves)]
        super()._take_message(task, message)

    def _on_stop_trial(self, action: messages.StopTrial) -> None:
        start = action.trial.starts[-1]
        self._tell_task(start.task, {"type": "stop trial", "folder": start.folder, "grace": action.grace})

    def _on_assign(self, action: messages.Assign) -> None:
        trial = action.trial
        self._trial_of[trial.starts[-1].task] = trial.number
        listed, number, (*before, start) = self._list, trial.number, trial.starts
        values = listed.values[number - 1]
        self._links[start.task].send(
            "trial",
            number=number,
            attempt=len(trial.starts),
            folder=start.folder,
            earlier=(listed.earlier or {}).get(str(number), []) + [each.folder for each in before],
            variables=dict(zip(listed.variables, values)),
            secrets=[value for value, shown in zip(values, listed.shown(number).values()) if value != shown],
        )

    def _on_accept(self, action: messages.Accept) -> None:
        if len(self._batch) == BATCH_SIZE:
            self._batch, self._batch_number = [], self._batch_number + 1
        # This makes a new list, since a thread may be writing the old one.
        self._batch = [*self._batch, action.trial]
        path = posixpath.join(self._plan.run_folder, batch_file(self._batch_number))
        self._writer.unsaved[path] = TrialBatch(self._batch)
        self._latest.append(action.trial)
