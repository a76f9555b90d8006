"""What keeps a scheduler's process running."""

from abc import ABC, abstractmethod
from enum import Enum, auto

from ...runtimes.base import Runtime
from ..stored.generations import Generation, Generations


class Life(Enum):
    UNSEEN = auto()
    """Not started yet, or long forgotten."""
    LIVE = auto()
    ENDED = auto()


class Host(ABC):
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.generations = Generations(runtime.store)

    @abstractmethod
    def obstacle(self) -> str | None:
        """Why this client cannot start a scheduler."""

    @abstractmethod
    def start(self, generation: Generation) -> None: ...

    @abstractmethod
    def life(self, generation: Generation) -> Life: ...

    @abstractmethod
    def where_to_look(self, generation: Generation) -> str:
        """A sentence on how to read its log."""

    def last_words(self, generation: Generation) -> str:
        return ""

    def clear(self, generation: Generation) -> None:
        """Remove what it needed to start."""
        self.runtime.store.files.delete(self.generations.folder_of(generation.number))
