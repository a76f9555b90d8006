"""Refuses jobs that the cluster can never run. YARN itself would accept many, and then hang or crash."""

from ...errors import InvalidInput
from ...hadoop.resource_manager import ResourceManager, node_capacity
from ...job import Job, Role
from .capacity import describe
from .queues import check_queue

_VIRTUAL_MEMORY_KEY = "yarn.nodemanager.vmem-check-enabled"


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
