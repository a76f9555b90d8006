"""The scheduler as a detached process of this machine."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

from ..runtimes.local import run_folder
from .generations import Generation
from .host import Host, Life

_DETACH_SECONDS = 60
# Finds this package even where only the caller's sys.path has it.
_BOOTSTRAP = (
    "import os, sys; os.fork() and os._exit(0); sys.path.append(sys.argv[1]); "
    f"from {__package__}.hosted import main; main('local', int(sys.argv[2]))"
)


class LocalHost(Host):
    def obstacle(self) -> str | None:
        return None

    def start(self, generation: Generation) -> None:
        folder, settings = self._folder(generation), self.runtime.settings
        folder.mkdir(0o700, exist_ok=True)
        env = os.environ | {"SUBMARINE_HOME": str(settings.home)}
        if settings.hadoop_folder:
            env["HADOOP_CONF_DIR"] = str(settings.hadoop_folder.absolute())
        with open(folder / "unheld", "wb") as lock, open(self._log, "wb") as log:
            # Held before it has its name, since a free lock means a scheduler that has ended.
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.rename(lock.name, folder / run_folder.LOCK)
            subprocess.run(
                [sys.executable, "-P", "-c", _BOOTSTRAP, Path(__file__).parents[2], str(generation.number)],
                cwd="/",
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                timeout=_DETACH_SECONDS,
            )

    def life(self, generation: Generation) -> Life:
        if not (self._folder(generation) / run_folder.LOCK).exists():
            return Life.UNSEEN
        return Life.LIVE if run_folder.is_live(self._folder(generation)) else Life.ENDED

    def where_to_look(self, generation: Generation) -> str:
        return f"Its log is {self._log}."

    @property
    def _log(self) -> Path:
        return Path(self.runtime.store.cron, "scheduler.log")

    def _folder(self, generation: Generation) -> Path:
        return Path(self.generations.folder_of(generation.number))
