"""What a runtime does: start an agent for each task, report on them as a whole, and kill them."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Self

from ..agent.files.documents import Json
from ..agent.protocol.formats import Place
from ..errors import ClusterUnavailable, SubmarineError
from ..job.localization import is_url
from ..job.model import Job, Role
from ..job.status import JobStatus
from ..job.usage import Node
from ..settings import Settings
from ..staging.cache import Progress
from ..store.locations import Location, Locations, on_local_disk, split_url
from ..store.records import Record, RoleRecord
from ..store.store import Store
from . import docker_login
from .launch_faults import Fault
from .log_files import LogFiles


@dataclass(frozen=True)
class StoredFile:
    """A file in the store that a task's working directory must hold as `link`."""

    link: str
    path: str
    unpack: bool = False
    reusable: bool = False
    """Nothing changes it, so a node may keep its copy for later jobs."""
    mount_at: str | None = None
    """Where Docker must mount it as well; writable unless it is reusable."""


@dataclass(frozen=True)
class Launch:
    job: Job
    run_id: str
    run_folder: str
    files: Mapping[str, Sequence[StoredFile]]
    """By role."""
    outputs: Place | None
    application_id: str | None = None
    """From `reserve_id`. With it, `start` may be repeated, also by several processes at once."""
    is_daemon: bool = False
    """Its one task is no agent, and is started again until it exits 0."""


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
    application_id: str | None = None
    name: str = ""
    user: str = ""
    started: float | None = None

    @property
    def live(self) -> bool:
        return self.phase in (Phase.QUEUED, Phase.RUNNING)


class StartUncertain(ClusterUnavailable):
    """The request to start may have arrived, so the run's record must stay."""


class Caveat(SubmarineError):
    """Raised by a check that passes, but with something that the user should know."""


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
        self.locations = Locations(settings)

    @property
    def login_lifetime(self) -> float | None:
        """For how many seconds an application can use the store, where its login expires."""
        return None

    def with_settings(self, overrides: Mapping[str, str]) -> Self:
        """The same connections, for a job that has settings of its own."""
        other = copy.copy(self)
        other.settings = self.settings.overridden(overrides)
        return other

    @abstractmethod
    def locate(self, path: str) -> Location | None:
        """Where a path of the job's is, if this runtime's agents can read and write there."""

    def path_for_tasks(self, path: str) -> str:
        """A path of the job's, as a command must be given it."""
        return path

    @abstractmethod
    def system_files(self, job: Job, role: Role) -> list[str]:
        """Which of /etc/passwd and /etc/hosts a container needs from us, to know its user and host name."""

    def docker_logins(self, job: Job) -> bytes | None:
        text = job.docker_client_config
        if not text:
            return None
        on_hadoop = is_url(text) and not text.startswith("file:")
        return docker_login.read(
            self.locations.on_hadoop(text) if on_hadoop else on_local_disk(split_url(text)[2]), text
        )

    def prepare(self, job: Job, progress: Progress | None) -> None:  # noqa: B027 - not every runtime has any
        """Slow work that the job's start needs, done before its name is claimed."""

    @abstractmethod
    def check(self, job: Job) -> None:
        """Refuse a job that can never run here. Changes nothing."""

    def reserve_id(self, run_id: str) -> str:
        """An application's id, taken before its start."""
        raise SubmarineError(f"The runtime {self.name} cannot run scheduled jobs.")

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

    @abstractmethod
    def explain(self, record: Record, report: Report) -> Fault | None:
        """What the runtime knows of a failed run that no agent could see."""

    @abstractmethod
    def log_files(self, record: Record) -> LogFiles: ...

    @abstractmethod
    def nodes(self, with_jobs: bool, own_jobs: Callable[[], list[JobStatus]]) -> list[Node]: ...

    def checks(self, queue: str | None) -> dict[str, Callable[[], str]]:
        """For `submarine check`, by name. Each says what it found, or raises."""
        return {}

    def agent_facts(self) -> Json:
        """The plan's fields about the cluster."""
        return {}

    def applications(self) -> list[Report]:
        """Every user's, as far as the runtime knows of other users."""
        return []

    def why_waiting(self, queue: str | None, role: RoleRecord) -> str:
        """Why a task of the role has no container yet, if that can be told."""
        return ""

    @abstractmethod
    def release_name(self, name: str) -> None:
        """Remove what the runtime keeps of a finished run, where that would block the name.

        Raises `NameInUse` if something live, or not ours, has it.
        """
