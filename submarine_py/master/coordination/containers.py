"""The rules for containers and agents that come and go: which are admitted, given up and replaced."""

from typing import Iterable, Optional

from ...common.protocol import SEEN_FROM_INSIDE, Reason, TaskPhase
from ...common.protocol.formats import Outcome, Problem, TaskState
from ...common.protocol.wording import preempted_message
from . import messages
from .gang import BEFORE_AN_ATTEMPT, Gang
from .messages import Dismiss, Release
from .placement import LOSSES
from .policy import Step
from .restarts import RESIZED


def admits(gang: Gang, name: str, container: Optional[str]) -> bool:
    placement = gang.placement
    return not gang.is_ending and placement.awaits(name) and (not gang.has_master or placement.is_in(name, container))


def grant(gang: Gang, event: messages.Granted) -> None:
    address = TaskState(node=event.node, node_http_port=event.node_http_port, container=event.container)
    _add_container(gang, event.task, address)
    gang.placement.placed.add(event.task)
    if gang.step == Step.GATHERING and gang.step_deadline is None:
        gang.step_deadline = gang.now.monotonic + gang.plan.start_timeout


def _add_container(gang: Gang, name: str, address: TaskState) -> None:
    is_for_later = gang.step not in BEFORE_AN_ATTEMPT and not gang.is_sidecar(name)
    gang.placement.add_container(name, address, gang.attempt + is_for_later)
    gang.history.add(name, f"Got a container on {address.node}")


def join(gang: Gang, event: messages.Joined) -> None:
    name, address = event.task, event.address
    if not gang.has_master:
        _add_container(gang, name, address)
    gang.tasks[name] = address._replace(phase=TaskPhase.WAITING, containers=gang.tasks[name].containers)
    gang.placement.connected.add(name)
    (gang.idle_sidecars if gang.is_sidecar(name) else gang.idle).add(name)
    gang.last_join = gang.now.monotonic
    if event.is_fetching:
        gang.fetching.add(name)
        gang.placement.update(name, fetched=0)
    if gang.step == Step.GATHERING and gang.step_deadline is not None:
        # The task that has waited longest sets the deadline.
        gang.step_deadline = min(gang.step_deadline, gang.now.monotonic + event.seconds_to_start)
    take_problem(gang, name, event.problem)


def note_fetch(gang: Gang, event: messages.Fetching) -> None:
    """The start deadline is for a job that is stuck, so it begins again whenever data arrives."""
    gang.placement.update(event.task, fetched=event.fetched, to_fetch=event.total)
    if gang.step == Step.GATHERING and gang.step_deadline is not None:
        gang.step_deadline = gang.now.monotonic + gang.plan.start_timeout


def end_fetch(gang: Gang, name: str) -> None:
    gang.fetching.discard(name)
    gang.placement.update(name, fetched=None, to_fetch=None)


def end_container(gang: Gang, event: messages.ContainerEnded) -> None:
    """For an agent that joined, its link tells that it is gone. This only adds the cause."""
    name, given_up = event.task, gang.placement.given_up
    cause, known = Outcome(*event.problem, gang.now.wall, name), given_up.get(name)
    gang.placement.end_container(name, event.is_seen_by_node)
    if event.is_explained and known and known.reason in SEEN_FROM_INSIDE:
        given_up[name] = cause
        if gang.outcome and gang.outcome.task == name and gang.outcome.reason in SEEN_FROM_INSIDE:
            gang.outcome = gang.outcome._replace(reason=cause.reason, message=cause.message)
        if name in gang.members or gang.is_sidecar(name):
            gang.history.add_failure(cause, gang.restarts.is_possible)
    elif gang.tasks[name].phase == TaskPhase.PENDING or (event.is_explained and name in gang.placement.connected):
        give_up(gang, cause)
    vacate(gang, name)


def make_way(gang: Gang, names: Iterable[str]) -> None:
    """YARN will soon kill these containers, so their commands are given the time that is left."""
    for name in names:
        if name in gang.placement.placed and name not in gang.placement.given_up:
            if gang.step == Step.FINISHING and name in gang.trailing:
                gang.complete()
            needs_no_stop = gang.outcome or gang.tasks[name].ended is not None
            cause = Outcome(Reason.PREEMPTED, preempted_message(name), gang.now.wall, name)
            give_up(gang, cause, fails_task=not needs_no_stop)


