"""The rules for an elastic gang's size, and for when enough tasks are here to start."""

from typing import Optional

from ...common.protocol.formats import Outcome
from ...common.protocol.wording import task_name
from . import containers
from .gang import Gang
from .policy import Step
from .restarts import RESIZED

# Containers tend to come together, so an elastic job waits this long after one before it starts without the rest.
_SETTLE_SECONDS = 5


def scale(gang: Gang, workers: int) -> None:
    if not gang.is_elastic or workers == gang.size or workers < gang.least or gang.is_ending:
        return
    gang.history.add("job", f"Scaled to {workers} workers")
    surplus = gang.names[workers : gang.size]
    set_size(gang, workers)
    for name in surplus:
        if name in gang.placement.wanted:
            del gang.placement.wanted[name]
            gang.placement.vacant.add(name)
        containers.give_up(gang, Outcome(RESIZED, "", gang.now.wall, name), fails_task=False)
    if _can_resize(gang) and gang.members.intersection(surplus):
        gang.end(RESIZED, f"Shrinking to {workers} workers.")


def set_size(gang: Gang, workers: int) -> None:
    gang.size = workers
    while len(gang.names) < workers:
        role, _, index = gang.names[-1].rpartition("-")
        gang.names.append(task_name(role, int(index) + 1))
        gang.placement.want(gang.names[-1])


def _can_resize(gang: Gang) -> bool:
    """Not once a command has exited: the job is about to end."""
    is_whole = gang.step == Step.RUNNING and not gang.outcome and len(gang.awaited) == len(gang.members)
    return gang.is_elastic and is_whole


def next_start(gang: Gang) -> Optional[float]:
    """When the next attempt is due with the tasks that are here, if they are enough for one."""
    if gang.fetching:
        return None
    if gang.step == Step.GATHERING and len(gang.idle) >= gang.least:
        here, earliest = len(gang.idle), gang.placement.leases_end
    elif gang.idle and _can_resize(gang):
        here, earliest = len(gang.idle) + len(gang.members), gang.last_start + gang.plan.resize_interval
    else:
        return None
    return max(earliest, gang.last_join + (_SETTLE_SECONDS if here < gang.size else 0))
