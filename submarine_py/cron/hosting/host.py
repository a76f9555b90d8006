"""The interface of a host, which keeps a scheduler's process running, and the host for this machine."""

import os
from abc import ABC, abstractmethod
from enum import Enum, auto
from pathlib import Path

from ...common.protocol import OutputMode, run_folder
from ...job import Job, Resources, Role
from ...runtimes import Runtime
from ...runtimes.local.detaching import detach
from ..stored import Generation, Generations

_BOOTSTRAP = (
    f"import os; os.fork() and os._exit(0); from {__package__}.process import main; main('local', int(sys.argv[2]))"
)
# Like a job that only shows events, it has no outputs to save.
_ROLE = Role(name="scheduler", command="tick", resources=Resources(memory_mb=512), outputs=OutputMode.EVENTS)
SCHEDULER_JOB = Job(name="submarine-scheduler", roles=[_ROLE])


class HostState(Enum):
    UNSEEN = auto()
    """It has not started yet, or was forgotten long ago."""
    LIVE = auto()
    ENDED = auto()


class Host(ABC):
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.generations = Generations(runtime.store)

    def why_cannot_start(self) -> str | None:
        """Returns why this client cannot start a scheduler, or None if it can."""
        return None

    @abstractmethod
    def start(self, generation: Generation) -> None: ...

    @abstractmethod
    def state(self, generation: Generation) -> HostState: ...

    @abstractmethod
    def where_to_look(self, generation: Generation) -> str:
        """Returns a sentence on how to read its log."""

    def stderr_tail(self, generation: Generation) -> str:
        return ""

    def clear(self, generation: Generation) -> None:
        """Removes the files that the scheduler needed to start."""
        self.runtime.store.files.delete(self.generations.folder_of(generation.number))


class LocalHost(Host):
    def start(self, generation: Generation) -> None:
        folder, settings = self._folder(generation), self.runtime.settings
        folder.mkdir(0o700, exist_ok=True)
        env = os.environ | {"SUBMARINE_HOME": str(settings.home)}
        if settings.hadoop_folder:
            env["HADOOP_CONF_DIR"] = str(settings.hadoop_folder.absolute())
        with run_folder.held_lock(folder) as lock:
            detach(_BOOTSTRAP, [str(generation.number)], lock, self._log, cwd="/", env=env)

    def state(self, generation: Generation) -> HostState:
        if not (self._folder(generation) / run_folder.LOCK).exists():
            return HostState.UNSEEN
        return HostState.LIVE if run_folder.is_live(self._folder(generation)) else HostState.ENDED

    def where_to_look(self, generation: Generation) -> str:
        return f"Its log is {self._log}."

    @property
    def _log(self) -> Path:
        return Path(self.runtime.store.cron, "scheduler.log")

    def _folder(self, generation: Generation) -> Path:
        return Path(self.generations.folder_of(generation.number))