def take_problem(gang: Gang, name: str, problem: Optional[Problem], over_memory: Optional[str] = None) -> None:
    if problem:
        failure = Outcome(*problem, gang.now.wall, name, over_memory=over_memory)
        if name in gang.working and failure.reason not in LOSSES:
            gang.fail(failure)
        else:
            give_up(gang, failure)


def lose(gang: Gang, name: str, how: str, was_silent: bool) -> None:
    if name in gang.working or name in gang.idle or name in gang.idle_sidecars:
        gang.placement.mark_ended(name, TaskPhase.LOST, gang.now.wall)
        message = f"{name} on {gang.tasks[name].node} was lost: {how}."
        give_up(gang, Outcome(Reason.TASK_LOST, message, gang.now.wall, name))
    if name in gang.working and not gang.is_sidecar(name):
        gang.placement.add_lease(name, gang.now.monotonic + gang.lease_seconds, was_silent)
    gang.working.discard(name)
    # A frozen agent would keep its container.
    if name in gang.placement.placed and name in gang.placement.given_up and not gang.is_ending:
        gang.actions.append(Dismiss(name))


def give_up(gang: Gang, cause: Outcome, fails_task: bool = True) -> None:
    """The task's container will run no further command. Whether it is replaced is decided once it has gone."""
    name = str(cause.task)
    earlier = gang.placement.given_up.get(name)
    is_news = not earlier
    if not earlier or (earlier.reason == RESIZED and name in gang.working):
        gang.placement.given_up[name] = cause
    gang.idle.discard(name)
    end_fetch(gang, name)
    gang.idle_sidecars.discard(name)
    if name in gang.working:
        if fails_task:
            gang.fail(cause)
        return
    if is_news and name in gang.placement.connected:
        gang.actions.append(Release([name]))
    elif is_news and name in gang.placement.placed and gang.tasks[name].phase == TaskPhase.PENDING:
        gang.actions.append(Dismiss(name))
    is_wanted = cause.reason != RESIZED and not gang.is_ending
    gang.placement.mark_ended(name, TaskPhase.LOST if is_wanted else TaskPhase.STOPPED, gang.now.wall)
    if not gang.has_master and name in gang.members:
        gang.restarts.is_forbidden = True
    elif not gang.has_master and not gang.is_ending:
        gang.fail(cause)


def vacate(gang: Gang, name: str) -> None:
    placement, cause = gang.placement, gang.placement.given_up.get(name)
    if not cause or not gang.has_master or name in placement.placed or name in placement.connected:
        return
    placement.vacate(name)
    if name in gang.members or cause.reason == RESIZED or gang.is_ending:
        return
    # It had no part in an attempt. What a running job only wanted to grow by must not end it.
    is_spare = gang.is_elastic and gang.started is not None and not gang.is_sidecar(name)
    if (is_spare or cause.reason in LOSSES) and placement.count_replacement(name):
        if not gang.is_sidecar(name):
            gang.history.add_failure(cause, True)
        return
    placement.vacant.discard(name)
    if is_spare and (gang.step not in BEFORE_AN_ATTEMPT or len(gang.idle) >= gang.least):
        gang.history.add_failure(cause, True)
    elif not gang.is_sidecar(name):
        gang.restarts.is_forbidden = True
        gang.fail(cause)
    elif gang.tasks[name].started is None:
        gang.fail(cause)


def replace_vacant(gang: Gang) -> None:
    may_grow = gang.is_elastic and gang.step == Step.RUNNING
    if gang.placement.vacant and (gang.step in BEFORE_AN_ATTEMPT or may_grow) and not gang.outcome:
        sidecars = [] if may_grow else [name for name in gang.placement.vacant if gang.is_sidecar(name)]
        for name in gang.names[: gang.size] + sorted(sidecars):
            if name in gang.placement.vacant and not (may_grow and name in gang.members):
                gang.members.discard(name)
                gang.placement.want(name)


def release_idle(gang: Gang) -> None:
    """Until then, a task that has finished keeps its container for the next attempt."""
    if not gang.restarts.is_possible and (gang.outcome or gang.step not in BEFORE_AN_ATTEMPT):
        names = sorted(gang.idle | gang.idle_sidecars)
        gang.idle, gang.idle_sidecars = set(), set()
        for name in names:
            gang.placement.mark_ended(name, TaskPhase.STOPPED, gang.now.wall)
        gang.actions += [Release(names)] * bool(names)
