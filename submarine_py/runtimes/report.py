"""A runtime's own view of a run."""

from dataclasses import dataclass
from enum import Enum, auto


class Phase(Enum):
    QUEUED = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    KILLED = auto()


@dataclass(frozen=True, kw_only=True)
class Report:
    """YARN's application report, or the local master's."""

    phase: Phase
    diagnostics: str = ""
    queue: str | None = None
    ended: float | None = None
    application_id: str | None = None
    name: str = ""
    user: str = ""
    started: float | None = None

    @property
    def live(self) -> bool:
        return self.phase in (Phase.QUEUED, Phase.RUNNING)
