"""What makes YARN start a service's task, and its master, again after a failure. Jobs have both turned off."""

from ....agent.files import Json

_MOST_ATTEMPTS = 20
# It is held for good, out of the share that a queue has for masters.
MASTER_MEMORY_MB = 512
# A site allows a master 2 attempts by default, so a failure must stop counting soon.
MASTER_RESTARTS = {"max-app-attempts": _MOST_ATTEMPTS, "attempt-failures-validity-interval": 60_000}


def turn_on_restarts(spec: Json) -> None:
    spec["configuration"]["properties"] |= {
        "yarn.service.am-restart.max-attempts": str(_MOST_ATTEMPTS),
        "yarn.service.failure-count-reset.window": "120",
    }
    for component in spec["components"]:
        component["restart_policy"] = "ON_FAILURE"
        component["configuration"]["properties"] = {
            # In a new container, perhaps on another node, and not 30 s later in the same one.
            "yarn.service.container-failure.retry.max": "0",
            # One that can never run gives its containers back.
            "yarn.service.container-failure-per-component.threshold": "5",
        }
