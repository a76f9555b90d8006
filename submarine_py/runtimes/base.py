"""The interface of a runtime: it starts, reports on and kills runs, and shows their logs and its machines."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Self

from ..common.files import Json
from ..common.protocol import StorePath, TaskState
from ..common.protocol.activity import IdleGpus
from ..common.protocol.formats import StoredFile, YarnPlan
from ..common.protocol.launch_faults import Fault
from ..errors import ClusterUnavailable, SubmarineError
from ..job import Job, JobStatus, Node, Role
from ..settings import Settings
from ..staging.cache import Progress
from ..store import Locations, Record, RoleRecord, Store

APPLICATION_MASTER = "application-master"
"""The name that means the job's master, where a task's name is expected."""
START_TRIES = 3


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
    gpus: int | None = None
    """The GPUs that it holds."""

    @property
    def live(self) -> bool:
        return self.phase in (Phase.QUEUED, Phase.RUNNING)


class Caveat(SubmarineError):
    """Raised by a check that passes, but with something that the user should know."""


class Cluster:
    """What can be asked of the machines that a runtime's jobs run on. Nothing here changes anything."""

    def nodes(self, with_jobs: bool, own_jobs: Callable[[], list[JobStatus]]) -> list[Node]:
        return []

    def applications(self) -> list[Report]:
        """The reports of all users' jobs, if the runtime knows of other users."""
        return []

    def checks(self, queue: str | None) -> dict[str, Callable[[], str]]:
        """The checks of `submarine check`, by name. Each returns what it found, or raises."""
        return {}

    def why_waiting(self, queue: str | None, roles: Sequence[RoleRecord]) -> str:
        """Which limit keeps these tasks, each given by its role, from their containers, if that can be told."""
        return ""

    def idle_gpus(self, report: Report) -> IdleGpus | None:
        """What another user's running job says of its idle GPUs."""
        return None

    def system_files(self, job: Job, role: Role) -> list[str]:
        """Which of /etc/passwd and /etc/hosts a container needs from us, to know its user and host name."""
        return []

    def agent_facts(self, job: Job) -> Json:
        """The plan's fields about the cluster."""
        return {}

    def login_lifetime(self) -> float | None:
        """For how many seconds an application can use the store, where its login expires."""
        return None


@dataclass(frozen=True)
class LogFile:
    size: int
    read: Callable[[int], Iterator[bytes]]
    """Reads from an offset to the end, which may by then lie past `size`."""


class LogFiles(ABC):
    master_files: tuple[str, ...]
    job_is_live = False
    """Whoever follows a job sets this, so that its files are sought only where a live job has them."""

    @abstractmethod
    def find(self, task: str, known: TaskState | None, name: str) -> LogFile | None:
        """Return a task's log file, if it exists yet. `known` is what the coordinator knew of the task."""

    @abstractmethod
    def find_failure_cause(self, record: Record, report: Report) -> Fault | None:
        """What the report and the logs say of a failure that no agent could see."""

    def tasks(self) -> list[str]:
        """The names of the tasks, for an application that has no record."""
        return []

    def may_still_come(self) -> bool:
        """Whether files of an ended run may be on their way from one place to another."""
        return False

    def why_missing(self) -> str:
        return ""


@dataclass(frozen=True)
class Launch:
    job: Job
    run_id: str
    run_folder: str
    files: Mapping[str, Sequence[StoredFile]]
    """The files to localize, by role."""
    outputs: StorePath | None
    application_id: str | None = None
    """The id from `reserve`. With it, `start` may be repeated, also by several processes at once."""
    is_scheduled: bool = False
    data: Sequence[StorePath] = ()
    fixed_folder: str | None = None
    """Where Docker should mount each task's own folder."""


@dataclass(frozen=True)
class Request:
    """What a runtime starts a run from. It is plain data with no tokens, so it can be stored and sent later."""

    route: str | None
    """`services`, `direct` or `local`. None if the cluster could not be asked."""
    body: Json
    """The runtime's own request. On YARN it is the Services spec, which the direct route uses only for a dry run."""
    yarn: YarnPlan | None = None
    """What our master asks of YARN, on the direct route. It goes into the run's plan."""


class StartUncertain(ClusterUnavailable):
    """The request to start may have arrived, so the run's record must stay."""

    def __init__(self, fault: object, name: str) -> None:
        super().__init__(f"{fault} The job may have started all the same: see `submarine get {name}`.")


class SchedulerHost(Enum):
    APPLICATION = auto()
    PROCESS = auto()


class Runtime(ABC):
    name: ClassVar[str]
    shares_this_machine: ClassVar[bool] = False
    """Whether tasks see this client's disk and inherit its variables."""
    ends_promptly: ClassVar[bool] = True
    """Whether a run is over as soon as its coordinator is. Hadoop's service master takes some 6 s more."""
    requests_are_service_specs: ClassVar[bool] = False
    scheduler_host: ClassVar[SchedulerHost | None] = None

    store: Store
    user: str
    location: str
    """Where jobs run, to follow "Submitted to"."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.locations = Locations(settings, self.shares_this_machine)

    @property
    def cluster(self) -> Cluster:
        return Cluster()

    def with_settings(self, overrides: Mapping[str, str]) -> Self:
        """Return a copy that shares the connections, for a job that has settings of its own."""
        other = copy.copy(self)
        other.settings = self.settings.overridden(overrides)
        return other

    @abstractmethod
    def check(self, job: Job) -> None:
        """Refuse a job that can never run here. Changes nothing."""

    @abstractmethod
    def reserve(self, job: Job, run_id: str, is_scheduled: bool, progress: Progress | None) -> str | None:
        """Get ready for the start, and return the application's id if it is known. A scheduled run must get one."""

    @abstractmethod
    def request(self, launch: Launch, is_offline: bool = False) -> Request:
        """Build the request for `start`, and change nothing. Offline, it assumes an ordinary cluster."""

    @abstractmethod
    def start(self, launch: Launch, request: Request) -> str:
        """Start the run and return its application's id. After any error but `StartUncertain`, none runs."""

    @abstractmethod
    def report(self, record: Record) -> Report | None:
        """Return the run's report, or None if it never started or is forgotten. The record may lack the id."""

    @abstractmethod
    def kill(self, record: Record, diagnostics: str) -> None:
        """Kill the run, so that its report carries `diagnostics`. This is safe to repeat."""

    @abstractmethod
    def log_files(self, record: Record) -> LogFiles: ...

    @abstractmethod
    def release_name(self, name: str) -> None:
        """Remove what a finished run left that would block the name. Raises `NameInUse` if it is live, or not ours."""
