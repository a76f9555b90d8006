"""A pool's containers: how many it asks for, which can take a trial, and which it gives back."""

from collections import Counter
from typing import Dict, List, Optional, Set

from ...common.protocol import SEEN_FROM_INSIDE, Outcome, Plan, Reason, TaskPhase, TaskState, role_of, task_name
from ...common.protocol.formats import AttemptStart
from ...common.protocol.wording import start_deadline_message
from . import messages
from .history import History
from .messages import Action, Dismiss, Release, Start, Stop, Time
from .placement import LOSSES, MOST_REPLACEMENTS, Placement
from .restarts import RESIZED


class Workers:
    """A container that is not needed is given up as `RESIZED`. Sidecars come and go by the same rules."""

    def __init__(self, plan: Plan, tasks: Dict[str, TaskState], history: History, now: Time) -> None:
        self._plan = plan
        self._history = history
        self.placement = Placement(tasks)
        self.tasks = self.placement.tasks
        self.now = now
        self.actions: List[Action] = []
        self.size = plan.roles[0].replicas
        # Each container that could not be used makes the pool one smaller, so that a lasting fault has an end.
        self.retired = 0
        # The workers that are asked for or have a container, and are not given up. Dicts keep their order.
        self.active = dict.fromkeys(name for name in tasks if not self.is_sidecar(name))
        self.idle: Dict[str, None] = {}
        # The tasks that were told to start, and have not yet said that they are done.
        self.working: Set[str] = set()
        # By the monotonic clock.
        self.start_deadlines: Dict[str, float] = {}
        self._losses_in_a_row: Counter[str] = Counter()

    def is_sidecar(self, name: str) -> bool:
        return role_of(name) != self._plan.roles[0].name

    def take_over(self, tasks: Dict[str, TaskState]) -> None:
        self.tasks.update(tasks)
        self.active = dict.fromkeys(name for name in self.tasks if not self.is_sidecar(name))
        for name in self.tasks:
            self.placement.want(name)

    def balance(self, needed: int) -> None:
        """A worker that has a trial is never surplus before that has ended."""
        target = min(self.size - self.retired, needed)
        if len(self.active) < target:
            for index in range(max(self.size, len(self.tasks))):
                name = task_name(self._plan.roles[0].name, index)
                is_free = name in self.placement.vacant or (name not in self.tasks and index < self.size)
                if is_free and len(self.active) < target:
                    self.placement.want(name)
                    self.active[name] = None
        elif len(self.active) > target:
            starting = [name for name in self.active if name not in self.working]
            starting.sort(key=lambda name: name in self.placement.wanted)
            for name in [*self.idle, *starting][target - len(self.active) :]:
                self.give_up(Outcome(RESIZED, "", self.now.wall, name), succeeded=True)

    def take_idle(self) -> str:
        name = next(iter(self.idle))
        del self.idle[name], self._losses_in_a_row[name]
        return name

    def grant(self, event: messages.Granted) -> None:
        address = TaskState(node=event.node, node_http_port=event.node_http_port, container=event.container)
        self.placement.add_container(event.task, address, 1)
        self.placement.placed.add(event.task)
        self.start_deadlines[event.task] = self.now.monotonic + self._plan.start_timeout
        self._history.add(event.task, f"Got a container on {event.node}")

    def join(self, event: messages.Joined) -> None:
        name = event.task
        self.tasks[name] = event.address._replace(phase=TaskPhase.WAITING, containers=self.tasks[name].containers)
        self.placement.connected.add(name)
        if event.problem:
            self.give_up(Outcome(*event.problem, self.now.wall, name))
        elif event.is_fetching:
            self.placement.update(name, fetched=0)
        else:
            self.start(name)

    def note_fetch(self, event: messages.Fetching) -> None:
        if event.task in self.start_deadlines:
            self.placement.update(event.task, fetched=event.fetched, to_fetch=event.total)
            self.start_deadlines[event.task] = self.now.monotonic + self._plan.start_timeout

    def start(self, name: str) -> None:
        """To its framework, each worker is a job of one task."""
        if self.start_deadlines.pop(name, None) is None:
            return
        task, is_worker = self.tasks[name], not self.is_sidecar(name)
        cluster = {role_of(name): [f"{task.ip}:{task.port}"]} if is_worker else {}
        self.actions.append(Start([name], AttemptStart(1, 1, []), cluster, {}))
        self.placement.update(name, phase=TaskPhase.RUNNING, started=self.now.wall, fetched=None, to_fetch=None)
        self.working.add(name)
        if is_worker:
            self.idle[name] = None

    def give_up_late_ones(self) -> None:
        for name in [name for name, due in self.start_deadlines.items() if self.now.monotonic >= due]:
            message = start_deadline_message(self._plan.start_timeout, [name])
            self.give_up(Outcome(Reason.START_DEADLINE, message, self.now.wall, name))

    def give_up(self, cause: Outcome, grace: Optional[float] = None, succeeded: bool = False) -> None:
        """The task's container will take no further trial."""
        name, placement = str(cause.task), self.placement
        if name in placement.given_up:
            return
        placement.given_up[name] = cause
        for names in (self.active, self.idle, self.start_deadlines):
            names.pop(name, None)
        if name in self.working:
            self.actions.append(Stop([name], self._plan.stop_grace if grace is None else grace, succeeded))
            return
        placement.mark_ended(name, TaskPhase.STOPPED if cause.reason == RESIZED else TaskPhase.LOST, self.now.wall)
        if name in placement.wanted:
            del placement.wanted[name]
            placement.vacant.add(name)
        elif name in placement.connected:
            self.actions.append(Release([name]))
        elif name in placement.placed:
            self.actions.append(Dismiss(name))

    def finish(self, name: str, problem: Optional[Outcome]) -> None:
        self.working.discard(name)
        cause = self.placement.given_up.pop(name, None) or problem or Outcome(RESIZED, "", self.now.wall, name)
        if cause.reason == RESIZED and not self.is_sidecar(name):
            self.placement.mark_ended(name, TaskPhase.COMPLETED, self.now.wall)
        self.give_up(cause)

    def disconnect(self, name: str, how: str) -> None:
        self.placement.connected.discard(name)
        if name in self.working or name not in self.placement.given_up:
            self.working.discard(name)
            lost = Outcome(Reason.TASK_LOST, f"{name} on {self.tasks[name].node} was lost: {how}.", self.now.wall, name)
            # A frozen agent would keep its container, so this dismisses it.
            self.give_up(self.placement.given_up.pop(name, lost))

    def end_container(self, event: messages.ContainerEnded) -> None:
        """For an agent that joined, its link tells that it is gone. This only adds the cause."""
        name, given_up = event.task, self.placement.given_up
        cause = Outcome(*event.problem, self.now.wall, name)
        self.placement.end_container(name, event.is_seen_by_node)
        if event.is_explained and name in given_up and given_up[name].reason in SEEN_FROM_INSIDE:
            given_up[name] = cause
        elif event.is_explained or name not in self.placement.connected:
            self.give_up(cause)

    def vacate(self, name: str) -> Optional[Outcome]:
        """Once the task's container and agent are both gone, returns why."""
        placement = self.placement
        is_held = name in placement.placed or name in placement.connected
        if is_held or name in placement.vacant or name not in placement.given_up:
            return None
        placement.vacate(name)
        return placement.given_up[name]

    def may_replace(self, cause: Outcome) -> bool:
        """For a container that was lost with no trial to blame."""
        name = str(cause.task)
        self._losses_in_a_row[name] += cause.reason != Reason.PREEMPTED
        return cause.reason in LOSSES and self._losses_in_a_row[name] <= MOST_REPLACEMENTS
