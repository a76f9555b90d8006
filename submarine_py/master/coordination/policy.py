"""What a master asks of its coordinator, whether the tasks are a gang or a pool."""

from abc import ABC, abstractmethod
from enum import Enum
from typing import List, Optional

from ...common.protocol.formats import Plan, RunState, TaskState
from .history import History
from .messages import Action, Event, Time
from .placement import Placement

# How long agents get to disconnect, and to stop beyond what their settings allow.
LEAVE_SECONDS = 60


TOKENS_END_MESSAGE = (
    "Its HDFS tokens were about to end, so it was stopped. "
    "Submit it again with --resume, and run `submarine renew` each day."
)
_TOKENS_MARGIN_SECONDS = 600


def tokens_deadline(plan: Plan, tokens_end: float, now: Time) -> float:
    """When a job must be told to stop, so that it can still save. By the monotonic clock."""
    left = tokens_end - now.wall
    return now.monotonic + left - min(plan.stop_grace + _TOKENS_MARGIN_SECONDS, left / 4)


class Step(Enum):
    GATHERING = "until enough tasks have joined, and no command that was lost can still be running"
    STARTING = "until the store has the attempt, so that a later master knows of it"
    RUNNING = "until the awaited tasks are done, or one fails"
    FINISHING = "while the trailing tasks have their grace"
    STORING = "until the outcome is stored"
    STOPPING = "until every task has stopped and stored its last outputs"
    EXPLAINING = "until the runtime has said why the tasks that were lost ended"
    RELEASING = "until the agents have disconnected"
    ENDED = "for good"


class Policy(ABC):
    def __init__(self, placement: Placement, history: History) -> None:
        self._placement = placement
        self._history = history

    @abstractmethod
    def handle(self, event: Event, now: Time) -> List[Action]: ...

    @abstractmethod
    def state(self) -> RunState: ...

    @abstractmethod
    def admits(self, name: str, container: Optional[str]) -> bool: ...

    @property
    @abstractmethod
    def step(self) -> Step: ...

    @property
    @abstractmethod
    def is_ending(self) -> bool: ...

    @property
    @abstractmethod
    def deadline(self) -> Optional[float]:
        """When `TimePassed` is next due."""

    @property
    def wanted(self) -> List[str]:
        """The tasks that a master should get containers for."""
        return [] if self.is_ending else list(self._placement.wanted)

    @property
    def avoided_nodes(self) -> List[str]:
        return self._placement.avoided_nodes

    def task(self, name: str) -> TaskState:
        return self._placement.tasks.get(name, TaskState())

    def public_state(self) -> RunState:
        """Without what other users must not see."""
        return self._history.public(self.state())
