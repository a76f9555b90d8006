"""What a runtime does: start an agent for each task, report on them as a whole, and kill them."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Self

from ..common.files import Json
from ..common.protocol import StorePath
from ..common.protocol.formats import StoredFile, YarnPlan
from ..errors import ClusterUnavailable
from ..job import Job
from ..settings import Settings
from ..staging.cache import Progress
from ..store import Locations, Record, Store
from .cluster import Cluster
from .log_files import LogFiles
from .report import Report

START_TRIES = 3


@dataclass(frozen=True)
class Launch:
    job: Job
    run_id: str
    run_folder: str
    files: Mapping[str, Sequence[StoredFile]]
    """By role."""
    outputs: StorePath | None
    application_id: str | None = None
    """From `reserve`. With it, `start` may be repeated, also by several processes at once."""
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
    """On YARN, the Services spec. On the direct route, only a dry run shows it."""
    yarn: YarnPlan | None = None
    """For the run's plan, where our own master is to run on YARN."""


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
        """The same connections, for a job that has settings of its own."""
        other = copy.copy(self)
        other.settings = self.settings.overridden(overrides)
        return other

    @abstractmethod
    def check(self, job: Job) -> None:
        """Refuse a job that can never run here. Changes nothing."""

    @abstractmethod
    def reserve(self, job: Job, run_id: str, is_scheduled: bool, progress: Progress | None) -> str | None:
        """Get ready for the start, and take the application's id. Only a run that is not scheduled may get none."""

    @abstractmethod
    def request(self, launch: Launch, is_offline: bool = False) -> Request:
        """Exactly what `start` is given. Changes nothing. Offline, it assumes the usual of the cluster."""

    @abstractmethod
    def start(self, launch: Launch, request: Request) -> str:
        """Returns the application's id. Any error but `StartUncertain` means that nothing was started."""

    @abstractmethod
    def report(self, record: Record) -> Report | None:
        """None if the run was never started, or is forgotten. The record need not have the application's id."""

    @abstractmethod
    def kill(self, record: Record, diagnostics: str) -> None:
        """Safe to repeat. The run's report must then carry `diagnostics`."""

    @abstractmethod
    def log_files(self, record: Record) -> LogFiles: ...

    @abstractmethod
    def release_name(self, name: str) -> None:
        """Remove what a finished run left that would block the name. Raises `NameInUse` if it is live, or not ours."""
