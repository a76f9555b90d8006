"""Refuses jobs that the cluster or the queue can never run. YARN itself would accept many, and then hang or crash."""

import difflib
import math
import re
from collections import Counter

from ...common.protocol import EndRule
from ...errors import InvalidInput
from ...hadoop.resource_manager import ResourceManager, node_capacity
from ...job import Job, Role
from .capacity import describe, is_named, rooms

_VIRTUAL_MEMORY_KEY = "yarn.nodemanager.vmem-check-enabled"


def check_queue(name: str, resource_manager: ResourceManager) -> None:
    """Refuse a queue that takes no jobs. YARN would make a failed application, and keep it in its lists."""
    if not re.fullmatch(r"[\w.@-]+", name):
        raise InvalidInput(f"{name!r} is not a queue name: it may have letters, digits and . _ - @ only.")
    queues = resource_manager.capacity_queues()
    if queues is None or any(_makes_queues_on_demand(queue) for queue in queues):
        return
    leaves = [queue for queue in queues if queue.get("type") == "capacitySchedulerLeafQueueInfo"]
    for queue in leaves:
        if is_named(queue, name):
            if queue["state"] != "RUNNING":
                raise InvalidInput(f"The queue {name} is {queue['state']} and takes no jobs. Choose another.")
            return
    names = sorted(queue["queueName"] for queue in leaves)
    nearest = names if len(names) <= 20 else difflib.get_close_matches(name, names, n=20, cutoff=0)
    raise InvalidInput(f"This cluster has no queue {name} that takes jobs. Use one of: {', '.join(nearest)}.")


def check_room_for_masters(resource_manager: ResourceManager, name: str, own: list[int], others: list[int]) -> None:
    """Refuse if the queue could never run the user's `own` masters beside the `others`. Sizes are in MiB."""
    queues = [queue for queue in resource_manager.capacity_queues() or [] if is_named(queue, name)]
    if not queues or "AMResourceLimit" not in queues[0]:
        return
    ours, theirs = _granted_mb(resource_manager, own), _granted_mb(resource_manager, others)
    room = min(queues[0]["AMResourceLimit"]["memory"] - theirs, queues[0]["userAMResourceLimit"]["memory"])
    if ours > room:
        raise InvalidInput(
            f"The queue {name} has {max(room, 0)} MiB for your applications' masters, and the scheduler and one run "
            f"need {ours}, so no run could start. Make the schedule in a larger queue, or ask the admin to raise "
            "the queue's maximum-am-resource-percent."
        )


def why_no_master_could_start(resource_manager: ResourceManager, name: str, master_mb: int) -> str:
    """Say why the queue's share for masters has no room for one more now, or return an empty text."""
    size = _granted_mb(resource_manager, [master_mb])
    if queues := resource_manager.capacity_queues():
        used_field, limit_field, key = "usedAMResource", "AMResourceLimit", "maximum-am-resource-percent"
    else:
        queues = resource_manager.fair_queues()
        used_field, limit_field, key = "amUsedResources", "amMaxResources", "maxAMShare"
    for queue in queues:
        # The Fair Scheduler gives a limit only once the queue has been in use.
        if is_named(queue, name) and (limit := queue.get(limit_field, {}).get("memory")):
            used, fix = queue[used_field]["memory"], f"Use another queue, or ask the admin to raise its {key}."
            if used and used + size > limit:
                return (
                    f"{name} has no room for a job's master now: others use {used} of its {limit} MiB for those. {fix}"
                )
            if 2 * size > limit:
                return f"{name} has {limit} MiB for masters, so it runs one job at a time, and no schedule. {fix}"
    return ""


def _granted_mb(resource_manager: ResourceManager, sizes: list[int]) -> int:
    """The memory that these containers take. YARN rounds each up to a multiple of its smallest."""
    step = int(resource_manager.setting("yarn.scheduler.minimum-allocation-mb") or 1024)
    return sum(math.ceil(size / step) * step for size in sizes)


def _makes_queues_on_demand(queue: dict[str, object]) -> bool:
    return bool(queue.get("autoCreateChildQueueEnabled")) or queue.get("autoCreationEligibility", "off") != "off"


