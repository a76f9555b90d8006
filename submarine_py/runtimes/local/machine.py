"""This machine as a cluster of one node: its cores, its GPUs and its runs' log files."""

import os
import socket
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

from ...common.files import LocalFileSystem
from ...common.protocol import TaskState, launch_faults, run_folder
from ...errors import InvalidInput, SubmarineError
from ...job import GPU, Job, JobStatus, Node, NodeJob, Role
from ...settings import PROVIDED_FILES, Settings
from ...store import Record
from ..base import APPLICATION_MASTER, Caveat, Cluster, LogFile, LogFiles, Report


def assign_gpus(job: Job) -> dict[str, list[list[str]]]:
    """Give each task its GPUs. Returns them by role, and then by task."""
    for role in job.roles:
        if unknown := set(role.resources.other) - {GPU}:
            raise InvalidInput(f"The local runtime has no resource type {min(unknown)}, which {role.name} asks for.")
    wanted = sum(role.replicas * role.resources.gpus for role in job.roles)
    free = devices() if wanted else []
    if wanted > len(free):
        raise InvalidInput(
            f"The job asks for {wanted} GPU(s), but nvidia-smi finds {len(free)} on this machine. "
            "Ask for fewer, or set HADOOP_CONF_DIR to run it on a cluster."
        )
    return {r.name: [[free.pop(0) for _ in range(r.resources.gpus)] for _ in range(r.replicas)] for r in job.roles}


def devices() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [device.strip() for device in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if device.strip()]
    try:
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True, timeout=60, check=True).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []


class LocalLogFiles(LogFiles):
    master_files = (run_folder.MASTER_LOG,)

    def __init__(self, run: Path) -> None:
        self._run = run

    def find(self, task: str, known: TaskState | None, name: str) -> LogFile | None:
        container = len(known.containers) if known else 1
        folder = self._run if task == APPLICATION_MASTER else run_folder.task_folder(self._run, task, container)
        files, path = LocalFileSystem(), str(folder / name)
        entry = files.stat(path)
        return LogFile(entry.size, partial(files.read, path)) if entry else None

    def find_failure_cause(self, record: Record, report: Report) -> launch_faults.Fault | None:
        return launch_faults.outcome_in_diagnostics(report.diagnostics)


class Machine(Cluster):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def nodes(self, with_jobs: bool, own_jobs: Callable[[], list[JobStatus]]) -> list[Node]:
        shares = [_share(job) for job in own_jobs() if not job.state.ended]
        used = _sum(share.used for share in shares)
        memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
        total = {"memory-mb": memory_mb, "vcores": os.cpu_count() or 1, GPU: len(devices())}
        jobs = tuple(shares) if with_jobs else ()
        return [Node(name=socket.gethostname(), ip="127.0.0.1", state="RUNNING", used=used, total=total, jobs=jobs)]

    def checks(self, queue: str | None) -> dict[str, Callable[[], str]]:
        return {"resource types": lambda: f"{os.cpu_count()} cores, {len(devices())} GPUs", "Docker": _docker}

    def system_files(self, job: Job, role: Role) -> list[str]:
        return [path for path in self._settings.get(PROVIDED_FILES) if path == "/etc/passwd"]


def _docker() -> str:
    from .engine import connected

    try:
        with connected() as engine:
            return f"version {engine.version()['Version']}"
    except SubmarineError as fault:
        raise Caveat(str(fault)) from None


def _share(job: JobStatus) -> NodeJob:
    used = _sum(task.resources.amounts for task in job.tasks if not task.ended)
    return NodeJob(name=job.name, user=job.user, queue=job.queue, application_id=job.application_id or "", used=used)


def _sum(amounts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return {"memory-mb": 0, "vcores": 0, **sum(map(Counter, amounts), Counter[str]())}
