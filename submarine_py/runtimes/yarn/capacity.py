"""Who holds the cluster's resources, and why a task does not get any."""

import contextlib
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ...hadoop.resource_manager import Json, ResourceManager, amounts, as_list, node_capacity
from ...job import GPU, Node, NodeJob
from ...store import RoleRecord

_PARALLEL_REQUESTS = 8
_WORDS = {"memory-mb": "MiB of memory", GPU: "GPUs"}


def describe(amount: int, kind: str) -> str:
    return f"{amount} {_WORDS.get(kind, kind)}"


def why_waiting(resource_manager: ResourceManager, queue_name: str | None, role: RoleRecord) -> str:
    wanted = role.resources.amounts
    free = [amounts(node.get("availableResource")) for node in resource_manager.nodes() if node["state"] == "RUNNING"]
    for kind, amount in reversed(wanted.items()):
        most = max((node.get(kind, 0) for node in free), default=0)
        if most < amount:
            busy = "The GPUs are busy" if kind == GPU else "The cluster is full"
            return f"{busy}: a {role.name} task needs {describe(amount, kind)}, and no node has more than {most} free."
    queues = [(q, "resourcesUsed", "maxEffectiveCapacity") for q in resource_manager.capacity_queues() or []]
    for queue, used_field, limit_field in queues or [
        (q, "usedResources", "maxResources") for q in resource_manager.fair_queues()
    ]:
        if queue_name in (queue.get("queuePath"), queue["queueName"]):
            used, limit = amounts(queue.get(used_field)), amounts(queue.get(limit_field))
            for kind, amount in wanted.items():
                if limit.get(kind) and used.get(kind, 0) + amount > limit[kind]:
                    return (
                        f"The queue {queue['queueName']} is full: it uses {used.get(kind, 0)} of its "
                        f"{describe(limit[kind], kind)}, and a {role.name} task needs {amount}."
                    )
    return ""


def nodes(resource_manager: ResourceManager, with_jobs: bool) -> list[Node]:
    reports = sorted(resource_manager.nodes(), key=lambda node: node["id"])
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        addresses = list(pool.map(_address, (node["nodeHostName"] for node in reports)))
        running = resource_manager.applications(states="RUNNING") if with_jobs else []
        shares = list(pool.map(lambda application: _shares(resource_manager, application), running))
    return [
        Node(
            name=node["nodeHostName"],
            ip=ip,
            state=node["state"],
            labels=tuple(node.get("nodeLabels", ())),
            health_report=node.get("healthReport", ""),
            used=amounts(node.get("usedResource")),
            total=node_capacity(node),
            jobs=tuple(share[node["id"]] for share in shares if node["id"] in share),
        )
        for node, ip in zip(reports, addresses, strict=True)
    ]


def _address(host: str) -> str | None:
    with contextlib.suppress(OSError):
        return socket.gethostbyname(host)
    return None


def _shares(resource_manager: ResourceManager, application: Json) -> dict[str, NodeJob]:
    used: dict[str, Counter[str]] = {}
    for container in resource_manager.containers(application["id"]):
        held = {"memory-mb": int(container["allocatedMB"]), "vcores": int(container["allocatedVCores"])}
        held |= {entry["key"]: int(entry["value"]) for entry in as_list(container.get("allocatedResources"), "entry")}
        used.setdefault(container["assignedNodeId"], Counter()).update(held)
    name, user, queue = application["name"], application["user"], application.get("queue")
    share = NodeJob(name=name, user=user, queue=queue, application_id=application["id"], used={})
    return {node: replace(share, used=dict(total)) for node, total in used.items()}
