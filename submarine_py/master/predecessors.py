"""Waits for the runs that a job comes after, and lists the data that it takes from them.

This comes before the master claims its run, so a master that is lost meanwhile costs nothing.
"""

import asyncio
import logging
import os
import posixpath
import time
from pathlib import Path
from typing import Optional, Set

from ..common.checkpoints.commits import finish_commits
from ..common.data_listing import Found, data_set_of, part_of_outputs
from ..common.files import FileSystem, FormatError
from ..common.protocol import Manifest, Plan, Problem, Reason, RunState, State, StorePath, formats, run_folder
from ..common.protocol.data import DataList
from ..common.protocol.formats import AwaitedRun
from ..common.protocol.progress import describe_progress
from ..common.protocol.stores import open_store
from ..common.protocol.trials import read_batches
from ..common.protocol.wording import public_message
from ..common.refusals import Refusal
from ..common.rpc.client_protocol import ApplicationReports, Phase
from ..common.system.waiting import in_thread

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.5
# An application under Hadoop's master outlives its job, so the stored state is read too.
_STATE_SECONDS = 15
# YARN allows two lost masters within a minute, so a master steps aside only once it is older than that.
_LEAST_AGE_SECONDS = 65
# All waiting masters step aside at multiples of this time, so that their room is free at the same moment.
_TURN_SECONDS, _MASTERS_FOR_A_DOUBLING, _MOST_DOUBLINGS = 90, 3, 3


