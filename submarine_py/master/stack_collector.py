"""Asks a run's agents for their stacks, and keeps the latest captures for the store."""

import asyncio
import time
from typing import Callable, Dict, List, Optional

from ..common.files import Json, documents
from ..common.protocol.stacks import Capture, ProcessStack, StoredStacks, group_stacks
from ..common.system.waiting import wait_for_event

_ANSWER_SECONDS = 5
_MOST_CAPTURES = 5


class StackCollector:
    def __init__(self, tell: Callable[[str, Json], None]) -> None:
        self._tell = tell
        self._answers: Dict[str, Optional[List[ProcessStack]]] = {}
        self._unanswered = 0
        self._is_complete = asyncio.Event()
        self._turn = asyncio.Lock()
        self._kept: List[Capture] = []

    async def capture(self, tasks: List[str], cause: str = "") -> Capture:
        """With a `cause`, the capture is one to be stored, and so the tasks also store their flight recorders."""
        async with self._turn:
            self._answers, self._unanswered = dict.fromkeys(tasks), len(tasks)
            self._is_complete.clear()
            for name in tasks:
                self._tell(name, {"type": "stacks", "with_flight_recorder": bool(cause)})
            if tasks:
                await wait_for_event(self._is_complete, _ANSWER_SECONDS)
            answers, self._answers = self._answers, {}
        groups = group_stacks(stack for stacks in answers.values() for stack in stacks or ())
        return Capture(time.time(), cause, groups, [name for name in tasks if answers[name] is None])

    def take(self, task: str, stacks: List[Json]) -> None:
        """Takes a task's answer, which is empty for one that is gone."""
        if task in self._answers and self._answers[task] is None:
            self._answers[task] = [documents.from_json(ProcessStack, stack) for stack in stacks]
            self._unanswered -= 1
            if not self._unanswered:
                self._is_complete.set()

    def keep(self, capture: Capture) -> Optional[StoredStacks]:
        """Returns what the store should hold now, unless the capture has nothing new."""
        if not capture.groups or (self._kept and self._kept[-1].groups == capture.groups):
            return None
        self._kept = [*self._kept, capture][-_MOST_CAPTURES:]
        return StoredStacks(self._kept)
