"""Keeps a task's variables from a job that is submitted inside it, where they would give a false place and peers."""

import re
from typing import Dict, Iterable, Mapping

_OURS = "SUBMARINE_TASK_VARIABLES"
_USERS = "SUBMARINE_USER_VARIABLES"
# The client sends these among the user's own.
_FROM_CLIENT = re.compile(r"SUBMARINE_(COMMIT|(INPUT|CHECKPOINT|SAVED_MODEL)_PATH)|workers|gpus")
_FROM_YARN = re.compile(
    r"CONTAINER_ID|NM_(HOST|PORT|HTTP_PORT|AUX_SERVICE_.*)|LOG_DIRS?|LOCAL_(USER_)?DIRS|JVM_PID|PRELAUNCH_(OUT|ERR)"
    r"|YARN_CONTAINER_RUNTIME_.*"
)
# torchrun and mpirun add theirs after the task has started, so no list of ours has them.
_FROM_LAUNCHERS = re.compile(
    r"((LOCAL|GROUP|ROLE)_)?(RANK|WORLD_SIZE)|ROLE_NAME|MASTER_(ADDR|PORT)|MPI_LOCAL(NRANKS|RANKID)"
    r"|(TORCHELASTIC|OMPI|ORTE|PRTE|PMIX?|HYDRA|HYDI|MPIR_CVAR)_.*"
)
_TORCHRUN_DEFAULTS = ("OMP_NUM_THREADS", "TORCH_NCCL_ASYNC_ERROR_HANDLING", "NCCL_ASYNC_ERROR_HANDLING")


def name_lists(ours: Iterable[str], given: Iterable[str]) -> Dict[str, str]:
    """What a task carries. `given` are the names that its container and its role have."""
    own = set(ours) | {name for name in given if _FROM_CLIENT.fullmatch(name) or _FROM_YARN.fullmatch(name)}
    users = {name for name in given if _FROM_LAUNCHERS.fullmatch(name) or name in _TORCHRUN_DEFAULTS}
    return {_OURS: ",".join(sorted(own)), _USERS: ",".join(sorted(users - own))}


def without_its_variables(env: Mapping[str, str]) -> Dict[str, str]:
    """Outside any task, nothing is left out."""
    if _OURS not in env:
        return dict(env)
    added = {name for name in env if _FROM_LAUNCHERS.fullmatch(name)}
    if "TORCHELASTIC_RUN_ID" in env:
        added.update(name for name in _TORCHRUN_DEFAULTS if env.get(name) == "1")
    dropped = (added - set(env.get(_USERS, "").split(","))) | {_OURS, _USERS, *env[_OURS].split(",")}
    return {name: value for name, value in env.items() if name not in dropped}
