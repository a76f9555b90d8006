"""The events that `submarine get -e` shows."""

from typing import Dict, List, Optional

from ...common.protocol import EventKind, Reason
from ...common.protocol.formats import Outcome, RunEvent, RunState
from ...common.protocol.wording import public_message, without_advice

# A long job can warn at each snapshot, and every event makes the stored state larger.
_MOST_WARNINGS = 100
_HIDDEN = "Gave a warning. `submarine get -e` shows it."


class History:
    def __init__(self) -> None:
        self.events: List[RunEvent] = []
        self.now = 0.0
        self._warnings = 0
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

    def note_snapshot(self) -> None:
        self.snapshot_time = self.now


def _kind_of(outcome: Outcome) -> str:
    return EventKind.UNSAVED if outcome.reason == Reason.OUTPUTS_NOT_SAVED else ""
