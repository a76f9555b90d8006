"""The events that `submarine get -e` shows."""

from typing import Dict, Iterable, List, Optional

from ..protocol import name_list
from ..protocol.formats import Outcome, RunEvent, RunState
from ..protocol.wording import public_message, without_advice

# A long job can warn at each copy, and every event makes the stored state larger.
_MOST_WARNINGS = 100
_HIDDEN = "Gave a warning. `submarine get -e` shows it."


class History:
    def __init__(self) -> None:
        self.events: List[RunEvent] = []
        self.now = 0.0
        self._warnings = 0
        self._public: Dict[int, str] = {}
        # By output file: the first task that replaced it, or None once a conflict over it has been reported.
        self._replaced_by: Dict[str, Optional[str]] = {}

    def add(self, source: str, message: str, warning: bool = False, public: Optional[str] = None) -> None:
        """`public` is what other users may see, if not the message itself."""
        if public not in (None, message):
            self._public[len(self.events)] = str(public)
        self.events.append(RunEvent(self.now, source, message, warning))

    def restore(self, events: Iterable[RunEvent]) -> None:
        """Which of an earlier master's warnings were public is not stored."""
        self.events = list(events)
        self._public = {number: _HIDDEN for number, event in enumerate(self.events) if event.warning}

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
        self.add("job", outcome.message, warning, public_message(outcome.reason, outcome.message))

    def add_failure(self, failure: Outcome, may_go_on: bool, quotes_stderr: bool = False) -> None:
        message = without_advice(failure.message) if may_go_on else failure.message
        last_line = failure.stderr.strip().splitlines()[-1:] if quotes_stderr else []
        self.add(str(failure.task), " ".join([message, *last_line]), True, public_message(failure.reason, message))

    def add_warning(self, task: str, text: str) -> None:
        self._warnings += 1
        if self._warnings <= _MOST_WARNINGS:
            self.add(task, text, warning=True, public=_HIDDEN)
        elif self._warnings == _MOST_WARNINGS + 1:
            self.add("job", "Further warnings are only in the agents' logs: see `logs --diagnose`.", warning=True)

    def add_contested(self, task: str, paths: Dict[str, bool]) -> None:
        first = {path: self._replaced_by.setdefault(path, task) for path in paths}
        shared = [path for path in paths if first[path] and (paths[path] or first[path] != task)]
        self._replaced_by.update(dict.fromkeys(shared))
        if shared:
            advice = "To keep them all, put $SUBMARINE_ROLE and $SUBMARINE_INDEX in the name."
            self.add_warning(task, f"Several tasks wrote {name_list(shared)}, and only one copy is kept. {advice}")
