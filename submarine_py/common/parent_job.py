"""Hides a task's variables from a job that is submitted inside it, to which they would give a false rank and peers."""

import re
from typing import Dict, Iterable, Mapping, Set

from .protocol.formats import SITE_FOLDER

_OURS = "SUBMARINE_TASK_VARIABLES"
_USERS = "SUBMARINE_USER_VARIABLES"
# The client sends these among the user's own.
_FROM_CLIENT = re.compile(r"SUBMARINE_(COMMIT|PYTHON|(INPUT|CHECKPOINT|SAVED_MODEL)_PATH)|workers|gpus")
_FROM_YARN = re.compile(
    r"CONTAINER_ID|NM_(HOST|PORT|HTTP_PORT|AUX_SERVICE_.*)|LOG_DIRS?|LOCAL_(USER_)?DIRS|JVM_PID|PRELAUNCH_(OUT|ERR)"
    r"|YARN_CONTAINER_RUNTIME_.*"
)
# A launcher adds its variables after the task has started, so no list of ours has them.
_SET_BY_MPIRUN = r"(MPI_LOCAL(NRANKS|RANKID)|(OMPI|ORTE|PRTE|PMIX?|HYDRA|HYDI|MPIR_CVAR)_\w*)=.*"
_SET_BY_TORCHRUN = (
    r"(((LOCAL|GROUP|ROLE)_)?(RANK|WORLD_SIZE)|ROLE_NAME|MASTER_(ADDR|PORT)|TORCHELASTIC_\w*)=.*"
    r"|(OMP_NUM_THREADS|(TORCH_)?NCCL_ASYNC_ERROR_HANDLING)=1"
)
_FROM_LAUNCHERS = re.compile(f"{_SET_BY_MPIRUN}|{_SET_BY_TORCHRUN}", re.DOTALL)


def name_lists(ours: Iterable[str], given: Mapping[str, str]) -> Dict[str, str]:
    """Returns the variables that list which others are ours and the user's. `given` are the container's and role's."""
    own = set(ours) | {name for name in given if _FROM_CLIENT.fullmatch(name) or _FROM_YARN.fullmatch(name)}
    return {_OURS: ",".join(sorted(own)), _USERS: ",".join(sorted(_launcher_variables(given) - own))}


def with_variables(env: Mapping[str, str], ours: Mapping[str, str]) -> Dict[str, str]:
    return {**env, **ours, _OURS: ",".join([env[_OURS], *ours])}


def without_its_variables(env: Mapping[str, str]) -> Dict[str, str]:
    """Returns the environment without the enclosing task's variables. Outside a task, nothing is left out."""
    if _OURS not in env:
        return dict(env)
    dropped = (_launcher_variables(env) - set(env.get(_USERS, "").split(","))) | {_OURS, _USERS, *env[_OURS].split(",")}
    kept = {name: value for name, value in env.items() if name not in dropped}
    path = [entry for entry in kept.pop("PYTHONPATH", "").split(":") if not entry.endswith(f"/{SITE_FOLDER}")]
    return dict(kept, PYTHONPATH=":".join(path)) if any(path) else kept


def _launcher_variables(env: Mapping[str, str]) -> Set[str]:
    return {name for name, value in env.items() if _FROM_LAUNCHERS.fullmatch(f"{name}={value}")}
