"""The rules that gangs and pools share: the life cycle of a container, and the steps by which a job ends.

A task's container is wanted and then granted, and its agent joins. The task is then idle or working, until the
container is given up. Once both the container and the agent are gone, the task is vacant and may get another.
"""

from abc import ABC, abstractmethod
from enum import Enum
from typing import Any, Callable, Dict, Iterable, List, Optional, Set

from ...common.protocol import SEEN_FROM_INSIDE, EndRule, Reason, TaskPhase
from ...common.protocol.activity import Stall
from ...common.protocol.formats import Outcome, Plan, Problem, RunState, TaskState
from ...common.protocol.progress import describe_idle_gpus, describe_stall
from ...common.protocol.wording import preempted_message, role_of, run_deadline_message
from . import containers, messages
from .containers import RESIZED, Containers
from .history import History
from .messages import Action, Dismiss, Event, HurrySnapshot, Release, Start, StoreOutcome, StoreStacks, Time
from .waste import Waste

# How long agents get to disconnect, and to stop beyond what their settings allow.
_LEAVE_SECONDS = 60
_TOKENS_MARGIN_SECONDS = 600
_TOKENS_END_MESSAGE = (
    "Its HDFS tokens were about to end, so it was stopped. "
    "Submit it again with --resume, and run `submarine renew` each day."
)
# How long the stored state may lag behind a report that has news for a user, and behind any other.
STORE_NEWS_SECONDS, _STORE_ROUTINE_SECONDS = 15, 300
# Before tasks are stopped for these, their stacks may show who was waiting for whom.
_NEED_STACKS = (Reason.TASK_FAILED, Reason.OVER_MEMORY, Reason.RUN_DEADLINE, Reason.STALLED, Reason.IDLE_GPUS)


class Step(Enum):
    """Where a job is. Each value says how long the step lasts."""

    GATHERING = "until enough tasks have joined, and no command that was lost can still be running"
    STARTING = "until the store has the attempt, so that a later master knows of it"
    RUNNING = "until the awaited tasks are done, or one fails"
    FINISHING = "while the trailing tasks have their grace"
    STORING = "until the outcome is stored"
    STOPPING = "until every task has stopped and stored its last outputs"
    EXPLAINING = "until the runtime has said why the tasks that were lost ended"
    RELEASING = "until the agents have disconnected"
    ENDED = "for good"


_BEFORE_THE_OUTCOME = (Step.GATHERING, Step.STARTING, Step.RUNNING, Step.FINISHING)


