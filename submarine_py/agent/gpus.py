"""Gives a task only as many GPUs as it asked for. YARN hides the others only with its GPU plugin and cgroups."""

import contextlib
import os
import socket
from typing import Dict, List

from ..common.protocol import Plan, RolePlan
from ..common.system.processes import Processes
from .frameworks.base import is_set_for_nccl

_NVIDIA_SMI_SECONDS = 60
_VISIBLE = "CUDA_VISIBLE_DEVICES"
# Each of these sockets keeps other agents on this node off one GPU, for as long as this agent lives.
_claims: List[socket.socket] = []


async def claim(plan: Plan, role: RolePlan, processes: Processes) -> Dict[str, str]:
    """Returns the variables that confine the task. Raises `OSError` if the node has too few free GPUs."""
    if not plan.schedules_gpus or _VISIBLE in role.env or _VISIBLE in os.environ:
        return {}
    if not role.gpus:
        return {_VISIBLE: ""}

    async def ask(query: str) -> List[str]:
        with contextlib.suppress(OSError):
            words = ["nvidia-smi", query, "--format=csv,noheader"]
            return (await processes.capture(words, dict(os.environ), _NVIDIA_SMI_SECONDS)).split()
        return []

    seen = await ask("--query-gpu=uuid")
    if len(seen) <= role.gpus:
        # NCCL takes the tasks on a node for one machine, and then fails at each GPU that is hidden from it. Under
        # different host ids, it connects them through the network instead.
        return {} if is_set_for_nccl("NCCL_HOSTID", role) else {"NCCL_HOSTID": os.environ.get("CONTAINER_ID", "")}
    busy = await ask("--query-compute-apps=gpu_uuid")
    own: List[str] = []
    for uuid in seen:
        if len(own) < role.gpus and uuid not in busy and _try_to_claim(uuid):
            own.append(uuid)
    if len(own) < role.gpus:
        while _claims:
            _claims.pop().close()
        raise OSError(
            f"it sees all {len(seen)} GPUs of its node, and only {len(own)} of them are free. Ask the admin to isolate "
            "GPUs, with yarn.nodemanager.resource-plugins and LinuxContainerExecutor"
        )
    return {_VISIBLE: ",".join(own), "SUBMARINE_GPUS_ON_NODE": str(len(seen))}


def _try_to_claim(uuid: str) -> bool:
    holder = socket.socket(socket.AF_UNIX)
    try:
        holder.bind(f"\0submarine-gpu-{uuid}")
    except OSError:
        holder.close()
        return False
    _claims.append(holder)
    return True
