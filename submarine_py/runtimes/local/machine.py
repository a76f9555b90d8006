"""This machine as a cluster of one node. What is allocated is what the user's live jobs asked for."""

import os
import socket
from collections import Counter
from collections.abc import Iterable, Mapping

from ...job.resources import GPU
from ...job.status import JobStatus
from ...job.usage import Node, NodeJob
from . import gpus


def as_node(jobs: list[JobStatus], with_jobs: bool) -> Node:
    shares = [
        NodeJob(
            name=job.name,
            user=job.user,
            queue=job.queue,
            application_id=job.application_id or "",
            used=_sum(task.resources.amounts for task in job.tasks if not task.ended),
        )
        for job in jobs
        if not job.state.ended
    ]
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    return Node(
        name=socket.gethostname(),
        ip="127.0.0.1",
        state="RUNNING",
        used=_sum(share.used for share in shares),
        total={"memory-mb": memory_mb, "vcores": os.cpu_count() or 1, GPU: len(gpus.devices())},
        jobs=tuple(shares) if with_jobs else (),
    )


def _sum(amounts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return {"memory-mb": 0, "vcores": 0, **sum(map(Counter, amounts), Counter[str]())}
