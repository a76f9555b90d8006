"""Starts a detached supervisor for each run, which plays the part of YARN."""

import contextlib
import dataclasses
import fcntl
import getpass
import os
import signal
import subprocess
import sys
from pathlib import Path

from ...agent import process_tree
from ...agent.filesystem import LocalFileSystem
from ...agent.formats import Json
from ...errors import InvalidInput, SubmarineError
from ...job.model import Job
from ...settings import Settings
from ...staging.records import Record
from ...staging.store import Store
from ..base import Launch, Phase, Report, Runtime
from . import run_folder
from .run_folder import KillRequest, Result, SupervisorIdentity

_DETACH_SECONDS = 60
# Finds this package even where only the caller's sys.path has it.
_BOOTSTRAP = (
    "import sys; sys.path.append(sys.argv[1]); "
    f"from {__package__}.supervisor import main; main(sys.argv[2], int(sys.argv[3]))"
)


class LocalRuntime(Runtime):
    name = "local"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.user = getpass.getuser()
        self.location = "this machine (the local runtime)"
        self.store = Store(files=LocalFileSystem(), root=str(settings.home), uri_prefix="", description={})

    def check(self, job: Job) -> None:
        if sys.platform != "linux":
            raise InvalidInput("The local runtime needs Linux. Set HADOOP_CONF_DIR to submit to a cluster.")

    def request(self, launch: Launch) -> Json:
        roles = [
            {
                "name": role.name,
                "replicas": role.replicas,
                "files": [dataclasses.asdict(stored) for stored in launch.files[role.name]],
            }
            for role in launch.job.roles
        ]
        return {"roles": roles}

    def start(self, launch: Launch, request: Json) -> str:
        run = Path(self.store.run_folder(launch.job.name, launch.run_id))
        self.store.files.save(str(run / run_folder.REQUEST), request, replace=True)
        with open(run / run_folder.LOCK, "wb") as lock, open(run / run_folder.SUPERVISOR_LOG, "wb") as log:
            fcntl.flock(lock, fcntl.LOCK_EX)
            detaching = subprocess.run(
                [sys.executable, "-P", "-c", _BOOTSTRAP, Path(__file__).parents[3], run, str(lock.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                timeout=_DETACH_SECONDS,
            )
        if detaching.returncode:
            last_line = (run / run_folder.SUPERVISOR_LOG).read_text(errors="replace").strip().rpartition("\n")[2]
            raise SubmarineError(f"The local runtime could not start its supervisor: {last_line}")
        return _application_id(launch.run_id)

    def find_application(self, record: Record) -> str | None:
        return _application_id(record.run_id) if (self._run(record) / run_folder.LOCK).exists() else None

    def report(self, record: Record) -> Report | None:
        run = self._run(record)
        if run_folder.is_live(run):
            return Report(phase=Phase.RUNNING)
        result = self.store.files.load(str(run / run_folder.RESULT), Result)
        if not result:
            return Report(phase=Phase.FAILED, diagnostics="Its supervisor was killed, or the machine restarted.")
        return Report(phase=Phase[result.phase], diagnostics=result.diagnostics, ended=result.ended)

    def kill(self, record: Record, diagnostics: str) -> None:
        run = self._run(record)
        identity = self.store.files.load(str(run / run_folder.SUPERVISOR), SupervisorIdentity)
        process = process_tree.look_up(identity.pid) if identity else None
        if identity and process and process.start_ticks == identity.start_ticks and run_folder.is_live(run):
            self.store.files.save(str(run / run_folder.KILL_REQUEST), KillRequest(diagnostics), replace=True)
            with contextlib.suppress(ProcessLookupError):
                os.kill(identity.pid, signal.SIGTERM)

    def _run(self, record: Record) -> Path:
        return Path(self.store.run_folder(record.name, record.run_id))


def _application_id(run_id: str) -> str:
    return f"local_{run_id}"
