"""`Client.cron`, the public API for schedules."""

import builtins
import dataclasses
import logging
import time
from typing import Any

from ..common.files import FormatError
from ..job import Schedule, ScheduleStatus
from ..operations.error_translation import public_api
from ..runtimes import Runtime
from ..staging.cache import Progress
from . import create, removal, status
from .hosting import scheduler
from .stored import Definitions, Ledger, Snapshot, generations
from .stored.ledger import SUSPENDED
from .ticking import loop

log = logging.getLogger(__name__)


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
        return preview | {"next_runs": list(status.summarize(definition, Snapshot(), None).next_runs)}

    def create(self, schedule: Schedule, *, on_progress: Progress | None = None) -> ScheduleStatus:
        """Stores it, and starts the user's scheduler if none runs. If none can, it stays stored, with a warning."""
        definition = create.create(self._runtime, schedule, on_progress)
        # The status is made before any tick, so that it names the very first runs.
        created = status.summarize(definition, Snapshot(frozenset([SUSPENDED] if schedule.suspended else [])), None)
        if created.next_runs:
            scheduler.ensure(self._runtime, created.queue)
        return created

    def list(self) -> builtins.list[ScheduleStatus]:
        """Returns the schedules, sorted by name and without their histories. Warns if nothing has ticked lately."""
        scheduler.restart_after_upgrade(self._runtime)
        last, statuses = generations.read_heartbeat(self._store), []
        for name in self._definitions.entries():
            try:
                if definition := self._definitions.read(name):
                    statuses.append(status.summarize(definition, Ledger(self._store, definition).read(), last))
            except FormatError as error:
                log.warning("%s", error)
        self._warn(statuses, last)
        return statuses

    def status(self, name: str) -> ScheduleStatus:
        """Returns the schedule with its history. Warns if nothing has ticked lately."""
        scheduler.restart_after_upgrade(self._runtime)
        definition, last = self._definitions.find(name), generations.read_heartbeat(self._store)
        ledger = Ledger(self._store, definition)
        snapshot = ledger.read()
        summary = status.summarize(definition, snapshot, last)
        self._warn([summary], last)
        return dataclasses.replace(summary, history=status.history(self._runtime, definition, ledger, snapshot))

    def suspend(self, name: str) -> None:
        """Starts no more runs. Those that have started go on. Safe to repeat."""
        Ledger(self._store, self._definitions.find(name)).set(SUSPENDED)
        scheduler.restart_after_upgrade(self._runtime)

    def resume(self, name: str) -> None:
        """Starts runs again, and a scheduler if none runs. One run makes up for all missed ones. Safe to repeat."""
        definition = self._definitions.find(name)
        Ledger(self._store, definition).remove(SUSPENDED)
        if definition.is_over(time.time()):
            log.warning("The deadline of %s has passed, so nothing will run.", name)
        else:
            scheduler.ensure(self._runtime, definition.job.get("queue"))

    def delete(self, name: str) -> None:
        """Removes the schedule, stops its runs, and removes their records. Outputs stay."""
        removal.delete(self._runtime, name)
        scheduler.restart_after_upgrade(self._runtime)

    def tick(self) -> builtins.list[str]:
        """Starts what is due, and returns the names of those runs. Safe beside any other tick."""
        return loop.TickLoop(self._runtime).once()

    def serve(self) -> None:
        """Ticks until interrupted."""
        loop.serve(self._runtime)

    def _warn(self, statuses: builtins.list[ScheduleStatus], last: generations.Heartbeat | None) -> None:
        if waiting := [each.name for each in statuses if each.next_runs and not each.suspended]:
            scheduler.warn_if_silent(self._runtime, last, waiting[0])
        for each in statuses:
            if last and each.name in last.faults:
                log.warning("The last tick of %s did not get through: %s", each.name, last.faults[each.name])