def check(job: Job, resource_manager: ResourceManager, is_direct: bool) -> None:
    if job.queue:
        check_queue(job.queue, resource_manager)
    if job.priority:
        highest = resource_manager.setting("yarn.cluster.max-application-priority")
        if highest.isdecimal() and job.priority > int(highest):
            raise InvalidInput(
                f"This cluster's highest priority is {highest}. Ask for no more, or ask the admin to raise "
                "yarn.cluster.max-application-priority."
            )
    if job.node_label and job.node_label not in (labels := resource_manager.node_labels()):
        raise InvalidInput(f"This cluster has no node label {job.node_label}. It has: {', '.join(labels) or 'none'}.")
    # The sizes come with a new application id. The Services API needs none, and may work where that is refused.
    if is_direct or not resource_manager.why_no_rest_writes():
        largest = resource_manager.largest_container()
        for role in job.roles:
            _check_role(role, largest)
    # The list of nodes is long, and YARN's own maximum already follows the largest node's memory and vcores.
    if special := [role for role in job.roles if role.resources.other]:
        nodes = [node_capacity(node) for node in resource_manager.nodes() if node["state"] == "RUNNING"]
        for role in special:
            _check_a_node_fits(role, nodes)


def check_gang_fits(job: Job, resource_manager: ResourceManager, master_mb: int) -> None:
    """Refuse a job whose tasks, which must all run at once, are more than the queue ever gives beside its master."""
    # With no queue named, the site's placement rules may choose any. A labelled partition has limits of its own.
    possible = rooms(resource_manager, job.queue)
    if job.node_label or any(room.report.get("defaultNodeLabelExpression") for room in possible):
        return
    workers = [role for role in job.roles if role.end_rule != EndRule.SIDECAR] or job.roles[:1]
    tasks = [role.resources for role in workers for _ in range(role.replicas)][: job.least_workers]
    needed = sum((Counter(each.other) for each in tasks), Counter[str]())
    needed["memory-mb"] = _granted_mb(resource_manager, [master_mb, *(each.memory_mb for each in tasks)])
    # A scheduler that knows further types must count vcores too. Any other may ignore them.
    if any(len(room.most) > len(("memory-mb", "vcores")) for room in possible):
        needed["vcores"] = 1 + sum(each.vcores for each in tasks)
    for kind, amount in needed.items():
        if 0 < (most := max((room.most.get(kind, 0) for room in possible), default=0)) < amount:
            where = f"the queue {job.queue}" if job.queue else "the largest queue"
            fewer = ", start with fewer workers by --min-workers," if len(tasks) > 1 else ""
            raise InvalidInput(
                f"{job.name} can never start: with its master it needs {describe(amount, kind)} at once, and "
                f"{where} gives at most {most}. Ask for less{fewer} or use another queue."
            )


def _check_role(role: Role, largest: dict[str, int]) -> None:
    for kind, amount in role.resources.amounts.items():
        if kind not in largest:
            known = ", ".join(largest)
            raise InvalidInput(f"This cluster has no resource type {kind}, which {role.name} asks for. It has {known}.")
        if amount > largest[kind]:
            request = f"{role.name} asks for {describe(amount, kind)}"
            raise InvalidInput(
                f"{request}, but this cluster gives one container at most {largest[kind]}. Ask for less."
            )


def _check_a_node_fits(role: Role, nodes: list[dict[str, int]]) -> None:
    wanted = role.resources.amounts
    if not any(all(node.get(kind, 0) >= amount for kind, amount in wanted.items()) for node in nodes):
        best = max(nodes, key=lambda node: [node.get(kind, 0) for kind in reversed(wanted)], default={})
        has = ", ".join(describe(best.get(kind, 0), kind) for kind in wanted)
        raise InvalidInput(f"No node can hold {role.name} ({role.resources}). The largest has {has}. Ask for less.")


def virtual_memory_risk(resource_manager: ResourceManager) -> str:
    """Return a warning if the nodes limit virtual memory, which by default they do."""
    if resource_manager.setting(_VIRTUAL_MEMORY_KEY).lower() == "false":
        return ""
    ratio = resource_manager.setting("yarn.nodemanager.vmem-pmem-ratio") or "2.1"
    return (
        f"YARN kills a task that maps over {ratio} times the memory that it asked for, however little it uses, and GPU "
        "libraries map a great deal. If that happens, ask for more memory, or ask the admin to turn off "
        f"{_VIRTUAL_MEMORY_KEY}."
    )
