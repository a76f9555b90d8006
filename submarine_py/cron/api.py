"""`Client.cron`, the public API for schedules."""

import builtins
import dataclasses
import itertools
import logging
import posixpath
import time
from typing import Any

from ..common.files import FormatError
from ..common.protocol import State
from ..errors import JobNotFound
from ..job import ConcurrencyPolicy, Schedule, ScheduledRun, ScheduleStatus
from ..operations.error_translation import public_api
from ..operations.status.reading import observe
from ..runtimes import Runtime
from ..staging.cache import Progress
from ..store.ledger import DELETED, SUSPENDED, Claim, Ledger, Snapshot
from . import create
from .hosting import scheduler
from .stored import Definition, Definitions, generations
from .stored.generations import Heartbeat
from .ticking import loop
from .ticking.runs import Runs
from .ticking.tick import Ticker

log = logging.getLogger(__name__)
_LONGEST_CREATION_SECONDS = 24 * 3600


@public_api
class Cron:
    """One user's schedules on one runtime. An unknown name raises `JobNotFound`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._definitions = Definitions(runtime.store)

    def dry_run(self, schedule: Schedule) -> dict[str, Any]:
        """Returns what its first run would send, and its `next_runs`. Changes nothing."""
        definition, preview = create.dry_run(self._runtime, schedule)
        return preview | {"next_runs": list(summarize(definition, Snapshot(), None).next_runs)}

    def create(self, schedule: Schedule, *, on_progress: Progress | None = None) -> ScheduleStatus:
        """Stores it, and starts the user's scheduler if none runs. If none can, it stays stored, with a warning."""
        definition = create.create(self._runtime, schedule, on_progress)
        # The status is made before any tick, so that it names the very first runs.
        created = summarize(definition, Snapshot(frozenset([SUSPENDED] if schedule.suspended else [])), None)
        if created.next_runs or created.after:
            scheduler.ensure(self._runtime, created.queue)
        return created

    def list(self) -> builtins.list[ScheduleStatus]:
        """Returns the schedules, sorted by name and without their histories. Warns if nothing has ticked lately."""
        scheduler.restart_after_upgrade(self._runtime)
        last, statuses = generations.read_heartbeat(self._store), []
        for name in self._definitions.entries():
            try:
                if definition := self._definitions.read(name):
                    statuses.append(self._status_of(definition, last, with_history=False))
            except FormatError as error:
                log.warning("%s", error)
        self._warn(statuses, last)
        return statuses

    def status(self, name: str) -> ScheduleStatus:
        """Returns the schedule with its history. Warns if nothing has ticked lately."""
        scheduler.restart_after_upgrade(self._runtime)
        definition, last = self._definitions.find(name), generations.read_heartbeat(self._store)
        status = self._status_of(definition, last)
        self._warn([status], last)
        return status

    def suspend(self, name: str) -> None:
        """Starts no more runs. Those that have started go on. Safe to repeat."""
        self._definitions.find(name).ledger(self._store).set(SUSPENDED)
        scheduler.restart_after_upgrade(self._runtime)

    def resume(self, name: str) -> None:
        """Starts runs again, and a scheduler if none runs. One run makes up for all missed ones. Safe to repeat."""
        definition = self._definitions.find(name)
        definition.ledger(self._store).remove(SUSPENDED)
        if definition.is_over(time.time()):
            log.warning("The deadline of %s has passed, so nothing will run.", name)
        else:
            scheduler.ensure(self._runtime, definition.job.get("queue"))

    def delete(self, name: str) -> None:
        """Removes the schedule, stops its runs, and removes their records. Outputs stay."""
        _delete(self._runtime, name)
        scheduler.restart_after_upgrade(self._runtime)

    def tick(self) -> builtins.list[str]:
        """Starts what is due, and returns the names of those runs. Safe beside any other tick."""
        return loop.TickLoop(self._runtime).once()

    def serve(self) -> None:
        """Ticks until interrupted."""
        loop.serve(self._runtime)

    def _status_of(self, definition: Definition, last: Heartbeat | None, with_history: bool = True) -> ScheduleStatus:
        ledger = definition.ledger(self._store)
        snapshot = ledger.read()
        runs = history(self._runtime, definition, ledger, snapshot) if with_history else ()
        latest = runs or history(self._runtime, definition, ledger, Snapshot(snapshot.names, snapshot.claims[-1:]))
        status = summarize(definition, snapshot, last)
        return dataclasses.replace(status, history=runs, last_run=latest[-1] if latest else None)

    def _warn(self, statuses: builtins.list[ScheduleStatus], last: generations.Heartbeat | None) -> None:
        if waiting := [each.name for each in statuses if (each.next_runs or each.after) and not each.suspended]:
            scheduler.warn_if_silent(self._runtime, last, waiting[0])
        for each in statuses:
            if each.after and not self._store.files.stat(self._store.schedule_file(each.after)):
                log.warning("%s runs after %s, which was deleted, so it starts no run.", each.name, each.after)
            if last and each.name in last.faults:
                log.warning("The last tick of %s did not get through: %s", each.name, last.faults[each.name])


def _delete(runtime: Runtime, name: str) -> None:
    files, definitions = runtime.store.files, Definitions(runtime.store)
    try:
        Ticker(runtime, definitions.find(name)).delete()
    except FormatError as error:
        log.warning("%s Deleting the schedule all the same. Its runs stay: see `submarine list`.", error)
        definitions.remove(name)
    ledgers = posixpath.join(runtime.store.cron, "ledgers")
    old = [entry.name for entry in files.list(ledgers) if time.time() - entry.modified > _LONGEST_CREATION_SECONDS]
    names = definitions.entries()
    for folder in old:
        if folder.partition(".")[0] not in names:
            files.delete(posixpath.join(ledgers, folder))
    if host := scheduler.host_of(runtime):
        scheduler.clear_ended(host)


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
        after=definition.after,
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
