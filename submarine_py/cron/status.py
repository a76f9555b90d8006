"""Builds the `ScheduleStatus` that callers see. Changes nothing."""

import itertools
import time

from ..common.files import FormatError
from ..common.protocol import State
from ..errors import JobNotFound
from ..job import ConcurrencyPolicy, ScheduledRun, ScheduleStatus
from ..operations.status.reading import observe
from ..runtimes import Runtime
from .stored import Claim, Definition, Ledger, Snapshot
from .stored.generations import Heartbeat
from .stored.ledger import DELETED, SUSPENDED
from .ticking.runs import Runs


def summarize(definition: Definition, snapshot: Snapshot, heartbeat: Heartbeat | None) -> ScheduleStatus:
    now, timetable = time.time(), definition.timetable
    overdue = timetable.latest_slot(snapshot.last_slot or definition.created, now)
    slots = itertools.chain(filter(None, [overdue]), timetable.slots_after(max(now, snapshot.last_slot or 0)))
    return ScheduleStatus(
        name=definition.name,
        id=definition.id,
        framework=definition.job.get("framework", ""),
        queue=definition.job.get("queue"),
        expression=definition.expression,
        timezone=definition.timezone,
        concurrency_policy=ConcurrencyPolicy(definition.concurrency_policy),
        deadline=definition.deadline,
        history_limit=definition.history_limit,
        suspended=bool(snapshot.names & {SUSPENDED, DELETED}),
        created=definition.created,
        last_due=snapshot.last_slot,
        next_runs=tuple(slot for slot in itertools.islice(slots, 3) if not definition.is_over(max(slot, now))),
        last_tick=heartbeat.time if heartbeat else None,
    )


def history(runtime: Runtime, definition: Definition, ledger: Ledger, snapshot: Snapshot) -> tuple[ScheduledRun, ...]:
    runs = Runs(runtime, definition, ledger)

    def how_it_went(claim: Claim) -> tuple[State, str, float | None]:
        if claim.error:
            return State.FAILED, claim.error, claim.created
        if ending := ledger.ending(claim):
            return State(ending.state) if ending.state in list(State) else State.UNKNOWN, ending.message, ending.time
        try:
            if run := runs.find(claim):
                status = observe(run).status
                return status.state, status.message, status.ended
        except (FormatError, JobNotFound) as error:
            return State.UNKNOWN, str(error), None
        if claim == snapshot.unlaunched:
            return State.QUEUING, "Being submitted.", None
        return State.UNKNOWN, "Its job was deleted.", None

    def describe(claim: Claim) -> ScheduledRun:
        state, message, ended = how_it_went(claim)
        name = definition.run_name(claim.slot)
        return ScheduledRun(name=name, state=state, message=message, due=claim.slot, created=claim.created, ended=ended)

    return tuple(map(describe, snapshot.history))
