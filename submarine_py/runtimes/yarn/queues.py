"""Whether a queue takes jobs, and whether its share for masters has room."""

import difflib
import math
import re

from ...errors import InvalidInput
from ...hadoop.resource_manager import Json, ResourceManager


def check_queue(name: str, resource_manager: ResourceManager) -> None:
    """Refuse a queue that takes no jobs. YARN would make a failed application, and keep it in its lists."""
    if not re.fullmatch(r"[\w.@-]+", name):
        raise InvalidInput(f"{name!r} is not a queue name: it may have letters, digits and . _ - @ only.")
    queues = resource_manager.capacity_queues()
    if queues is None or any(_makes_queues_on_demand(queue) for queue in queues):
        return
    leaves = [queue for queue in queues if queue.get("type") == "capacitySchedulerLeafQueueInfo"]
    for queue in leaves:
        if _is_named(queue, name):
            if queue["state"] != "RUNNING":
                raise InvalidInput(f"The queue {name} is {queue['state']} and takes no jobs. Choose another.")
            return
    names = sorted(queue["queueName"] for queue in leaves)
    nearest = names if len(names) <= 20 else difflib.get_close_matches(name, names, n=20, cutoff=0)
    raise InvalidInput(f"This cluster has no queue {name} that takes jobs. Use one of: {', '.join(nearest)}.")


def check_room_for_masters(resource_manager: ResourceManager, name: str, own: list[int], others: list[int]) -> None:
    """Refuse if the queue could never run the user's `own` masters beside the `others`. Sizes are in MiB."""
    queues = [queue for queue in resource_manager.capacity_queues() or [] if _is_named(queue, name)]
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
        if _is_named(queue, name) and (limit := queue.get(limit_field, {}).get("memory")):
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


def _is_named(queue: Json, name: str) -> bool:
    # Hadoop 3.2 reports no paths, and the Fair Scheduler gives a path as the name.
    path = str(queue.get("queuePath", queue["queueName"]))
    return name == queue["queueName"] or name.removeprefix("root.") == path.removeprefix("root.")


def _makes_queues_on_demand(queue: dict[str, object]) -> bool:
    return bool(queue.get("autoCreateChildQueueEnabled")) or queue.get("autoCreationEligibility", "off") != "off"
