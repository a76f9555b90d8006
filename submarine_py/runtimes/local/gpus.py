"""This machine's GPUs. Each task of a job gets its own; separate jobs are not kept apart."""

import os
import subprocess

from ...errors import InvalidInput
from ...job import GPU, Job


def assign(job: Job) -> dict[str, list[list[str]]]:
    """Each role's devices, by task."""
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
