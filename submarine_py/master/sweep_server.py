"""Hosts a sweep's pool: gives each trial its parameters, and stores the results in batches."""

import posixpath
from collections import deque
from typing import Deque, Dict, List, Tuple

from ..common.files import FileSystem, FormatError
from ..common.files.transfer import despite_outages
from ..common.protocol import Outcome, Plan, Reason
from ..common.protocol.trials import (
    BATCH_SIZE,
    TRIALS_FILE,
    TrialBatch,
    TrialList,
    TrialRecord,
    batch_file,
    read_batches,
)
from ..common.system.waiting import in_thread
from .coordination import messages
from .coordination.pool import Pool
from .server import CoordinatorServer, now, task_names

_MOST_SHOWN = 200


class SweepServer(CoordinatorServer):
    def __init__(self, plan: Plan, store: FileSystem, fence: str) -> None:
        super().__init__(Pool(plan, task_names(plan), now()), store, fence)
        self._action_handlers[messages.Assign] = self._on_assign
        self._action_handlers[messages.Accept] = self._on_accept
        self._list = TrialList([], [], [])
        self._batch: List[TrialRecord] = []
        self._batch_number = 1
        self._latest: Deque[TrialRecord] = deque(maxlen=_MOST_SHOWN)

    async def load(self, master_number: int) -> None:
        def read() -> List[TrialRecord]:
            found = self._store.load(posixpath.join(self._plan.run_folder, TRIALS_FILE), TrialList)
            if not found:
                raise PermissionError("the run's list of trials is gone")
            self._list, results = found, []
            for number, batch in read_batches(self._store, self._plan.run_folder):
                if any(each.number > len(found.values) for each in batch):
                    raise FormatError(f"{batch_file(number)} is damaged: it has a trial that the sweep does not")
                self._batch_number = number + 1
                self._latest.extend(batch)
                # The coordinator only counts these, and there may be thousands.
                results += [each._replace(metrics=None) for each in batch]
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

    def _on_assign(self, action: messages.Assign) -> None:
        trial = action.trial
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
