"""Hosts a map: hands out its files, and puts the results of each batch that succeeds in place."""

import asyncio
import posixpath
from functools import partial
from typing import Callable, Dict, List, Optional, Tuple

from ..common.checkpoints.scan import cause_of
from ..common.files import Entry, FileSystem, FormatError, Json
from ..common.files.transfer import despite_outages
from ..common.protocol import Outcome, Plan, Reason, RunState
from ..common.protocol.data import INPUTS_FILE, DataFile, DataList, DataSet
from ..common.system.waiting import in_thread
from .coordination import messages
from .coordination.file_pool import FilePool
from .map_results import DoneBatch, MapResults
from .server import CoordinatorServer, now, task_names

_Finished = Tuple[DoneBatch, Dict[str, str]]


class MapServer(CoordinatorServer):
    def __init__(self, plan: Plan, store: FileSystem, fence: str) -> None:
        self._pool = FilePool(plan, task_names(plan), now())
        super().__init__(self._pool, store, fence)
        self._action_handlers[messages.Assign] = self._on_assign
        self._action_handlers[messages.Accept] = self._on_accept
        # What each task has reported of a batch that succeeded, and the batches whose results are not yet in place.
        self._reported: Dict[str, _Finished] = {}
        self._unpublished: List[_Finished] = []
        self._publishing: Optional[asyncio.Future[None]] = None
        self._fault = ""

    async def load(self, master_number: int) -> None:
        self._results = MapResults(self._plan, self._store, master_number)
        try:
            to_do = await in_thread(despite_outages, self._read_files, self._plan.start_timeout)
        except (OSError, FormatError) as error:
            self._fail(error)
        else:
            self.handle(messages.Listed(self._pool.set_files(to_do, len(self._inputs.files) - len(to_do))))

    def _read_files(self) -> List[DataFile]:
        listed = self._store.load(posixpath.join(self._plan.run_folder, INPUTS_FILE), DataList)
        if not listed:
            raise PermissionError("the run's list of files is gone")
        self._inputs: DataSet = listed.sets[0]
        versions = {
            self._inputs.source_of(file): Entry("", False, file.size, file.modified).version
            for file in self._inputs.files
        }
        done = self._results.take_over(versions)
        return [file for file in self._inputs.files if self._inputs.source_of(file) not in done]

    def _on_assign(self, action: messages.Assign) -> None:
        trial, inputs = action.trial, self._inputs
        files = [
            (inputs.source_of(file), file.path or posixpath.basename(inputs.root))
            for file in self._pool.batch(trial.number)
        ]
        self._links[trial.starts[-1].task].send("trial", attempt=len(trial.starts), store=inputs.store, files=files)

    def _take_message(self, task: str, message: Json) -> None:
        if "results" in message:
            inputs, results = message.pop("inputs"), message.pop("results")
            taken = self._results.claim([path for path, _, _ in results]) if self._pool.is_running(task) else None
            if taken:
                why = "another input wrote that name, or it was there before. Name each result after its input"
                message.update(code=1, problem=(Reason.OUTPUTS_NOT_SAVED, f"wrote {taken}, but {why}."))
            else:
                batch = DoneBatch(inputs, {path: version for path, _, version in results})
                self._reported[task] = batch, {path: upload for path, upload, _ in results}
        super()._take_message(task, message)

    def _on_accept(self, action: messages.Accept) -> None:
        if action.trial.reason == Reason.COMPLETED:
            self._unpublished.append(self._reported.pop(action.trial.starts[-1].task))
            if not self._publishing or self._publishing.done():
                self._publishing = asyncio.ensure_future(self._publish())

    async def _publish(self) -> None:
        """Publishes the batches that have come meanwhile together, so that workers never wait for the NameNode."""
        while self._unpublished:
            batches, self._unpublished = self._unpublished, []
            await self._store_results(self._results.publish, batches)

    async def _store_results(self, step: Callable[..., None], *arguments: object) -> None:
        try:
            await in_thread(despite_outages, partial(step, *arguments), self._plan.last_copy_timeout)
        except OSError as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        cause = cause_of(error) if isinstance(error, OSError) else str(error).rstrip(".")
        self._fault = self._fault or f"It cannot use its folder of results: {cause}. Mend that, and add --resume."
        self.handle(messages.Aborted(Reason.OUTPUTS_NOT_SAVED, self._fault))

    async def _clear_checkpoint_path(self) -> None:
        if self._publishing:
            await self._publishing
        outcome = self._pool.state().outcome
        if outcome and outcome.reason == Reason.COMPLETED and not self._fault:
            await self._store_results(self._results.mark_success)
        await super()._clear_checkpoint_path()

    def _state(self) -> RunState:
        """The state, in which the job has succeeded only once its results are in place."""
        state = super()._state()
        if not state.outcome or state.outcome.reason != Reason.COMPLETED:
            return state
        if self._fault:
            return state._replace(outcome=Outcome(Reason.OUTPUTS_NOT_SAVED, self._fault, state.outcome.time))
        return state if self._are_outputs_final else state._replace(outcome=None)
