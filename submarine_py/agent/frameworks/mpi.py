"""Sets up Open MPI 4 and 5 and MPICH to start their ranks through our channel, with no sshd and no keys."""

import contextlib
import json
import os
import re
import shlex
import sys
from typing import Dict, List, Mapping, Tuple

from ...common.protocol import EndRule, Plan, formats, role_of
from ...common.system import network
from ...common.system.text import from_native, to_native
from .base import Framework, Peers, nccl_interface

_FOLDER = "__submarine_mpi"
# Each container has a working directory of its own, and mpirun would send the ranks to the launcher's.
_WRAPPER = """#!/bin/sh
name=${0##*/} own=${0%/*} home=${0%/*/*/*} here=$(pwd -P)
PATH=$(printf %s "$PATH" | tr : '\\n' | grep -vxF "$own" | tr '\\n' :)
PATH=${PATH%:}
if ! command -v "$name" >/dev/null; then
    echo "submarine: there is no $name on the PATH. Install Open MPI or MPICH in the image, or on the nodes." >&2
    exit 127
fi
case " $* " in *" -wdir "* | *" --wdir "* | *" -wd "* | *" --wd "* | " --version " | " -V ") exec "$name" "$@" ;; esac
case $here/ in "$home"/*) exec "$name" -wdir "/proc/self/cwd${here#"$home"}" "$@" ;; esac
exec "$name" "$@"
"""


def variables(peers: Peers) -> Dict[str, str]:
    """The variables of a task, which ranks inherit from their worker's agent."""
    plan, role, interface = peers.plan, peers.role, network.interface_of(peers.address)
    env = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        # Each container would pin its ranks to the same first cores.
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "PRTE_MCA_hwloc_default_binding_policy": "none",
        **nccl_interface(peers),
    }
    # Left alone, MPI also tries interfaces such as docker0, which lead nowhere. It refuses two lists at once.
    chosen = "_if_" in plan.roles[0].command or any("_if_" in name for name in (*role.env, *os.environ))
    if interface and not chosen and not _files_choose_interfaces({**os.environ, **role.env}):
        env.update(OMPI_MCA_btl_tcp_if_include=interface, OMPI_MCA_oob_tcp_if_include=interface, FI_TCP_IFACE=interface)
        # Open MPI 5's daemons refuse loopback.
        if interface != "lo":
            env["PRTE_MCA_prte_if_include"] = interface
    if role.end_rule != EndRule.SERVED:
        return dict(env, HYDRA_IFACE=interface)
    if not role.image:
        # Workers on one node share its host name, so they would share their files in /tmp and /dev/shm.
        os.makedirs(_FOLDER, exist_ok=True)
        folders = ("OMPI_MCA_btl_vader_backing_directory", "OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base")
        env.update(dict.fromkeys(folders, _path("")), OMPI_MCA_coll="^han")
    return env


def _files_choose_interfaces(env: Mapping[str, str]) -> bool:
    prefixes = [os.path.dirname(folder.rstrip("/")) for folder in env.get("PATH", os.defpath).split(":")]
    prefixes += [env.get("OPAL_PREFIX", ""), formats.ENV_FOLDER]
    files = [f"{prefix}/etc/openmpi-mca-params.conf" for prefix in prefixes] + ["/etc/openmpi/openmpi-mca-params.conf"]
    files += [f"{env.get('HOME')}/.openmpi/mca-params.conf", *env.get("OMPI_MCA_mca_base_param_files", "").split(",")]
    for path in files:
        with contextlib.suppress(OSError), open(to_native(path), "rb") as file:
            if re.search(rb"^[ \t]*(btl|oob)_tcp_if_(in|ex)clude", file.read(), re.MULTILINE):
                return True
    return False


def set_up_launcher(plan: Plan, agents: Dict[str, Tuple[str, int]], path: str) -> Dict[str, str]:
    """Writes the host files and the remote shell, and returns the variables that name them."""
    roles = {task: plan.role(role_of(task)) for task in agents}
    workers = [(task, role.slots) for task, role in roles.items() if role.end_rule == EndRule.SERVED]
    # MPICH looks up any name in DNS. These addresses are only labels, and nothing connects to them.
    labels = {task: f"127.88.{number // 250}.{number % 250 + 1}" for number, (task, _) in enumerate(workers)}
    known = {label: agents[task] for task, _ in workers for label in (task, labels[task])}
    os.makedirs(f"{_FOLDER}/bin", exist_ok=True)
    _write("agents.json", [json.dumps(known)])
    _write("hosts", [f"{task} slots={slots}" for task, slots in workers])
    _write("hydra-hosts", [f"{labels[task]}:{slots}" for task, slots in workers])
    words = [sys.executable, "-I", "-S", os.path.abspath(formats.AGENT_LINK), "--remote-shell", os.getcwd()]
    words.append(f"{_FOLDER}/agents.json")
    _write("rsh", ["#!/bin/sh", f'exec {" ".join(map(shlex.quote, words))} "$@"'])
    for name in ("mpirun", "mpiexec"):
        _write(f"bin/{name}", [_WRAPPER])
    return {
        "PATH": f"{_path('bin')}:{path}",
        # Each daemon checks that this program exists, though only mpirun runs it.
        "OMPI_MCA_plm_rsh_agent": f"/bin/sh {_path('rsh')}",
        "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        # A daemon that has detached can die unseen, and mpirun would then wait for ever.
        "OMPI_MCA_orte_leave_session_attached": "1",
        "PRTE_MCA_prte_leave_session_attached": "1",
        "OMPI_MCA_orte_default_hostfile": _path("hosts"),
        "OMPI_MCA_if_base_do_not_resolve": "1",
        "PRTE_MCA_plm_ssh_agent": f"/bin/sh {_path('rsh')}",
        "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
        "PRTE_MCA_prte_default_hostfile": _path("hosts"),
        "HYDRA_LAUNCHER": "rsh",
        "HYDRA_LAUNCHER_EXEC": _path("rsh"),
        "HYDRA_HOST_FILE": _path("hydra-hosts"),
        # The launcher's environment would replace each worker's own output folder and GPUs.
        "HYDRA_ENV": "none",
    }


def _path(name: str) -> str:
    return from_native(os.path.abspath(os.path.join(_FOLDER, name)))


def _write(name: str, lines: List[str]) -> None:
    with open(os.path.join(_FOLDER, name), "wb", opener=lambda path, flags: os.open(path, flags, 0o700)) as file:
        file.write(os.fsencode("\n".join(lines) + "\n"))


FRAMEWORK = Framework(variables, set_up_launcher)
