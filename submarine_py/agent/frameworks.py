"""What each framework needs to find its peers: one function from the cluster map to variables."""

import json
from typing import Callable, Dict, List

from .formats import Plan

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


FRAMEWORKS: Dict[str, Callable[[Plan, ClusterMap, str, int], Dict[str, str]]] = {"tensorflow": tensorflow}
