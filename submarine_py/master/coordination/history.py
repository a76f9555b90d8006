"""What has happened in a run: the events that `submarine get -e` shows, and its attempts with their cost."""

from collections import Counter
from typing import Dict, Iterable, List, Optional

from ...common.protocol import SEEN_FROM_INSIDE, EventKind, Reason
from ...common.protocol.formats import Attempt, Outcome, Plan, RunEvent, RunState
from ...common.protocol.wording import public_message, without_advice
from .containers import LOSSES, MOST_REPLACEMENTS, RESIZED

# After these, a restart needs a new container, which only a master can get.
_NEED_A_MASTER = (*LOSSES, Reason.OVER_MEMORY, Reason.OVER_VIRTUAL_MEMORY)
_MOST_NODES = 50
# A long job can warn at each snapshot, and every event makes the stored state larger.
_MOST_WARNINGS = 100
_MOST_NOTICES = 10
_HIDDEN = "Gave a warning. `submarine get -e` shows it."


class Restarts:
    def __init__(self, plan: Plan, has_master: bool) -> None:
        self.attempts: List[Attempt] = []
        self.retries_left = plan.retries
        self.is_forbidden = False
        self._has_master = has_master
        self._has_free_restarts = has_master and plan.may_restart
        self._is_elastic = has_master and bool(plan.min_workers)
        self._unexplained_losses: Counter[str] = Counter()

    @property
    def is_possible(self) -> bool:
        return not self.is_forbidden and bool(self.retries_left or self._has_free_restarts)

    def can_restart_after(self, reason: str) -> bool:
        return reason in (Reason.TASK_FAILED, Reason.STALLED, RESIZED) or (
            self._has_master and reason in _NEED_A_MASTER
        )

    def cost(self, outcome: Outcome, losses: Dict[str, Outcome]) -> Optional[int]:
        """How many retries a restart costs, or None if there can be no restart."""
        # The losses count as well as the outcome, since a lost task's peers may fail first.
        reasons = {loss.reason for loss in losses.values()}
        if not self.is_possible or outcome.reason == Reason.COMPLETED:
            return None
        if outcome.reason == RESIZED or (self._has_free_restarts and Reason.PREEMPTED in reasons):
            return 0
        # A command can kill its own agent, and must not be started for ever.
        is_rare = all(self._unexplained_losses[task] < MOST_REPLACEMENTS for task in losses)
        if self._is_elastic and reasons and reasons.issubset(LOSSES) and is_rare:
            return 0
        return 1 if self.retries_left else None

    def spend(self, cost: int, losses: Dict[str, Outcome]) -> None:
        self.retries_left -= cost
        self._unexplained_losses.update(task for task, loss in losses.items() if loss.reason in SEEN_FROM_INSIDE)

    def begin(self, number: int, now: float, nodes: Iterable[Optional[str]]) -> None:
        """Records a new attempt. `nodes` has the node of each of its tasks."""
        listed = list(map(str, nodes))
        self.attempts.append(Attempt(number, now, len(listed), sorted(set(listed))[:_MOST_NODES]))

    def end(self, now: float, cause: Outcome) -> None:
        if self.attempts and self.attempts[-1].ended is None:
            ending = self.attempts[-1]._replace(ended=now, reason=cause.reason, message=without_advice(cause.message))
            self.attempts[-1] = ending


class History:
    def __init__(self) -> None:
        self.events: List[RunEvent] = []
        self.now = 0.0
        self._warnings = self._notices = 0
        self._public: Dict[int, str] = {}
        self.snapshot_time: Optional[float] = None

    def add(
        self, source: str, message: str, warning: bool = False, public: Optional[str] = None, kind: str = ""
    ) -> None:
        """Adds an event. If `public` is given, other users see it in place of the message."""
        if public not in (None, message):
            self._public[len(self.events)] = str(public)
        self.events.append(RunEvent(self.now, source, message, warning, kind))

    def restore(self, state: RunState) -> None:
        """Takes an earlier master's events. All its warnings are hidden, since it did not store which were public."""
        self.events, self.snapshot_time = list(state.events), state.snapshot_time
        self._public = {number: _HIDDEN for number, event in enumerate(self.events) if event.warning or event.kind}

    def public(self, state: RunState) -> RunState:
        events = [event._replace(message=self._public.get(n, event.message)) for n, event in enumerate(self.events)]
        whole = state.outcome
        outcome = whole and Outcome(whole.reason, public_message(whole.reason, whole.message), whole.time)
        return state._replace(events=events, outcome=outcome)

    def add_start(self, attempt: int, last_attempt: int, workers: int, wanted: int) -> None:
        ready = "Every task is ready" if workers == wanted else f"{workers} of {wanted} workers are ready"
        of = f" (attempt {attempt} of {last_attempt})" if last_attempt > 1 else ""
        self.add("job", f"{ready}; starting the commands{of}")

    def add_outcome(self, outcome: Outcome, warning: bool) -> None:
        self.add("job", outcome.message, warning, public_message(outcome.reason, outcome.message), _kind_of(outcome))

    def add_failure(self, failure: Outcome, may_go_on: bool, quotes_stderr: bool = False) -> None:
        message = without_advice(failure.message) if may_go_on else failure.message
        last_line = failure.stderr.strip().splitlines()[-1:] if quotes_stderr else []
        self.add(
            str(failure.task),
            " ".join([message, *last_line]),
            True,
            public_message(failure.reason, message),
            _kind_of(failure),
        )

    def add_warning(self, task: str, text: str, kind: str = "", is_fault: bool = True) -> None:
        self._warnings += 1
        # Unsaved outputs are reported even after many other warnings.
        if self._warnings <= _MOST_WARNINGS * (2 if kind == EventKind.UNSAVED else 1):
            self.add(task, text, is_fault, _HIDDEN, kind)
        elif self._warnings == _MOST_WARNINGS + 1:
            self.add("job", "Further warnings are only in the agents' logs: see `logs --diagnose`.", warning=True)

    def add_notice(self, text: str) -> None:
        """Adds a notice of waste. A job that is silent between its epochs would have one for each."""
        self._notices += 1
        if self._notices <= _MOST_NOTICES:
            self.add("job", text, warning=True)

    def note_snapshot(self) -> None:
        self.snapshot_time = self.now


def _kind_of(outcome: Outcome) -> str:
    return EventKind.UNSAVED if outcome.reason == Reason.OUTPUTS_NOT_SAVED else ""
