"""Builds the `ScheduleStatus` that callers see. Changes nothing."""

import itertools
import time

from ..agent.files.documents import FormatError
from ..errors import JobNotFound
from ..job.schedule import ConcurrencyPolicy, ScheduledRun, ScheduleStatus
from ..job.status import State
from ..runtimes.base import Runtime
from .stored.definitions import Definition
from .stored.ledger import DELETED, SUSPENDED, Claim, Ledger, Page
from .stored.pulse import Pulse
from .ticking.runs import Runs


def summarize(definition: Definition, page: Page, pulse: Pulse | None) -> ScheduleStatus:
    now, timetable = time.time(), definition.timetable
    overdue = timetable.latest_slot(page.last_slot or definition.created, now)
    slots = itertools.chain(filter(None, [overdue]), timetable.slots_after(max(now, page.last_slot or 0)))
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
        suspended=bool(page.names & {SUSPENDED, DELETED}),
        created=definition.created,
        last_due=page.last_slot,
        next_runs=tuple(slot for slot in itertools.islice(slots, 3) if not definition.is_over(max(slot, now))),
        last_tick=pulse.time if pulse else None,
    )


def history(runtime: Runtime, definition: Definition, ledger: Ledger, page: Page) -> tuple[ScheduledRun, ...]:
    runs = Runs(runtime, definition, ledger)

    def how_it_went(claim: Claim) -> tuple[State, str, float | None]:
        if claim.error:
            return State.FAILED, claim.error, claim.created
        if ending := ledger.ending(claim):
            return State(ending.state) if ending.state in list(State) else State.UNKNOWN, ending.message, ending.time
        try:
            if run := runs.find(claim):
                status = run.status()
                return status.state, status.message, status.ended
        except (FormatError, JobNotFound) as error:
            return State.UNKNOWN, str(error), None
        if claim == page.unlaunched:
            return State.QUEUING, "Being submitted.", None
        return State.UNKNOWN, "Its job was deleted.", None

    return tuple(
        ScheduledRun(
            name=definition.run_name(claim.slot),
            state=state,
            message=message,
            due=claim.slot,
            created=claim.created,
            ended=ended,
        )
        for claim in page.history
        for state, message, ended in [how_it_went(claim)]
    )
