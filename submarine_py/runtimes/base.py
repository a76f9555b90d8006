"""What a runtime does: start an agent for each task, report on them as a whole, and kill them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from ..agent.formats import Json
from ..errors import ClusterUnavailable
from ..job.model import Job
from ..settings import Settings
from ..staging.records import Record
from ..staging.store import Store


@dataclass(frozen=True)
class StoredFile:
    """A file in the store that a task's working directory must hold as `link`."""

    link: str
    path: str
    unpack: bool = False
    reusable: bool = False
    """Nothing changes it, so a node may keep its copy for later jobs."""


@dataclass(frozen=True)
class Launch:
    job: Job
    run_id: str
    files: Mapping[str, Sequence[StoredFile]]
    """By role."""


class Phase(Enum):
    QUEUED = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    KILLED = auto()


@dataclass(frozen=True, kw_only=True)
class Report:
    """The runtime's own view of a run: YARN's application report, or the local supervisor's."""

    phase: Phase
    diagnostics: str = ""
    queue: str | None = None
    ended: float | None = None

    @property
    def live(self) -> bool:
        return self.phase in (Phase.QUEUED, Phase.RUNNING)


class StartUncertain(ClusterUnavailable):
    """The request to start may have arrived, so the run's record must stay."""


class Runtime(ABC):
    name: ClassVar[str]
    ends_promptly: ClassVar[bool] = True
    """Whether a run is over as soon as its leader is. YARN takes some 6 s more, holding only its master."""

    store: Store
    user: str
    location: str
    """Where jobs run, to follow "Submitted to"."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def check(self, job: Job) -> None:
        """Refuse a job that can never run here. Changes nothing."""

    @abstractmethod
    def request(self, launch: Launch) -> Json:
        """Exactly what `start` is given. Changes nothing."""

    @abstractmethod
    def start(self, launch: Launch, request: Json) -> str:
        """Returns the application's id. Any error but `StartUncertain` means that nothing was started."""

    @abstractmethod
    def find_application(self, record: Record) -> str | None:
        """The id of a run whose submitter did not live to record it."""

    @abstractmethod
    def report(self, record: Record) -> Report | None:
        """None if the runtime has forgotten the run."""

    @abstractmethod
    def kill(self, record: Record, diagnostics: str) -> None:
        """Safe to repeat. The run's report must then carry `diagnostics`."""

    def release_name(self, name: str) -> None:  # noqa: B027 - not every runtime holds on to names
        """Remove what the runtime keeps of a finished run, where that would block the name."""
