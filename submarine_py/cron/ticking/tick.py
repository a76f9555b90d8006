"""The tick of one schedule. However many run at once, and wherever one is killed, a slot starts at most one run."""

import contextlib
import logging
import math

from ...common.files import FormatError
from ...common.protocol import Reason, State
from ...errors import JobNotFound
from ...job import ConcurrencyPolicy
from ...operations.run import Run
from ...operations.stop import stop_even_if_unreadable
from ...operations.wait import Watch
from ...runtimes import Runtime
from ...store.ledger import DELETED, DRAFT, ENDED, LAUNCHED, SUSPENDED, TRIMMED, Claim, Ending, Snapshot
from ..stored import Definition, Definitions
from . import chains
from .runs import Runs

log = logging.getLogger(__name__)
_DELETION_SECONDS = 600
# Beyond the history limit, this many runs are kept for a follower that is suspended or behind.
_MOST_SPARED_RUNS = 100
# With this many live runs, a slot waits. Runs that hang or wait for room would otherwise pile up without end.
_MOST_LIVE_RUNS: dict[str, float] = {
    ConcurrencyPolicy.FORBID: 1,
    ConcurrencyPolicy.ALLOW: 10,
    ConcurrencyPolicy.REPLACE: math.inf,
}


class Ticker:
    def __init__(self, runtime: Runtime, definition: Definition) -> None:
        self.definition = definition
        self.timetable = definition.timetable
        self.ledger = definition.ledger(runtime.store)
        self._runtime = runtime
        self._store = runtime.store
        self._definitions = Definitions(runtime.store)
        self._runs = Runs(runtime, definition, self.ledger)
        self._watches: dict[str, Watch] = {}

    def tick(self, now: float) -> list[str]:
        """Returns the names of the runs that it submitted."""
        try:
            return self._tick(now)
        except FileNotFoundError:
            if self._is_deleted(self.ledger.read()):
                return []
            raise

    def _tick(self, now: float) -> list[str]:
        snapshot, started = self.ledger.read(), []
        if DELETED in snapshot.names:
            if now - (self.ledger.time_of(DELETED) or now) > _DELETION_SECONDS:  # The delete was cut off.
                self.delete()
            return []
        if snapshot.unlaunched:
            started += self._launch(snapshot.unlaunched, now)
            snapshot = self.ledger.read()
        if self._note_endings(snapshot, now):
            snapshot = self.ledger.read()
        if (slot := self._due_slot(snapshot, now)) and not self._is_deleted(snapshot):
            claim = self._runs.draft(snapshot.last.number + 1 if snapshot.last else 1, slot, now)
            # Drafting can take minutes, in which the schedule may have been suspended or deleted.
            if self._due_slot(self.ledger.read(), now) == slot and self.ledger.claim(claim):
                started += self._launch(claim, now)
                if claim.error:
                    self._runs.post_end(claim, Reason.LAUNCH_FAILED, claim.error)
            else:
                self._store.files.delete(self.ledger.path_of(claim, DRAFT))
            snapshot = self.ledger.read()
        self._trim(snapshot)
        return started

    def has_work(self, now: float) -> bool:
        """Whether a tick, now or later, could have anything to do."""
        snapshot = self.ledger.read()
        upcoming = self.timetable.next_slot(snapshot.last_slot or self.definition.created)
        if followed := self._definitions.read(self.definition.after or ""):
            # In this order, a run that ends meanwhile is seen by one or the other.
            may_follow = Ticker(self._runtime, followed).has_work(now) or self._next_to_follow(snapshot)
            upcoming = int(now) if may_follow else None
        can_fire = upcoming and not self.definition.is_over(max(upcoming, now))
        return bool(can_fire or snapshot.active or self._surplus(snapshot) or DELETED in snapshot.names)

    def delete(self) -> None:
        # A tick claims and then looks for this flag, and this sets it and then looks for claims. So one sees the other.
        self.ledger.set(DELETED)
        snapshot = self.ledger.read()
        if snapshot.unlaunched:
            self._runs.publish_draft(snapshot.unlaunched)
        for claim in reversed(snapshot.history):
            self._runs.remove(claim)
        if self._definitions.is_current(self.definition):
            self._definitions.remove(self.definition.name)
        self._store.files.delete(self.ledger.folder)

    def _due_slot(self, snapshot: Snapshot, now: float) -> int | None:
        forbidden = len(snapshot.active) >= _MOST_LIVE_RUNS[self.definition.concurrency_policy]
        if snapshot.unlaunched or forbidden or snapshot.names & {SUSPENDED, DELETED} or self.definition.is_over(now):
            return None
        if self.definition.after:
            return self._next_to_follow(snapshot)
        return self.timetable.latest_slot(snapshot.last_slot or self.definition.created, now)

    def _next_to_follow(self, snapshot: Snapshot) -> int | None:
        return next(iter(chains.due_slots(self._store, self.definition, snapshot.last_slot)), None)

    def _launch(self, claim: Claim, now: float) -> list[str]:
        name, snapshot = self.definition.run_name(claim.slot), self.ledger.read()
        if self._is_deleted(snapshot):
            return []
        if claim.error and snapshot.last == claim:
            log.warning("%s: %s", name, claim.error)
        if snapshot.unlaunched != claim:
            return []
        run, is_started = self._runs.publish_draft(claim), False
        if run and self.definition.is_over(now):
            self._runs.give_up(run, Reason.NEVER_LAUNCHED, "The schedule's deadline passed before it was launched.")
        elif run:
            if self.definition.concurrency_policy == ConcurrencyPolicy.REPLACE:
                for earlier in filter(None, map(self._runs.find, snapshot.active[:-1])):
                    stop_even_if_unreadable(earlier, f"Replaced by {name}.")
            is_started = self._runs.start(claim, run)
        self.ledger.mark(claim, LAUNCHED)
        if self._is_deleted(self.ledger.read()):
            self._runs.remove(claim)
            return []
        if not is_started:
            return []
        log.info("Submitted %s", name)
        return [name]

    def _is_deleted(self, snapshot: Snapshot) -> bool:
        if self._definitions.is_current(self.definition):
            return DELETED in snapshot.names
        self._store.files.delete(self.ledger.folder)  # This tick may have made it anew.
        return True

    def _note_endings(self, snapshot: Snapshot, now: float) -> bool:
        """Marks the runs that have ended. Nobody waits for them, so this also frees containers that they still hold."""
        watches, noted = {}, False
        for claim in snapshot.active:
            if claim == snapshot.unlaunched:
                continue
            ending: Ending | None = Ending(State.UNKNOWN, "Its job was deleted, or another job took its name.", now)
            unreported = None
            if run := self._runs.find(claim):
                watch = self._watches.get(claim.run_id) or Watch(run)
                with contextlib.suppress(JobNotFound):
                    ending, unreported = _ending(run, watch, now)
                if not ending:
                    watches[claim.run_id] = watch
                    continue
            if self.ledger.mark(claim, ENDED, ending) and ending and unreported:
                self._runs.post_end(claim, unreported, ending.message)
            noted = True
        self._watches = watches
        return noted

    def _surplus(self, snapshot: Snapshot) -> list[Claim]:
        finished = [claim for claim in snapshot.history if snapshot.has(claim, ENDED)]
        surplus = finished[: max(0, len(finished) - self.definition.history_limit)]
        needed = chains.needed_slots(self._store, self.definition, self.ledger, snapshot) if surplus else set()
        spared = sorted(needed)[-_MOST_SPARED_RUNS:]
        return [claim for claim in surplus if claim.slot not in spared]

    def _trim(self, snapshot: Snapshot) -> None:
        surplus = self._surplus(snapshot)
        for claim in snapshot.claims:
            if claim in surplus:
                self._runs.remove(claim)
            if claim != snapshot.last and (claim in surplus or snapshot.has(claim, TRIMMED)):
                self.ledger.forget(claim)
            elif claim in surplus:
                self.ledger.mark(claim, TRIMMED)
        for name in snapshot.leftovers:
            self.ledger.remove(name)


def _ending(run: Run, watch: Watch, now: float) -> tuple[Ending | None, Reason | None]:
    """Returns how the run ended, or None while it runs, and the reason if its master did not live to report it.

    If its files are unreadable, it asks only the runtime.
    """
    why = "Its record is damaged, or from a newer release."
    try:
        if run.record.roles:
            status, is_over = watch.poll()
            if not is_over:
                return None, None
            return Ending(
                status.state, status.message, status.ended or now
            ), None if run.has_outcome() else status.reason
    except FormatError as error:
        why = str(error)
    return None if run.is_live() else Ending(State.UNKNOWN, why, now), None
