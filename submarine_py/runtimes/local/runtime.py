"""Starts a detached master for each run."""

import contextlib
import fcntl
import getpass
import os
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

from ...common.files import FormatError, Json, content_of
from ...common.protocol import EndRule, formats, run_folder
from ...common.protocol.run_folder import KillRequest, MasterIdentity, Result
from ...common.system import process_tree
from ...errors import InvalidInput, NameInUse, SubmarineError
from ...job import Job, Role
from ...settings import RUNTIME, Settings
from ...staging.cache import Progress
from ...store import Record, Store
from ...store.locations import on_local_disk
from .. import docker_login
from ..base import Launch, Phase, Report, Request, Runtime, SchedulerHost
from . import machine
from .detaching import detach
from .machine import LocalLogFiles, Machine

# Locked by whoever is starting the run.
_STARTING = "starting"
_BOOTSTRAP = "from submarine_py.master.local_main import main; main(sys.argv[2], int(sys.argv[3]))"


class LocalRuntime(Runtime):
    name = "local"
    shares_this_machine = True
    scheduler_host = SchedulerHost.PROCESS

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.user = getpass.getuser()
        self.location = "this machine (the local runtime)"
        self.store = Store(on_local_disk(str(settings.home)))

    @property
    def cluster(self) -> Machine:
        return Machine(self.settings)

    def check(self, job: Job) -> None:
        if sys.platform != "linux":
            raise InvalidInput("The local runtime needs Linux. Set HADOOP_CONF_DIR to submit to a cluster.")
        if (job.queue or job.node_label) and not self.settings.get(RUNTIME):
            raise InvalidInput(
                "The job names a YARN queue or node label, but no Hadoop configuration was found. Set HADOOP_CONF_DIR, "
                "or add --runtime local to run it on this machine."
            )
        if job.priority is not None or job.node_label:
            raise InvalidInput("The local runtime has no queue and one node, so it takes no priority or selector.")
        machine.assign_gpus(job)
        docker_login.read(self.locations, job)
        for role in job.roles:
            if job.network_of(role) not in (None, "host"):
                raise InvalidInput("The local runtime's containers use the host network. Leave the network out.")
            for mount in job.mounts_of(role):
                if not os.path.exists(mount.source):
                    raise InvalidInput(f"Cannot mount {mount.source}: it does not exist on this machine.")

    def reserve(self, job: Job, run_id: str, is_scheduled: bool, progress: Progress | None) -> str:
        for image in filter(None, dict.fromkeys(map(job.image_of, job.roles))):
            from .engine import pull_if_missing

            self.store.files.make_folder(self.store.manifests)  # Docker mounts it.
            pull_if_missing(image, docker_login.read(self.locations, job), progress)
        return _application_id(run_id)

    def request(self, launch: Launch, is_offline: bool = False) -> Request:
        devices = machine.assign_gpus(launch.job)
        roles = [self._role_request(launch, role, devices[role.name]) for role in launch.job.roles]
        return Request("local", {"roles": roles})

    def _role_request(self, launch: Launch, role: Role, devices: list[list[str]]) -> Json:
        job = launch.job
        return {
            "name": role.name,
            "replicas": role.replicas,
            "is_sidecar": role.end_rule == EndRule.SIDECAR and role is not job.roles[0],
            "files": [stored._asdict() for stored in launch.files[role.name]],
            "gpus": devices,
            "image": job.image_of(role),
            "fixed_folder": launch.fixed_folder,
            "scratch": job.scratch_of(role),
            "memory_folders": job.memory_folders_of(role),
            "memory_mb": role.resources.memory_mb,
            "vcores": role.resources.vcores,
            "mounts": self._mounts(launch, role) if job.image_of(role) else [],
        }

    def _mounts(self, launch: Launch, role: Role) -> list[tuple[str, str, bool]]:
        """The user's mounts, and the job's own paths where they are on this machine."""
        job = launch.job
        own = {launch.run_folder: True, self.store.manifests: True}
        if not job.saves_outputs and not job.checkpoint_path:
            own[self.store.jobs] = False
        if job.input_path and os.path.exists(input_path := self.locations.path_for_tasks(job.input_path)):
            own[input_path.rstrip("/")] = False
        own |= {place.path: False for place in launch.data if not place.store and role.end_rule != EndRule.SIDECAR}
        if launch.outputs and not launch.outputs.store:
            own[launch.outputs.path] = True
        mounts = {path: (path, path, writable) for path, writable in own.items() if path}
        mounts |= {mount.target: (mount.source, mount.target, mount.writable) for mount in job.mounts_of(role)}
        return list(mounts.values())

    def start(self, launch: Launch, request: Request) -> str:
        run = Path(self.store.run_folder(launch.job.name, launch.run_id))
        with open(run / _STARTING, "wb") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if not _was_started(run):
                self._detach_master(run, request.body)
        return _application_id(launch.run_id)

    def _detach_master(self, run: Path, request: Json) -> None:
        self.store.files.save(str(run / run_folder.REQUEST), request, replace=True)
        tasks = sum(role["replicas"] for role in request["roles"])
        # Random, so that a file system which compresses keeps the room too.
        self.store.files.write(str(run / formats.RESERVE_FILE), content_of(os.urandom(64 * 1024 + 1024 * tasks)))
        with run_folder.held_lock(run) as lock:
            exit_code = detach(_BOOTSTRAP, [str(run), str(lock)], lock, run / run_folder.MASTER_LOG)
        if exit_code:
            last_line = (run / run_folder.MASTER_LOG).read_text(errors="replace").strip().rpartition("\n")[2]
            raise SubmarineError(f"The local runtime could not start its master: {last_line}")

    def report(self, record: Record) -> Report | None:
        run, report = self._run(record), partial(Report, application_id=_application_id(record.run_id))
        if record.is_foreign or not (record.application_id or _was_started(run)):
            return None
        if run_folder.is_live(run):
            return report(phase=Phase.RUNNING)
        try:
            result = self.store.files.load(str(run / run_folder.RESULT), Result)
        except FormatError as error:  # The run is over all the same.
            return report(phase=Phase.FAILED, diagnostics=str(error))
        if not result:
            return report(phase=Phase.FAILED, diagnostics=self._why_no_result())
        phase = Phase.__members__.get(result.phase, Phase.FAILED)
        return report(phase=phase, diagnostics=result.diagnostics, ended=result.ended)

    def _why_no_result(self) -> str:
        if not shutil.disk_usage(self.store.root).free:
            return f"Its master stored no result, and the disk that holds {self.store.root} is full."
        return "Its master stored no result: it may have been killed, or the machine restarted."

    def kill(self, record: Record, diagnostics: str) -> None:
        run = self._run(record)
        identity = self.store.files.load(str(run / run_folder.MASTER), MasterIdentity)
        process = process_tree.look_up(identity.pid) if identity else None
        if identity and process and process.start_ticks == identity.start_ticks and run_folder.is_live(run):
            with contextlib.suppress(OSError):  # The disk may be full.
                self.store.files.save(str(run / run_folder.KILL_REQUEST), KillRequest(diagnostics), replace=True)
            with contextlib.suppress(ProcessLookupError):
                os.kill(identity.pid, signal.SIGTERM)

    def log_files(self, record: Record) -> LocalLogFiles:
        return LocalLogFiles(self._run(record))

    def release_name(self, name: str) -> None:
        if any(map(run_folder.is_live, Path(self.store.job_folder(name), "runs").glob("*"))):
            raise NameInUse(f"A run of {name} still has processes on this machine. Try again when it has ended.")

    def _run(self, record: Record) -> Path:
        return Path(self.store.run_folder(record.name, record.run_id))


def _was_started(run: Path) -> bool:
    # In this order, since the master is named before its lock is let go.
    return run_folder.is_live(run) or (run / run_folder.MASTER).exists()


def _application_id(run_id: str) -> str:
    return f"local_{run_id}"
