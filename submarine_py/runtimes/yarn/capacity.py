"""Who holds the cluster's resources, and why a task does not get any."""

import contextlib
import socket
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from ...hadoop.resource_manager import Json, ResourceManager, amounts, as_list, node_capacity
from ...job import GPU, Node, NodeJob
from ...store import RoleRecord

_PARALLEL_REQUESTS = 8
_WORDS = {"memory-mb": "MiB of memory", GPU: "GPUs"}


def describe(amount: int, kind: str) -> str:
    return f"{amount} {_WORDS.get(kind, kind)}"


def is_named(queue: Json, name: str) -> bool:
    # Hadoop 3.2 reports no paths, and the Fair Scheduler gives a path as the name.
    path = str(queue.get("queuePath", queue["queueName"]))
    return name == queue["queueName"] or name.removeprefix("root.") == path.removeprefix("root.")


class QueueRoom(NamedTuple):
    report: Json
    used: dict[str, int]
    most: dict[str, int]


def rooms(resource_manager: ResourceManager, name: str | None) -> list[QueueRoom]:
    """The room of the named queue or, with no name, of every queue."""
    queues = [(q, "resourcesUsed", "maxEffectiveCapacity") for q in resource_manager.capacity_queues() or []]
    queues = queues or [(q, "usedResources", "maxResources") for q in resource_manager.fair_queues()]
    named = ((queue, used, most) for queue, used, most in queues if not name or is_named(queue, name))
    return [QueueRoom(queue, amounts(queue.get(used)), amounts(queue.get(most))) for queue, used, most in named]


def why_waiting(resource_manager: ResourceManager, queue: str | None, user: str, roles: Sequence[RoleRecord]) -> str:
    """Names the limit that the waiting tasks meet: the nodes', the queue's or the user's."""
    free = [amounts(node.get("availableResource")) for node in resource_manager.nodes() if node["state"] == "RUNNING"]
    role, needed = roles[0], sum((Counter(each.resources.amounts) for each in roles), Counter[str]())
    for kind, amount in reversed(role.resources.amounts.items()):
        if (most := max((node.get(kind, 0) for node in free), default=0)) < amount:
            needs = f"a {role.name} task needs {describe(amount, kind)}"
            return f"{_busy(kind)}: {needs}, and no node has more than {most} free."
    # Many sites do not schedule by vcores, so those are blamed last.
    kinds = sorted(needed, key="vcores".__eq__)
    room = next(iter(rooms(resource_manager, queue)), None) if queue else None
    for kind in kinds:
        wanted = f"and the job needs {needed[kind]} more."
        if (spare := sum(max(node.get(kind, 0), 0) for node in free)) < needed[kind]:
            return f"{_busy(kind)}: its nodes have {describe(spare, kind)} free, {wanted}"
        if not room:
            continue
        name, used = room.report["queueName"], room.used.get(kind, 0)
        if room.most.get(kind) and used + needed[kind] > room.most[kind]:
            return f"The queue {name} is full: it uses {used} of its {describe(room.most[kind], kind)}, {wanted}"
        for share in (each for each in as_list(room.report.get("users"), "user") if each["username"] == user):
            own, limit = (amounts(share.get(field)).get(kind, 0) for field in ("resourcesUsed", "userResourceLimit"))
            if limit and own + needed[kind] > limit:
                return (
                    f"You are at your user limit in the queue {name}: you use {own} of your {describe(limit, kind)}, "
                    f"{wanted} The admin decides that in user-limit-factor and minimum-user-limit-percent."
                )
    return ""


def _busy(kind: str) -> str:
    return "The GPUs are busy" if kind == GPU else "The cluster is full"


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
