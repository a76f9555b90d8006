import os
import re
import shlex
from typing import Dict, List

from ...common.system import network
from .base import Framework, Peers, nccl_interface

_FOLDER = "__submarine_launchers"
_LAUNCHER = r"torchrun|torch\.distributed\.|accelerate|deepspeed"
# This script puts our flags before the user's, unless those already name the hosts or the rank.
_WRAPPER = """#!/bin/sh
PATH=$(printf %s "$PATH" | tr : '\\n' | grep -vxF "${{0%/*}}" | tr '\\n' :)
PATH=${{PATH%:}}
case " $* " in {own_flags}) exec {name} "$@" ;; esac
{call}
"""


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
    elif has_many and tasks > 1 and "python" in role.command.lower():
        env["PL_TRAINER_DEVICES"] = "1"
    if not role.gpus and (tasks > 1 or (has_many and has_launcher)):
        env["ACCELERATE_USE_CPU"] = "true"
    return env


def before_command(peers: Peers) -> str:
    """Wraps `accelerate launch` and `deepspeed`, which read no variables, to give them the peers as flags."""
    role, tasks, (ip, _, port) = peers.role, len(peers.addresses), peers.addresses[0].rpartition(":")
    if tasks == 1:
        return ""
    slots = int(role.slots) if role.slots.isdigit() else role.gpus or 1
    os.makedirs(_FOLDER, exist_ok=True)
    with open(f"{_FOLDER}/hosts", "w") as hosts:
        hosts.writelines(f"task-{rank} slots={slots}\n" for rank in range(tasks))
    place = f"--node_rank {peers.rank} --master_addr {ip} --master_port {port}"
    _wrap("deepspeed", [" --hostfile", " -H "], f'exec deepspeed --no_ssh --hostfile "${{0%/*}}/hosts" {place} "$@"')
    place = f"--num_machines {tasks} --machine_rank {peers.rank} --main_process_ip {ip} --main_process_port {port}"
    how = f"--multi_gpu --num_processes {tasks * slots}" if role.gpus else f"--cpu --num_processes {tasks}"
    launch = f'[ "$1" = launch ] || exec accelerate "$@"\nshift\nexec accelerate launch {place} {how} "$@"'
    _wrap("accelerate", [" --machine_rank", " --machine-rank"], launch)
    # The functions still count once the command has put another folder first on the PATH.
    functions = [f'{name}() {{ "$WORK_DIR/{_FOLDER}/{name}" "$@"; }}' for name in ("deepspeed", "accelerate")]
    export = '[ -z "$BASH_VERSION" ] || export -f deepspeed accelerate'
    return "; ".join([f'PATH="$WORK_DIR/{_FOLDER}:$PATH"', *functions, export])


def _wrap(name: str, own_flags: List[str], call: str) -> None:
    patterns = " | ".join(f"*{shlex.quote(flag)}*" for flag in own_flags)
    with open(f"{_FOLDER}/{name}", "w", opener=lambda path, flags: os.open(path, flags, 0o700)) as file:
        file.write(_WRAPPER.format(name=name, own_flags=patterns, call=call))


FRAMEWORK = Framework(variables, chiefs_ports=("rendezvous",), before_command=before_command)
