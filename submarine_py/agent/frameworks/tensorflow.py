import json
from typing import Dict

from .base import Framework, Peers


def variables(peers: Peers) -> Dict[str, str]:
    if len(peers.addresses) == 1:
        return {}

    def task_type(name: str) -> str:
        return peers.plan.tf_chief_name if name in ("master", "chief") else name

    role = peers.role.name
    # A parameter-server chief waits for every task that is listed, and an evaluator runs no server.
    listed = {task_type(name): hosts for name, hosts in peers.cluster.items() if name != "evaluator" or name == role}
    config = {"cluster": listed, "task": {"type": task_type(role), "index": peers.task_index}, "environment": "cloud"}
    return {"TF_CONFIG": json.dumps(config)}


# A job of one task sets no TF_CONFIG, and would take an inherited one for its own.
FRAMEWORK = Framework(variables, never_inherited=("TF_CONFIG",))
