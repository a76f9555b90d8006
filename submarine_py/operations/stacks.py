"""Gets the stacks of a run's Pythons: from its coordinator while it runs, and otherwise those that were stored."""

import logging

from ..common.files import documents
from ..common.protocol.stacks import FLIGHT_RECORDER_FOLDER, STACKS_FILE, Capture, StoredStacks
from ..errors import ClusterUnavailable, SubmarineError
from ..job import StackGroup, Stacks
from .agents import Agents
from .run import Run
from .status.reading import observe

log = logging.getLogger(__name__)


def stacks(run: Run, stored: bool) -> list[Stacks]:
    name, store, seen = run.record.name, run.runtime.store, observe(run)
    has_started = bool(seen.state and seen.state.started)
    if not (stored or seen.status.state.ended or has_started):
        raise SubmarineError(f"{name} is {seen.status.state}, so it has no stacks yet. {seen.status.message}")
    fault = None
    if not stored and not seen.status.state.ended:
        try:
            return [_public(documents.from_json(Capture, Agents(run).ask_coordinator("stacks", seen.state)))]
        except ClusterUnavailable as error:
            fault = error
    found = run.load(STACKS_FILE, StoredStacks)
    if not found:
        when = "They are stored when a job stalls, and before its tasks are ended for a time limit or a failure."
        raise fault or SubmarineError(f"{name} is {seen.status.state}, and has no stored stacks. {when}")
    if fault:
        log.warning("%s These are the stacks that were stored.", fault)
    if store.files.stat(dumps := run.path(FLIGHT_RECORDER_FOLDER)):
        log.info("The dumps of PyTorch's flight recorder are in %s", store.uri(dumps))
    return list(map(_public, found.captures))


def _public(capture: Capture) -> Stacks:
    groups = (
        StackGroup(
            processes=tuple(processes),
            frames=tuple(first.frames),
            place=first.place,
            is_odd=is_odd,
            other_threads=tuple(map(tuple, first.other_threads)),
            remark=first.remark,
        )
        for first, processes, is_odd in capture.groups
    )
    return Stacks(time=capture.time, cause=capture.cause, groups=tuple(groups), missing_tasks=tuple(capture.missing))
