from typing import Dict

from .base import Framework, Peers, nccl_interface


def variables(peers: Peers) -> Dict[str, str]:
    chief, rank, size = peers.addresses[0], str(peers.rank), str(len(peers.addresses))
    return {
        "JAX_COORDINATOR_ADDRESS": chief,
        # JAX does not read these two. They are for scripts that pass them to initialize().
        "JAX_NUM_PROCESSES": size,
        "JAX_PROCESS_ID": rank,
        # A bare initialize() knows only a few launchers, so we look like Open MPI.
        "OMPI_MCA_orte_hnp_uri": f"0.0;tcp://{chief}",
        "OMPI_COMM_WORLD_SIZE": size,
        "OMPI_COMM_WORLD_RANK": rank,
        "OMPI_COMM_WORLD_LOCAL_RANK": "0",
        # Under Open MPI, JAX would use only one GPU.
        "JAX_LOCAL_DEVICE_IDS": ",".join(map(str, range(peers.role.gpus))),
        **nccl_interface(peers),
    }


FRAMEWORK = Framework(variables, chiefs_ports=("coordinator",))