class Coordinator(ABC):
    """Turns events into actions, with a handler for each type of event. `Gang` and `Pool` add their own rules."""

    def __init__(self, plan: Plan, tasks: Iterable[str], now: Time, has_master: bool = True) -> None:
        self.plan = plan
        self.step = Step.GATHERING
        self._has_master = has_master
        self._end_rules = {role.name: role.end_rule for role in plan.roles}
        self._containers = Containers(tasks, has_master)
        self._tasks = self._containers.tasks
        self._history = History()
        self._waste = Waste(plan.limits)
        # How long the store may lag behind the latest event.
        self.store_within = 0.0
        self._now = now
        self._actions: List[Action] = []
        self._outcome: Optional[Outcome] = None
        self._stop_grace = plan.stop_grace
        # How many tasks the job should have, not counting sidecars.
        self._size = len(self._workers())
        # The workers that could start a command or a trial. This is a dict, to keep their order.
        self._idle: Dict[str, None] = {}
        # The tasks that were told to start, and have not yet said that they are done.
        self._working: Set[str] = set()
        self._told_of_preemption: Set[str] = set()
        # The times are by the wall clock, and the deadlines by the monotonic one.
        self._started: Optional[float] = None
        self._ended: Optional[float] = None
        self._tokens_end: Optional[float] = None
        self._step_deadline: Optional[float] = None
        self._run_deadline: Optional[float] = None
        self._tokens_deadline: Optional[float] = None
        self._handlers: Dict[type, Callable[[Any], object]] = {
            messages.Granted: self._on_granted,
            messages.Unpacking: self._on_unpacking,
            messages.Joined: self._on_joined,
            messages.Exited: self._on_exited,
            messages.Done: self._on_done,
            messages.Reported: self._on_reported,
            messages.StacksStored: self._on_stacks_stored,
            messages.PreemptionAnnounced: self._on_preemption_announced,
            messages.Disconnected: self._on_disconnected,
            messages.ContainerEnded: self._on_container_ended,
            messages.TookOver: self._on_took_over,
            messages.TokensChanged: self._on_tokens_changed,
            messages.StopRequested: self._on_stop_requested,
            messages.OutcomeStored: self._on_outcome_stored,
            messages.Aborted: lambda event: self._end_job(*event),
            messages.Warned: lambda event: self._history.add_warning(*event),
            messages.SnapshotStored: lambda event: self._history.note_snapshot(),
        }

    def handle(self, event: Event, now: Time) -> List[Action]:
        """Applies the event, and then takes every step whose time has come."""
        self._now, self._history.now, self._actions = now, now.wall, []
        self.store_within = 0
        if self.step != Step.ENDED and type(event) in self._handlers:
            self._handlers[type(event)](event)
        step = None
        while step != self.step:
            step = self.step
            self._enforce_deadlines()
            self._advance()
        return self._actions

    def state(self) -> RunState:
        phases = (task.phase for task in self._tasks.values())
        return RunState(
            tasks=dict(self._tasks),
            events=list(self._history.events),
            started=self._started,
            outcome=self._outcome,
            ended=self._ended,
            all_left=self.step == Step.ENDED and {TaskPhase.PENDING, TaskPhase.LOST}.isdisjoint(phases),
            workers=self._size,
            tokens_end=self._tokens_end,
            snapshot_time=self._history.snapshot_time,
            stall=None if self._outcome or self._waste.awaits_stacks else self._waste.stall,
            idle_gpus=None if self._outcome else self._waste.idle_gpus,
        )

    def public_state(self) -> RunState:
        """The state, without what other users must not see."""
        return self._history.public(self.state())

    def task(self, name: str) -> TaskState:
        return self._tasks.get(name, TaskState())

    def admits(self, name: str, container: Optional[str]) -> bool:
        """Whether an agent may join as this task, from this container."""
        return not self.is_ending and containers.admits(self._containers, name, container)

    @property
    def is_ending(self) -> bool:
        """Whether the job has an outcome that no restart will follow."""
        return bool(self._outcome)

    @property
    def deadline(self) -> Optional[float]:
        """When `TimePassed` is next due."""
        times = self._run_deadline, self._tokens_deadline, *self._own_deadlines()
        return min((due for due in times if due is not None), default=None)

    @property
    def wanted(self) -> List[str]:
        """The tasks that a master should get containers for."""
        return [] if self.is_ending else list(self._containers.wanted)

    def withheld(self, now: Time) -> List[str]:
        """The tasks that would be wanted at once if the queue had room for them all."""
        return []

    @property
    def running(self) -> List[str]:
        """The tasks whose commands are running."""
        return [name for name, task in self._tasks.items() if name in self._working and task.ended is None]

    @property
    def wants_stacks(self) -> bool:
        """Whether the outcome is one that the stacks of the tasks which still run may explain."""
        return bool(self._outcome and self._outcome.reason in _NEED_STACKS)

    @property
    def points(self) -> List[Dict[str, float]]:
        """The history of the job's metrics."""
        return []

    @property
    def avoided_nodes(self) -> List[str]:
        return self._containers.avoided_nodes

    # What a gang and a pool each decide for themselves.

    @abstractmethod
    def _take_agent(self, event: messages.Joined) -> None:
        """Puts an agent that was admitted to use."""

    @abstractmethod
    def _finish_task(self, name: str, problem: Optional[Problem]) -> None:
        """Handles a working task whose processes are gone and whose last copy is over."""

    @abstractmethod
    def _would_lose_work(self, name: str) -> bool:
        """Whether the task runs something that could not be started again."""

    @abstractmethod
    def _preempt(self, cause: Outcome) -> None:
        """Gives up a container that YARN will soon kill, so that its command has the time that is left."""

    @abstractmethod
    def _lose_agent(self, name: str, how: str, was_silent: bool) -> None:
        """Handles an agent that is out of reach."""

    @abstractmethod
    def _take_vacancy(self, name: str, cause: Outcome) -> None:
        """Decides whether a task whose container and agent are both gone gets another container."""

    @abstractmethod
    def _find_stalled(self) -> Dict[str, float]:
        """The tasks that count as stalled, each with the seconds."""

    @abstractmethod
    def _end_stalled(self, names: List[str], stall: Stall) -> None:
        """Ends what has been stalled for longer than its limit."""

    @abstractmethod
    def _run(self) -> None:
        """Starts whatever work is due, or decides the outcome. It is called only while there is no outcome."""

    @abstractmethod
    def _stop_tasks(self) -> None:
        """Tells the tasks to stop, now that the outcome is stored."""

    @abstractmethod
    def _finish_stopping(self) -> None:
        """Takes the next step, once the workers have stopped or have run out of time."""

    @abstractmethod
    def _own_deadlines(self) -> Iterable[Optional[float]]:
        """The deadlines other than those of the run and of its tokens."""

    # The life cycle of a container.

    def _on_granted(self, event: messages.Granted) -> None:
        address = TaskState(node=event.node, node_http_port=event.node_http_port, container=event.container)
        self._add_container(event.task, address._replace(vcores=event.vcores))
        if event.vcores and event.task == self.plan.chief:
            asked = self.plan.role(role_of(event.task)).vcores
            self._history.add(event.task, f"YARN granted {event.vcores} of the {asked} vcores that it asked for")
        self._containers.placed.add(event.task)

    def _on_unpacking(self, event: messages.Unpacking) -> None:
        if event.task in self._containers.placed and self._tasks[event.task].phase == TaskPhase.PENDING:
            self._containers.update(event.task, unpacked=event.done, to_unpack=event.total)

    def _add_container(self, name: str, address: TaskState) -> None:
        self._containers.add(name, address, self._first_attempt_of(name), self._now.wall)
        self._history.add(name, f"Got a container on {address.node}")

    def _first_attempt_of(self, name: str) -> int:
        """The first attempt in which a new container of the task can take part."""
        return 1

    def _on_joined(self, event: messages.Joined) -> None:
        name, address = event.task, event.address
        if not self.admits(name, address.container):
            return
        if not self._has_master:
            self._add_container(name, address)
        granted = self._tasks[name]
        self._tasks[name] = address._replace(
            phase=TaskPhase.WAITING, containers=granted.containers, vcores=granted.vcores, use=granted.use
        )
        self._containers.connected.add(name)
        if event.is_fetching and not event.problem:
            self._containers.update(name, fetched=0)
        self._take_agent(event)

    def _start(self, start: Start) -> None:
        self._actions.append(start)
        self._working.update(start.tasks)
        for name in start.tasks:
            self._containers.update(name, phase=TaskPhase.RUNNING, started=self._now.wall, exit_code=None, ended=None)

    def _on_exited(self, event: messages.Exited) -> None:
        phase = TaskPhase.STOPPED if event.stopped else TaskPhase.ERROR if event.code else TaskPhase.COMPLETED
        self._containers.update(event.task, phase=phase, exit_code=event.code, ended=self._now.wall)
        self._waste.forget(event.task, self._now)

    def _on_done(self, event: messages.Done) -> None:
        self._waste.forget(event.task, self._now)
        if event.task in self._working:
            self._finish_task(*event)

    def _on_preemption_announced(self, event: messages.PreemptionAnnounced) -> None:
        for name in event.tasks:
            if name not in self._containers.placed or name in self._containers.given_up:
                continue
            if not self._would_lose_work(name):
                self._preempt(self._cause(name, Reason.PREEMPTED, preempted_message(name)))
                continue
            # YARN kills only the containers that it chooses again after its notice, so this one may be spared.
            self._actions.append(HurrySnapshot())
            if name not in self._told_of_preemption:
                self._told_of_preemption.add(name)
                self._history.add(name, "YARN may preempt it. With no retry, it runs on until then.", warning=True)

    def _on_disconnected(self, event: messages.Disconnected) -> None:
        self._containers.connected.discard(event.task)
        self._waste.forget(event.task, self._now)
        if not self._has_master:
            self._containers.note_release(event.task, self._now.wall)
        self._lose_agent(*event)
        self._vacate(event.task)

    def _on_container_ended(self, event: messages.ContainerEnded) -> None:
        """Records why a container ended. If its agent had joined, only the link tells when that agent is gone."""
        name = event.task
        cause, known = self._cause(name, *event.problem), self._containers.given_up.get(name)
        self._containers.end(name, event.is_seen_by_node)
        self._containers.note_release(name, self._now.wall)
        has_joined = self._tasks[name].phase != TaskPhase.PENDING
        if event.is_explained and known and known.reason in SEEN_FROM_INSIDE:
            self._correct_cause(name, cause)
        elif not has_joined or (event.is_explained and name in self._containers.connected):
            self._give_up(cause)
        self._vacate(name)

    def _correct_cause(self, name: str, cause: Outcome) -> None:
        """Replaces what the agent or its link showed of a loss with the runtime's explanation."""
        self._containers.given_up[name] = cause

    def _give_up(self, cause: Outcome) -> None:
        """Runs no further command in the container of `cause.task`, and gives it back unless it is working."""
        name, held = str(cause.task), self._containers
        self._idle.pop(name, None)
        if name in held.given_up:
            return
        held.given_up[name] = cause
        if name in self._working:
            return
        if name in held.wanted:
            del held.wanted[name]
            held.vacant.add(name)
        elif name in held.connected:
            self._actions.append(Release([name]))
        elif name in held.placed and self._tasks[name].phase == TaskPhase.PENDING:
            self._actions.append(Dismiss(name))
        self._mark_ended(name, TaskPhase.LOST if self._counts_as_lost(cause) else TaskPhase.STOPPED)

    def _counts_as_lost(self, cause: Outcome) -> bool:
        return cause.reason != RESIZED

    def _vacate(self, name: str) -> None:
        """Makes the task vacant, if it was given up and both its container and its agent are gone."""
        held = self._containers
        is_gone = self._has_master and name not in held.placed and name not in held.connected
        if is_gone and name in held.given_up and name not in held.vacant:
            held.vacate(name)
            self._take_vacancy(name, held.given_up[name])

    def _on_took_over(self, event: messages.TookOver) -> None:
        """Continues from an earlier master's state, with none of its containers."""
        self._history.restore(event.state)
        self._tasks.update(event.state.tasks)
        for name in self._tasks:
            self._containers.note_release(name, self._now.wall)
        self._size = event.state.workers or self._size
        self._started, self._outcome = event.state.started, event.state.outcome

    # What the tasks use, and what they waste.

    def _on_reported(self, event: messages.Reported) -> None:
        name, waste = event.task, self._waste
        before, notices = self._tasks[name].use, (waste.stall, waste.idle_gpus)
        peak = before.peak_memory if before else 0
        self._containers.update(name, use=event.use._replace(peak_memory=max(peak, event.use.peak_memory)))
        if self.step == Step.RUNNING and not self._outcome and name in self._working and not self._is_sidecar(name):
            waste.note(event, self._now)
            self._judge_stall()
            self._judge_gpus()
        if notices == (waste.stall, waste.idle_gpus):
            self.store_within = STORE_NEWS_SECONDS if event.use.peak_memory > 1.1 * peak else _STORE_ROUTINE_SECONDS

    def _judge_stall(self) -> None:
        waste, stalled, timeout = self._waste, self._find_stalled(), self.plan.limits.stall_timeout
        if not stalled:
            waste.end_stall(self._now)
        elif waste.awaits_stacks:
            return
        elif not waste.stall or stalled.keys() != set(waste.stalled_tasks):
            waste.stalled_tasks, waste.awaits_stacks = sorted(stalled), True
            waste.stall = Stall(self._now.wall - max(stalled.values()), waste.stalled_tasks if self.plan.pool else ())
            self._actions.append(StoreStacks(waste.stalled_tasks))
        elif timeout and max(stalled.values()) >= timeout:
            self._end_stalled([name for name in stalled if stalled[name] >= timeout], waste.stall)

    def _on_stacks_stored(self, event: messages.StacksStored) -> None:
        waste = self._waste
        waste.awaits_stacks = False
        if waste.stall:
            # A pool's workers run different trials, so their stacks say nothing of each other.
            waste.stall = waste.stall if self.plan.pool else waste.stall._replace(**event._asdict())
            self._history.add_notice(describe_stall(waste.stall))

    def _judge_gpus(self) -> None:
        waste, timeout = self._waste, self.plan.limits.idle_gpu_timeout
        if not waste.idle_seconds and not waste.idle_gpus:
            return
        had_notice = bool(waste.idle_gpus)
        held = sum(self.plan.role(role_of(name)).gpus for name in self._working if not self._is_sidecar(name))
        seconds = waste.count_idle_gpus(held, self._now)
        if waste.idle_gpus and not had_notice:
            self._history.add_notice(describe_idle_gpus(waste.idle_gpus))
        if timeout and seconds >= timeout:
            advice = "Ask for none with --gpus 0, or raise --idle-gpu-timeout and go on with --resume."
            self._end_job(Reason.IDLE_GPUS, f"It used none of its GPUs for {timeout:g} s. {advice}")

    # The end of a job.

    def _on_tokens_changed(self, event: messages.TokensChanged) -> None:
        """Sets when the job must be told to stop, so that it can still save."""
        self._tokens_end, left = event.end, event.end - self._now.wall
        margin = min(self.plan.stop_grace + _TOKENS_MARGIN_SECONDS, left / 4)
        self._tokens_deadline = self._now.monotonic + left - margin

    def _on_stop_requested(self, event: messages.StopRequested) -> None:
        if event.grace is not None and not self.is_ending:
            self._stop_grace = event.grace
        self._end_job(Reason.STOPPED, event.message)

    def _enforce_deadlines(self) -> None:
        if self._is_due(self._run_deadline):
            self._run_deadline = None
            self._end_job(Reason.RUN_DEADLINE, run_deadline_message(self.plan.run_timeout))
        if self._is_due(self._tokens_deadline):
            self._tokens_deadline = None
            self._end_job(Reason.TOKENS_ENDED, _TOKENS_END_MESSAGE)

    def _end_job(self, reason: str, message: str) -> None:
        """Ends the job, unless it is ending already."""
        if not self.is_ending:
            self._outcome = None
            self._end_with(Outcome(reason, message, self._now.wall))

    def _end_with(self, outcome: Outcome) -> None:
        """Offers an outcome, and adds it to the history if it stands."""
        self._decide(outcome)
        if self._outcome is outcome:
            is_failure = outcome.reason not in (Reason.COMPLETED, Reason.STOPPED, RESIZED)
            self._history.add_outcome(outcome, warning=is_failure)

    def _decide(self, outcome: Outcome) -> None:
        """Keeps the earliest failure. Success, or a change of size, stands only until a task's last steps fail."""
        if not self._outcome or self._outcome.reason in (Reason.COMPLETED, RESIZED):
            self._outcome = outcome

    def _advance(self) -> None:
        """Takes the next step, if its time has come."""
        is_late = self._is_due(self._step_deadline)
        if self.step in _BEFORE_THE_OUTCOME:
            if not self._outcome:
                self._run()
            if self._outcome:
                self._store_outcome()
        elif self.step == Step.STOPPING and (is_late or all(map(self._is_sidecar, self._working))):
            self._finish_stopping()
        # An agent that missed its release would exit with an error, and YARN would hold that against the job.
        elif self.step == Step.RELEASING and (is_late or not any(map(self._must_leave, self._containers.connected))):
            self._ended, self._run_deadline, self._tokens_deadline = self._now.wall, None, None
            self._enter(Step.ENDED)

    def _store_outcome(self) -> None:
        self._actions.append(StoreOutcome())
        self._enter(Step.STORING)

    def _on_outcome_stored(self, event: messages.OutcomeStored) -> None:
        if self.step == Step.STORING:
            self._stop_tasks()
            self._enter(Step.STOPPING, self._stop_grace + self.plan.last_copy_timeout + _LEAVE_SECONDS)

    def _await_disconnections(self) -> None:
        self._enter(Step.RELEASING, _LEAVE_SECONDS)

    def _must_leave(self, name: str) -> bool:
        """Whether the job's end waits for this task's agent to disconnect."""
        return not self._is_sidecar(name) and self._tasks[name].phase != TaskPhase.LOST

    # Helpers for the rules.

    def _enter(self, step: Step, seconds: Optional[float] = None) -> None:
        self.step, self._step_deadline = step, None if seconds is None else self._now.monotonic + seconds

    def _set_started(self, started: float) -> None:
        self._started = started
        if self.plan.run_timeout:
            self._run_deadline = self._now.monotonic + self.plan.run_timeout - (self._now.wall - started)

    def _is_due(self, deadline: Optional[float]) -> bool:
        return deadline is not None and self._now.monotonic >= deadline

    def _mark_ended(self, name: str, phase: TaskPhase) -> None:
        if self._tasks[name].ended is None:
            self._containers.update(name, phase=phase, ended=self._now.wall)

    def _cause(self, name: str, reason: str, message: str = "") -> Outcome:
        return Outcome(reason, message, self._now.wall, name)

    def _loss(self, name: str, how: str) -> Outcome:
        return self._cause(name, Reason.TASK_LOST, f"{name} on {self._tasks[name].node} was lost: {how}.")

    @property
    def _has_succeeded(self) -> bool:
        return bool(self._outcome and self._outcome.reason == Reason.COMPLETED)

    def _end_rule(self, name: str) -> str:
        """The task's `EndRule`. The chief is always awaited, whatever its role's rule."""
        return EndRule.AWAITED if name == self.plan.chief else self._end_rules[role_of(name)]

    def _is_sidecar(self, name: str) -> bool:
        return self._end_rule(name) == EndRule.SIDECAR

    def _workers(self) -> List[str]:
        """All tasks but the sidecars."""
        return [name for name in self._tasks if not self._is_sidecar(name)]