class Predecessors:
    def __init__(self, plan: Plan, store: FileSystem, master_number: int) -> None:
        self._plan = plan
        self._store = store
        self._reports = ApplicationReports(list(plan.yarn.client_addresses), plan.yarn.user) if plan.yarn else None
        self._live = list(plan.after)
        self._next_read = 0.0
        self._turn = _TURN_SECONDS * 2 ** min((master_number - 1) // _MASTERS_FOR_A_DOUBLING, _MOST_DOUBLINGS)
        self._next_turn = self._turn_after(time.time() + _LEAST_AGE_SECONDS)
        # Whether the job's receiver has heard of the failure already, from the run that failed.
        self.has_told_receiver = False

    async def wait(self) -> Optional[Problem]:
        """Returns once the job may start, or with the reason why it never will."""
        answered = time.monotonic()
        while any(run.is_direct for run in self._live):
            try:
                failure = await in_thread(self._look)
                if failure:
                    return Reason.AFTER_FAILED, f"It never started, as {failure}"
                answered = time.monotonic()
            except (Refusal, FormatError) as error:
                return Reason.LAUNCH_FAILED, f"It cannot have its data: {error}"
            except OSError as error:
                log.warning("cannot learn how the awaited runs are doing: %s", error)
                if time.monotonic() - answered > self._plan.start_timeout:
                    return Reason.LAUNCH_FAILED, f"It cannot learn how the runs that it waits for are doing: {error}"
                await asyncio.sleep(_STATE_SECONDS)
            if any(run.is_direct for run in self._live):
                await asyncio.sleep(_POLL_SECONDS)
        return None

    def _look(self) -> Optional[str]:
        """Forgets the runs that have ended as they should. Returns what to say of one that has not."""
        is_turn = bool(self._reports) and time.time() >= self._next_turn
        reads_all = is_turn or time.monotonic() >= self._next_read
        if reads_all:
            self._next_read = time.monotonic() + _STATE_SECONDS
        if is_turn:
            self._next_turn = self._turn_after(time.time())
        for run in [each for each in self._live if each.is_direct or is_turn]:
            phase = self._phase_of(run)
            is_over = phase in (Phase.SUCCEEDED, Phase.OVER)
            state = (
                self._store.load(f"{run.run_folder}/{formats.STATE_FILE}", RunState) if is_over or reads_all else None
            )
            if is_over or (state and state.ended):
                failure = self._why_failed(run, phase, state) if run.is_direct and run.needs_success else None
                if failure:
                    return failure
                self._list_data(run, state)
                self._live.remove(run)
            elif is_turn and self._needs_room(run, phase, state):
                # YARN queues the next master behind that run. It holds no exit code of 0 against the node.
                log.info("stepping aside, since %s waits for room", run.job)
                os._exit(0)
        return None

    def _turn_after(self, moment: float) -> float:
        return float((moment // self._turn + 1) * self._turn)

    def _phase_of(self, run: AwaitedRun) -> Phase:
        if self._reports:
            return self._reports.phase_of(run.application_id)
        return Phase.RUNNING if run_folder.is_live(Path(run.run_folder)) else Phase.OVER

    def _needs_room(self, run: AwaitedRun, phase: Phase, state: Optional[RunState]) -> bool:
        if state and phase == Phase.RUNNING:
            return describe_progress(state, {})[0] == State.PENDING and not state.gave_back
        # A run that waits for others needs no room yet, not even for its master.
        folders = {each.run_folder for each in self._live}
        plan = self._store.load(f"{run.run_folder}/{formats.PLAN_FILE}", Plan)
        return bool(plan and folders.isdisjoint(each.run_folder for each in plan.after))

    def _why_failed(self, run: AwaitedRun, phase: Phase, state: Optional[RunState]) -> Optional[str]:
        outcome = state.outcome if state and state.ended else None
        if not outcome:
            # A coordinator reports success to YARN only for a real one, even if it could not store the outcome.
            return None if state and phase == Phase.SUCCEEDED else f"{run.job} was killed, deleted or lost."
        if outcome.reason == Reason.COMPLETED:
            return None
        theirs = self._store.load(f"{run.run_folder}/{formats.PLAN_FILE}", Plan)
        told, ours = theirs and theirs.receiver, self._plan.receiver
        self.has_told_receiver = bool(told and ours and told.url == ours.url and "failure" in told.cases)
        return f"{run.job} is {Reason.of(outcome.reason).state}: {public_message(outcome.reason, outcome.message)}"

    def _list_data(self, run: AwaitedRun, state: Optional[RunState]) -> None:
        if not run.data:
            return
        theirs = self._store.load(f"{run.run_folder}/{formats.PLAN_FILE}", Plan)
        if not theirs or not theirs.outputs:
            raise Refusal(f"{run.job} was deleted.")
        files, trials = open_store(self._plan, theirs.outputs.store), None
        outputs = self._outputs_of(run, theirs, files, theirs.outputs.path)
        if theirs.is_sweep:
            trials = {trial.number: trial for trial in (state.trials.begun if state and state.trials else ())}
            trials.update(
                (each.number, each) for _, batch in read_batches(self._store, run.run_folder) for each in batch
            )
        for data in run.data:
            root, found = part_of_outputs(
                files,
                run.job,
                outputs,
                data.wanted,
                None if trials is None else trials.values(),
                theirs.pool.objective if theirs.pool else None,
            )
            path = posixpath.join(self._plan.run_folder, data.file)
            listed = self._store.load(path, DataList)
            if not listed:
                raise Refusal("the job was deleted.")
            listed.sets[data.place] = data_set_of(data.request, StorePath(theirs.outputs.store, root), found)
            self._store.save(path, listed, True, self._plan.write_via)

    def _outputs_of(self, run: AwaitedRun, theirs: Plan, files: FileSystem, folder: str) -> Found:
        """The files in the run's manifests and, if it could write others by itself, those of its time."""
        # A later run of the same name moves a default checkpoint path aside.
        moved = f"{folder}-{theirs.run_id}"
        folder = moved if folder.endswith(formats.DEFAULT_CHECKPOINT_PATH) and files.stat(moved) else folder
        finish_commits(files, folder)
        listed: Set[str] = set()
        for entry in self._store.list(theirs.manifest_folder) if theirs.manifest_folder else ():
            manifest = self._store.load(f"{theirs.manifest_folder}/{entry.name}", Manifest)
            if manifest:
                listed.update(manifest.folders, manifest.written, manifest.fetched)
        began = self._store.stat(f"{run.run_folder}/{formats.PLAN_FILE}")
        since = began.modified if began and not theirs.resume else 0
        # Earlier runs' trials are in no manifest of a sweep that resumed.
        has_unlisted = not run.lists_outputs or (theirs.is_sweep and theirs.resume)
        return {
            files.unescape(path): (posixpath.join(folder, path), entry)
            for path, entry in files.walk(folder)
            if path in listed or (has_unlisted and entry.modified >= since)
        }
