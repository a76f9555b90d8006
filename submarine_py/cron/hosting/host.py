"""What keeps a scheduler's process running."""

from abc import ABC, abstractmethod
from enum import Enum, auto

from ...agent.protocol import OutputMode
from ...job import Job, Resources, Role
from ...runtimes import Runtime
from ..stored import Generation, Generations

# Like a job that only shows events, it has no outputs to save.
_ROLE = Role(name="scheduler", command="tick", resources=Resources(memory_mb=512), outputs=OutputMode.EVENTS)
SCHEDULER_JOB = Job(name="submarine-scheduler", roles=[_ROLE])


class HostState(Enum):
    UNSEEN = auto()
    """Not started yet, or long forgotten."""
    LIVE = auto()
    ENDED = auto()


class Host(ABC):
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.generations = Generations(runtime.store)

    def why_cannot_start(self) -> str | None:
        """Why this client cannot start a scheduler, or None if it can."""
        return None

    @abstractmethod
    def start(self, generation: Generation) -> None: ...

    @abstractmethod
    def state(self, generation: Generation) -> HostState: ...

    @abstractmethod
    def where_to_look(self, generation: Generation) -> str:
        """A sentence on how to read its log."""

    def stderr_tail(self, generation: Generation) -> str:
        return ""

    def clear(self, generation: Generation) -> None:
        """Remove what it needed to start."""
        self.runtime.store.files.delete(self.generations.folder_of(generation.number))
