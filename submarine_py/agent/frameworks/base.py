"""What the agent needs to know of a framework, and helpers for writing that down."""

import contextlib
import math
import os
import shlex
import socket
from typing import Callable, Dict, List, Mapping, NamedTuple, Optional, Tuple

from ...common.protocol import ClusterMap, EndRule, Plan, RolePlan, formats
from ...common.system import network
from ...common.system.text import to_native


class Peers(NamedTuple):
    """One task, and where the others are."""

    plan: Plan
    role: RolePlan
    # The task's place in the cluster map. It is below its index if an elastic job runs without earlier tasks.
    task_index: int
    cluster: ClusterMap
    # The task's named ports. Only the chief has any.
    ports: Mapping[str, int] = {}

    @property
    def address(self) -> str:
        return self.cluster[self.role.name][self.task_index]

    @property
    def ip(self) -> str:
        return self.address.rpartition(":")[0]

    @property
    def served_workers(self) -> int:
        """How many tasks serve the chief's command."""
        return sum(role.replicas for role in self.plan.roles if role.end_rule == EndRule.SERVED)

    @property
    def addresses(self) -> List[str]:
        """Every task's address, in the order of the ranks, so the chief's comes first."""
        return [address for role in self.plan.roles for address in self.cluster.get(role.name, [])]

    @property
    def rank(self) -> int:
        return self.addresses.index(self.address)


class Framework(NamedTuple):
    # This gives the task's variables. One whose value is empty is left unset.
    variables: Callable[[Peers], Dict[str, str]]
    # Given every agent's address and the PATH, this writes files for the chief and returns more variables.
    set_up_chief: Optional[Callable[[Plan, Dict[str, Tuple[str, int]], str], Dict[str, str]]] = None
    # These are never taken over from the container, whatever the job's framework.
    never_inherited: Tuple[str, ...] = ()
    # The names of the ports that are held for the chief. The first is its $SUBMARINE_PORT.
    chiefs_ports: Tuple[str, ...] = ()
    # A module that the task's Python must have, and what to install for it.
    needs: Optional[Tuple[str, str]] = None
    # Lines that the command's shell runs first. What they leave running ends with the command.
    before_command: Callable[[Peers], str] = lambda peers: ""
    # This limits the time that those processes get to stop, since they may use all of the job's grace and save nothing.
    own_grace: float = math.inf


def python(*words: object) -> str:
    """A shell command that runs the task's own Python."""
    return " ".join(['"${SUBMARINE_PYTHON:-python3}"', *(shlex.quote(str(word)) for word in words)])


def in_background(line: str) -> str:
    """Runs the line in the background of a subshell, so that a `wait` in the user's command does not wait for it."""
    return f'({line} >>"$LOG_DIR/{formats.ENGINE_LOG}" 2>&1 &)'


def or_fail(line: str, what: str) -> str:
    log = f'"$LOG_DIR/{formats.ENGINE_LOG}"'
    message = shlex.quote(f"submarine: {what} did not start, or has ended.")
    return f"{line} >>{log} 2>&1 || {{ tail -n 15 {log} >&2; echo {message} >&2; exit 1; }}"


def nccl_interface(peers: Peers) -> Dict[str, str]:
    """Names NCCL's interface. With no InfiniBand it takes nearly any, such as a bridge that leads nowhere."""
    name = network.interface_of(peers.address)
    if not name or is_set_for_nccl("NCCL_SOCKET_IFNAME", peers.role):
        return {}
    has_infiniband = any(each.startswith("ib") for _, each in socket.if_nameindex())
    return {} if has_infiniband else {"NCCL_SOCKET_IFNAME": f"={name}"}


def is_set_for_nccl(name: str, role: RolePlan) -> bool:
    """Whether the container or one of NCCL's own files sets the variable. Ours would override either."""
    env = {**os.environ, **role.env}
    for path in (env.get("NCCL_CONF_FILE") or f"{env.get('HOME')}/.nccl.conf", "/etc/nccl.conf"):
        with contextlib.suppress(OSError), open(to_native(path), "rb") as file:
            if any(line.startswith(f"{name}=".encode()) for line in file):
                return True
    return name in os.environ
