"""This machine as a cluster of one node. What is allocated is what the user's live jobs asked for."""

import os
import socket
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from ...errors import SubmarineError
from ...job import GPU, Job, JobStatus, Node, NodeJob, Role
from ...settings import PROVIDED_FILES, Settings
from ..cluster import Caveat, Cluster
from . import gpus


class Machine(Cluster):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def nodes(self, with_jobs: bool, own_jobs: Callable[[], list[JobStatus]]) -> list[Node]:
        shares = [_share(job) for job in own_jobs() if not job.state.ended]
        used = _sum(share.used for share in shares)
        memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
        total = {"memory-mb": memory_mb, "vcores": os.cpu_count() or 1, GPU: len(gpus.devices())}
        jobs = tuple(shares) if with_jobs else ()
        return [Node(name=socket.gethostname(), ip="127.0.0.1", state="RUNNING", used=used, total=total, jobs=jobs)]

    def checks(self, queue: str | None) -> dict[str, Callable[[], str]]:
        return {"resource types": lambda: f"{os.cpu_count()} cores, {len(gpus.devices())} GPUs", "Docker": _docker}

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
