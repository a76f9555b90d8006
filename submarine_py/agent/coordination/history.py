"""The events that `submarine get -e` shows."""

from typing import Dict, List, Optional

from ..protocol import name_list
from ..protocol.formats import RunEvent

# A long job can warn at each copy, and every event makes the stored state larger.
_MOST_WARNINGS = 100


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

    def public_events(self) -> List[RunEvent]:
        return [event._replace(message=self._public.get(n, event.message)) for n, event in enumerate(self.events)]

    def add_warning(self, task: str, text: str) -> None:
        self._warnings += 1
        if self._warnings <= _MOST_WARNINGS:
            self.add(task, text, warning=True, public="Gave a warning. `submarine get -e` shows it.")
        elif self._warnings == _MOST_WARNINGS + 1:
            self.add("job", "Further warnings are only in the agents' logs: see `logs --diagnose`.", warning=True)

    def add_contested(self, task: str, paths: Dict[str, bool]) -> None:
        first = {path: self._replaced_by.setdefault(path, task) for path in paths}
        shared = [path for path in paths if first[path] and (paths[path] or first[path] != task)]
        self._replaced_by.update(dict.fromkeys(shared))
        if shared:
            advice = "To keep them all, put $SUBMARINE_ROLE and $SUBMARINE_INDEX in the name."
            self.add_warning(task, f"Several tasks wrote {name_list(shared)}, and only one copy is kept. {advice}")
