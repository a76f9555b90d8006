"""What each framework needs to find its peers: one function from the cluster map to variables."""

import json
from typing import Callable, Dict, List, Tuple

from ..protocol.formats import Plan
from ..system import network
from . import mpi

# Each role's `ip:port` addresses, by task index. Sidecars are not in it.
ClusterMap = Dict[str, List[str]]


def tensorflow(plan: Plan, cluster: ClusterMap, role: str, index: int) -> Dict[str, str]:
    if sum(len(addresses) for addresses in cluster.values()) == 1:
        return {}

    def task_type(name: str) -> str:
        return plan.tf_chief_name if name in ("master", "chief") else name

    # A parameter-server chief waits for every task that is listed, and an evaluator runs no server.
    listed = {task_type(name): hosts for name, hosts in cluster.items() if name != "evaluator" or name == role}
    config = {"cluster": listed, "task": {"type": task_type(role), "index": index}, "environment": "cloud"}
    return {"TF_CONFIG": json.dumps(config)}


def pytorch(plan: Plan, cluster: ClusterMap, role: str, index: int) -> Dict[str, str]:
    addresses, rank = _ranked(plan, cluster, role, index)
    ip, _, port = addresses[0].rpartition(":")
    # torchrun reads the PET_ variables, and overwrites the others for its children. Without them, each
    # container would train alone and report success.
    return {
        "MASTER_ADDR": ip,
        "MASTER_PORT": port,
        "RANK": str(rank),
        "WORLD_SIZE": str(len(addresses)),
        "LOCAL_RANK": "0",
        "PET_MASTER_ADDR": ip,
        "PET_MASTER_PORT": port,
        "PET_NODE_RANK": str(rank),
        "PET_NNODES": str(len(addresses)),
        "PET_NPROC_PER_NODE": plan.role(role).slots,
        # Gloo would go by the host name, which may not resolve, or resolve to loopback.
        "GLOO_SOCKET_IFNAME": network.interface_of(addresses[rank].rpartition(":")[0]),
    }


def _ranked(plan: Plan, cluster: ClusterMap, role: str, index: int) -> Tuple[List[str], int]:
    """Every address, the chief's first, and this task's place among them."""
    addresses = [address for each in plan.roles for address in cluster.get(each.name, [])]
    return addresses, addresses.index(cluster[role][index])


def jax(plan: Plan, cluster: ClusterMap, role: str, index: int) -> Dict[str, str]:
    addresses, rank = _ranked(plan, cluster, role, index)
    return {
        "JAX_COORDINATOR_ADDRESS": addresses[0],
        # JAX does not read these two. They are for scripts that pass them to initialize().
        "JAX_NUM_PROCESSES": str(len(addresses)),
        "JAX_PROCESS_ID": str(rank),
        # A bare initialize() knows only a few launchers, so we look like Open MPI.
        "OMPI_MCA_orte_hnp_uri": f"0.0;tcp://{addresses[0]}",
        "OMPI_COMM_WORLD_SIZE": str(len(addresses)),
        "OMPI_COMM_WORLD_RANK": str(rank),
        "OMPI_COMM_WORLD_LOCAL_RANK": "0",
        # Under Open MPI it would take only one GPU.
        "JAX_LOCAL_DEVICE_IDS": ",".join(map(str, range(plan.role(role).gpus))),
    }


def any_mpi(plan: Plan, cluster: ClusterMap, role: str, index: int) -> Dict[str, str]:
    return mpi.variables(plan, plan.role(role), network.interface_of(cluster[role][index].rpartition(":")[0]))


FRAMEWORKS: Dict[str, Callable[[Plan, ClusterMap, str, int], Dict[str, str]]] = {
    "tensorflow": tensorflow,
    "pytorch": pytorch,
    "jax": jax,
    "mpi": any_mpi,
}
"""A variable whose value is empty is left unset."""
