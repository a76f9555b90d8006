"""The scheduler as a detached process of this machine."""

import os
from pathlib import Path

from ...runtimes.local import run_folder
from ...runtimes.local.detaching import detach
from ..stored import Generation
from .host import Host, HostState

_BOOTSTRAP = (
    f"import os; os.fork() and os._exit(0); from {__package__}.process import main; main('local', int(sys.argv[2]))"
)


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
