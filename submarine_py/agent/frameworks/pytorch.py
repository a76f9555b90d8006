from typing import Dict

from ..system import network
from .base import Framework, Peers

_SET_BY_TORCHRUN = (
    r"(((LOCAL|GROUP|ROLE)_)?(RANK|WORLD_SIZE)|ROLE_NAME|MASTER_(ADDR|PORT)|TORCHELASTIC_\w*)=.*"
    r"|(OMP_NUM_THREADS|(TORCH_)?NCCL_ASYNC_ERROR_HANDLING)=1"
)


def variables(peers: Peers) -> Dict[str, str]:
    ip, _, port = peers.addresses[0].rpartition(":")
    rank, size = str(peers.rank), str(len(peers.addresses))
    # torchrun reads the PET_ variables, and overwrites the others for its children. Without them, each
    # container would train alone and report success.
    return {
        "MASTER_ADDR": ip,
        "MASTER_PORT": port,
        "RANK": rank,
        "WORLD_SIZE": size,
        "LOCAL_RANK": "0",
        "PET_MASTER_ADDR": ip,
        "PET_MASTER_PORT": port,
        "PET_NODE_RANK": rank,
        "PET_NNODES": size,
        "PET_NPROC_PER_NODE": peers.role.slots,
        # Gloo would go by the host name, which may not resolve, or resolve to loopback.
        "GLOO_SOCKET_IFNAME": network.interface_of(peers.address),
    }


FRAMEWORK = Framework(variables, set_by_launcher=_SET_BY_TORCHRUN)
