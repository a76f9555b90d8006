import os
import re
import shlex
import sys
from typing import Dict

from ...common.protocol import formats
from ...common.system import network
from . import launchers
from .base import Framework, Peers, nccl_interface

_FOLDER = "__submarine_launchers"
_LAUNCHER = r"torchrun|torch\.distributed\.|accelerate|deepspeed"
_WRAPPED = ("torchrun", "accelerate", "deepspeed")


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
        "NODE_RANK": rank,
        # If LOCAL_RANK is set, Lightning and Trainer assume that a launcher has started a process for each GPU.
        "LOCAL_RANK": "" if size == "1" and peers.role.gpus > 1 else "0",
        "PET_MASTER_ADDR": ip,
        "PET_MASTER_PORT": port,
        "PET_NODE_RANK": rank,
        "PET_NNODES": size,
        "PET_NPROC_PER_NODE": peers.role.slots,
        # Gloo would go by the host name, which may not resolve, or resolve to loopback.
        "GLOO_SOCKET_IFNAME": network.interface_of(peers.address),
        **nccl_interface(peers),
        **_library_defaults(peers),
    }


def _library_defaults(peers: Peers) -> Dict[str, str]:
    """The variables without which Lightning and Accelerate would train alone in each task."""
    role, tasks = peers.role, len(peers.addresses)
    has_many = role.slots.isdigit() and int(role.slots) > 1
    has_launcher = bool(re.search(_LAUNCHER, role.command))
    env = {"PL_TRAINER_NUM_NODES": str(tasks), "LT_NUM_NODES": str(tasks)} if tasks > 1 else {}
    if has_many and has_launcher:
        env["PL_TRAINER_DEVICES"] = role.slots
    if not role.gpus and (tasks > 1 or (has_many and has_launcher)):
        env["ACCELERATE_USE_CPU"] = "true"
    return env


def before_command(peers: Peers) -> str:
    """Puts `launchers` in the place of each launcher, so that the ranks of all tasks make one world."""
    role, (ip, _, port) = peers.role, peers.addresses[0].rpartition(":")
    slots = int(role.slots) if role.slots.isdigit() else role.gpus or 1
    os.makedirs(_FOLDER, exist_ok=True)
    launchers.write_files(
        _FOLDER, launchers.Place(peers.rank, len(peers.addresses), ip, int(port), slots, role.gpus > 0)
    )
    words = " ".join(map(shlex.quote, [sys.executable, "-I", "-S", os.path.abspath(formats.AGENT_LINK), "--launcher"]))
    for name in _WRAPPED:
        with open(f"{_FOLDER}/{name}", "wb", opener=lambda path, flags: os.open(path, flags, 0o700)) as file:
            file.write(os.fsencode(f'#!/bin/sh\nexec {words} "$0" "$@"\n'))
    # The functions still count once the command has put another folder first on the PATH.
    functions = [f'{name}() {{ "$WORK_DIR/{_FOLDER}/{name}" "$@"; }}' for name in _WRAPPED]
    export = f'[ -z "$BASH_VERSION" ] || export -f {" ".join(_WRAPPED)}'
    return "; ".join([f'PATH="$WORK_DIR/{_FOLDER}:$PATH"', *functions, export])


FRAMEWORK = Framework(variables, chiefs_ports=("rendezvous",), before_command=before_command)
