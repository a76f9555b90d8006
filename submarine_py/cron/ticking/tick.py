"""The tick of one schedule. However many run at once, and wherever one is killed, a slot starts at most one run."""

import contextlib
import logging

from ...agent.files.documents import FormatError
from ...errors import JobNotFound
from ...job.schedule import ConcurrencyPolicy
from ...job.status import Reason, State
from ...operations.run import Run
from ...operations.stop import stop_even_if_unreadable
from ...operations.wait import Watch
from ...runtimes.base import Runtime
from ..stored.definitions import Definition, Definitions
from ..stored.ledger import DELETED, DRAFT, ENDED, LAUNCHED, SUSPENDED, TRIMMED, Claim, Ending, Ledger, Page
from .runs import Runs

log = logging.getLogger(__name__)
_DELETION_SECONDS = 600


class Ticker:
    def __init__(self, runtime: Runtime, definition: Definition) -> None:
        self.definition = definition
        self.timetable = definition.timetable
        self.ledger = Ledger(runtime.store, definition)
        self._store = runtime.store
        self._definitions = Definitions(runtime.store)
        self._runs = Runs(runtime, definition, self.ledger)
        self._watches: dict[str, Watch] = {}

    def tick(self, now: float) -> list[str]:
        """Returns the names of the runs that it submitted."""
        try:
            return self._tick(now)
        except FileNotFoundError:
            if self._is_deleted(self.ledger.look()):
                return []
            raise

    def _tick(self, now: float) -> list[str]:
        page, started = self.ledger.look(), []
        if DELETED in page.names:
            if now - (self.ledger.time_of(DELETED) or now) > _DELETION_SECONDS:  # It was interrupted.
                self.delete()
            return []
        if page.unlaunched:
            started += self._launch(page.unlaunched, now)
            page = self.ledger.look()
        if self._note_endings(page, now):
            page = self.ledger.look()
        if (slot := self._due_slot(page, now)) and not self._is_deleted(page):
            claim = self._runs.draft(page.last.number + 1 if page.last else 1, slot, now)
            # Drafting can take minutes, in which the schedule may have been suspended or deleted.
            if self._due_slot(self.ledger.look(), now) == slot and self.ledger.claim(claim):
                started += self._launch(claim, now)
            else:
                self._store.files.delete(self.ledger.path_of(claim, DRAFT))
            page = self.ledger.look()
        self._trim(page)
        return started

    def has_work(self, now: float) -> bool:
        """Whether a tick, now or later, could have anything to do."""
        page = self.ledger.look()
        upcoming = self.timetable.next_slot(page.last_slot or self.definition.created)
        can_fire = upcoming and not self.definition.is_over(max(upcoming, now))
        return bool(can_fire or page.active or self._surplus(page) or DELETED in page.names)

    def delete(self) -> None:
        # A tick claims and then looks for this flag, and this sets it and then looks for claims. So one sees the other.
        self.ledger.set(DELETED)
        page = self.ledger.look()
        if page.unlaunched:
            self._runs.place(page.unlaunched)
        for claim in reversed(page.history):
            self._runs.remove(claim)
        if self._definitions.is_current(self.definition):
            self._definitions.remove(self.definition.name)
        self._store.files.delete(self.ledger.folder)

    def _due_slot(self, page: Page, now: float) -> int | None:
        forbidden = self.definition.concurrency_policy == ConcurrencyPolicy.FORBID and page.active
        if page.unlaunched or forbidden or page.names & {SUSPENDED, DELETED} or self.definition.is_over(now):
            return None
        return self.timetable.latest_slot(page.last_slot or self.definition.created, now)

    def _launch(self, claim: Claim, now: float) -> list[str]:
        name, page = self.definition.run_name(claim.slot), self.ledger.look()
        if self._is_deleted(page):
            return []
        if claim.error and page.last == claim:
            log.warning("%s: %s", name, claim.error)
        if page.unlaunched != claim:
            return []
        run, is_started = self._runs.place(claim), False
        if run and self.definition.is_over(now):
            self._runs.give_up(run, Reason.NEVER_LAUNCHED, "The schedule's deadline passed before it was launched.")
        elif run:
            if self.definition.concurrency_policy == ConcurrencyPolicy.REPLACE:
                for earlier in filter(None, map(self._runs.find, page.active[:-1])):
                    stop_even_if_unreadable(earlier, f"Replaced by {name}.")
            is_started = self._runs.start(claim, run)
        self.ledger.mark(claim, LAUNCHED)
        if self._is_deleted(self.ledger.look()):
            self._runs.remove(claim)
            return []
        if is_started:
            log.info("Submitted %s", name)
        return [name] * is_started

    def _is_deleted(self, page: Page) -> bool:
        if self._definitions.is_current(self.definition):
            return DELETED in page.names
        self._store.files.delete(self.ledger.folder)  # This tick may have made it anew.
        return True

    def _note_endings(self, page: Page, now: float) -> bool:
        """Nobody waits for a scheduled run, so this also ends one that would hang on to its containers."""
        watches, noted = {}, False
        for claim in page.active:
            if claim == page.unlaunched:
                continue
            ending: Ending | None = Ending(State.UNKNOWN, "Its job was deleted, or another job took its name.", now)
            if run := self._runs.find(claim):
                watch = self._watches.get(claim.run_id) or Watch(run)
                with contextlib.suppress(JobNotFound):
                    ending = _ending(run, watch, now)
                if not ending:
                    watches[claim.run_id] = watch
                    continue
            self.ledger.mark(claim, ENDED, ending)
            noted = True
        self._watches = watches
        return noted

    def _surplus(self, page: Page) -> list[Claim]:
        finished = [claim for claim in page.history if page.has(claim, ENDED)]
        return finished[: max(0, len(finished) - self.definition.history_limit)]

    def _trim(self, page: Page) -> None:
        surplus = self._surplus(page)
        for claim in page.claims:
            if claim in surplus:
                self._runs.remove(claim)
            if claim != page.last and (claim in surplus or page.has(claim, TRIMMED)):
                self.ledger.forget(claim)
            elif claim in surplus:
                self.ledger.mark(claim, TRIMMED)
        for name in page.leftovers:
            self.ledger.remove(name)


def _ending(run: Run, watch: Watch, now: float) -> Ending | None:
    """None while it runs. If its files are unreadable, the runtime still knows that much."""
    why = "Its record is damaged, or from a newer release."
    try:
        if run.record.roles:
            status, is_over = watch.poll()
            return Ending(status.state, status.message, status.ended or now) if is_over else None
    except FormatError as error:
        why = str(error)
    return None if run.is_live() else Ending(State.UNKNOWN, why, now)
