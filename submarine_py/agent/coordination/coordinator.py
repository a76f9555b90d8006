"""The state machine of a gang: tasks that start together and fail together."""

from enum import Enum
from typing import Dict, Iterable, List, Optional, Set

from ..protocol import EndRule, Reason, TaskPhase
from ..protocol.formats import AttemptStart, ClusterMap, Outcome, Plan, Problem, RunState, TaskState
from ..protocol.wording import exit_code_text, name_list, preempted_message, role_of, start_deadline_message, task_name
from . import messages
from .history import History
from .messages import Action, Dismiss, Event, Release, Start, Stop, StoreOutcome, StoreStart, Time
from .placement import LOSSES, UNEXPLAINED, Placement
from .restarts import RESIZED, Restarts

_LEAVE_SECONDS = 60
_EXPLAIN_SECONDS = 5
# Containers tend to come together, so an elastic job waits this long after one before it starts without the rest.
_SETTLE_SECONDS = 5
_TOKENS_ENDED = "It cannot start again, since its HDFS tokens have ended. `submarine renew` prevents that."


class Step(Enum):
    GATHERING = "until enough tasks have joined, and no command that was lost can still be running"
    STARTING = "until the store has the attempt, so that a later master knows of it"
    RUNNING = "until the awaited tasks are done, or one fails"
    FINISHING = "while the trailing tasks have their grace"
    STORING = "until the outcome is stored"
    STOPPING = "until every task has stopped and made its last copy"
    EXPLAINING = "until the runtime has said why the tasks that were lost ended"
    RELEASING = "until the agents have disconnected"
    ENDED = "for good"


_BEFORE_AN_ATTEMPT = (Step.GATHERING, Step.STARTING)


class Coordinator:
    def __init__(self, plan: Plan, tasks: Dict[str, TaskState], now: Time, seconds_to_start: Optional[float]) -> None:
        """With no `seconds_to_start`, a master reports on the containers, and the time runs from the first grant."""
        self._plan = plan
        self._has_master = seconds_to_start is None
        self._rules = {role.name: role.end_rule for role in plan.roles}
        self._placement = Placement(tasks)
        self._tasks = self._placement.tasks
        self._restarts = Restarts(plan, self._has_master)
        self._history = History()
        self._now = now
        self._actions: List[Action] = []
        self.step = Step.GATHERING
        self._outcome: Optional[Outcome] = None
        self._started: Optional[float] = None
        self._ended: Optional[float] = None
        self._tokens_end: Optional[float] = None
        self._attempt, self._stop_grace = 1, plan.stop_grace
        # By the monotonic clock.
        self._step_deadline = None if seconds_to_start is None else now.monotonic + seconds_to_start
        self._run_deadline: Optional[float] = None
        self._last_join = self._last_start = now.monotonic
        # All but the sidecars. Only the first `_size` are wanted, and `_least` of them are enough.
        self._gang = [name for name in tasks if not self._is_sidecar(name)]
        self._size = len(self._gang)
        self._is_elastic = self._has_master and bool(plan.min_workers)
        self._least = (plan.min_workers if self._is_elastic else None) or self._size
        # Those of the gang that could start a command, and the sidecars that have not been given theirs.
        self._idle: Set[str] = set()
        self._idle_sidecars: Set[str] = set()
        # Those that were given a command, and have not yet said that they are done.
        self._working: Set[str] = set()
        # Those of the gang that the latest attempt began with, and those whose commands have not yet exited.
        self._members: Set[str] = set()
        self._awaited: Set[str] = set()
        self._trailing: Set[str] = set()

    @property
    def deadline(self) -> Optional[float]:
        """When `TimePassed` is next due."""
        times = self._next_start or self._step_deadline, self._run_deadline
        return min((due for due in times if due is not None), default=None)

    @property
    def wanted(self) -> List[str]:
        """The tasks that a master should get containers for."""
        return [] if self.is_ending else list(self._placement.wanted)

    @property
    def avoided_nodes(self) -> List[str]:
        return self._placement.avoided_nodes

    @property
    def is_ending(self) -> bool:
        return bool(self._outcome) and self._restart_cost is None

    def state(self) -> RunState:
        phases = (task.phase for task in self._tasks.values())
        outcome = self._outcome if self._outcome and self._outcome.reason != RESIZED else None
        return RunState(
            tasks=dict(self._tasks),
            events=list(self._history.events),
            started=self._started,
            outcome=outcome,
            ended=self._ended,
            all_left=self.step == Step.ENDED and {TaskPhase.PENDING, TaskPhase.LOST}.isdisjoint(phases),
            attempt=self._attempt,
            will_retry=bool(outcome) and not self.is_ending,
            attempts=list(self._restarts.attempts),
            retries_left=self._restarts.retries_left,
            workers=self._size if self._is_elastic else None,
            tokens_end=self._tokens_end,
        )

    def public_state(self) -> RunState:
        """Without what other users must not see."""
        return self._history.public(self.state())

    def admits(self, name: str, container: Optional[str]) -> bool:
        """A task joins only once, and only from its own container: every task has the run's key."""
        task = self._tasks.get(name)
        if not task or task.phase != TaskPhase.PENDING or name in self._placement.given_up or self.is_ending:
            return False
        # A local task has no container, but may inherit the id of one that its submit ran in.
        return not self._has_master or (name in self._placement.placed and task.container in (None, container))

    def handle(self, event: Event, now: Time) -> List[Action]:
        self._now, self._history.now, self._actions = now, now.wall, []
        if self.step != Step.ENDED:
            self._apply(event)
        while self._advance():
            pass
        return self._actions

    def _apply(self, event: Event) -> None:
        if isinstance(event, messages.Granted):
            self._grant(event)
        elif isinstance(event, messages.ContainerEnded):
            self._end_container(event)
        elif isinstance(event, messages.PreemptionAnnounced):
            self._make_way(event.tasks)
        elif isinstance(event, messages.TookOver):
            self._take_over(event.state)
        elif isinstance(event, messages.Scaled):
            self._scale(event.workers)
        elif isinstance(event, messages.TokensChanged):
            self._tokens_end = event.end
        elif isinstance(event, messages.Aborted):
            self._interrupt(*event)
        elif isinstance(event, messages.Joined) and self.admits(event.task, event.address.container):
            self._join(event)
        elif isinstance(event, messages.Exited):
            self._exit(event)
        elif isinstance(event, messages.Failed):
            self._take_problem(event.task, event.problem, event.over_memory)
        elif isinstance(event, messages.Done) and event.task in self._working:
            self._finish_task(event.task, event.problem)
        elif isinstance(event, messages.Disconnected):
            self._placement.connected.discard(event.task)
            self._lose(event.task, event.how, event.was_silent)
            self._vacate(event.task)
        elif isinstance(event, messages.Warned):
            self._history.add_warning(*event)
        elif isinstance(event, messages.Contested):
            self._history.add_contested(*event)
        elif isinstance(event, messages.StopRequested):
            if self._interrupt(Reason.STOPPED, event.message) and event.grace is not None:
                self._stop_grace = event.grace
        elif isinstance(event, messages.StartStored) and self.step == Step.STARTING:
            self._restarts.attempts.pop()
            self.step = Step.GATHERING
            if event.time is None:
                self._interrupt(Reason.OUTPUTS_NOT_SAVED, "It cannot start, since it cannot write to its store.")
            elif self._is_due(self._next_start):
                self._start_attempt(event.time)
        elif isinstance(event, messages.OutcomeStored) and self.step == Step.STORING:
            self._stop_gang()

    def _advance(self) -> bool:
        """Takes the next step, if its time has come. Returns whether it did."""
        step, next_start = self.step, self._next_start
        is_late = not next_start and self._is_due(self._step_deadline)
        if self._is_due(self._run_deadline):
            self._run_deadline = None
            self._interrupt(Reason.RUN_DEADLINE, f"It ran for longer than its limit of {self._plan.run_timeout:g} s.")
        if step in (*_BEFORE_AN_ATTEMPT, Step.RUNNING, Step.FINISHING) and self._outcome:
            if step == Step.STARTING:
                self._restarts.attempts.pop()
            self._actions.append(StoreOutcome())
            self._enter(Step.STORING)
        elif step == Step.GATHERING and self._is_due(next_start) and self._has_master and self._plan.may_restart:
            self._restarts.begin(self._attempt, self._now.wall, (self._tasks[name].node for name in self._idle))
            self._actions.append(StoreStart())
            self._enter(Step.STARTING, self._plan.start_timeout)
        elif step == Step.GATHERING and self._is_due(next_start):
            self._start_attempt(None)
        elif step in _BEFORE_AN_ATTEMPT and is_late:
            absent = set(self._gang[: self._size]) - self._idle or {"Its commands"}
            return self._interrupt(Reason.START_DEADLINE, start_deadline_message(self._plan.start_timeout, absent))
        elif step == Step.RUNNING and self._is_due(next_start):
            self._end(RESIZED, f"Growing to {len(self._members | self._idle)} workers.")
            return True
        # The grace begins once the last copies are done, so that an evaluator can still see the last checkpoint.
        elif step == Step.RUNNING and not self._awaited and EndRule.AWAITED not in map(self._rule, self._working):
            self._enter(Step.FINISHING, self._plan.finish_grace)
        elif step == Step.FINISHING and is_late:
            self._complete()
            return True
        elif step == Step.STOPPING and (is_late or all(map(self._is_sidecar, self._working))):
            for name in sorted(self._working & self._members):
                self._lose(name, "it did not finish stopping", True)
            self._enter(Step.EXPLAINING, _EXPLAIN_SECONDS)
        elif step == Step.EXPLAINING and (is_late or not self._is_cause_to_come):
            self._end_attempt()
        # An agent that missed its release would exit with an error, and YARN would hold that against the job.
        elif step == Step.RELEASING and (is_late or all(map(self._is_expendable, self._placement.connected))):
            self._ended, self._run_deadline = self._now.wall, None
            self._enter(Step.ENDED)
        self._release_idle()
        self._replace_vacant()
        return self.step != step

    # Containers come and go.

    def _grant(self, event: messages.Granted) -> None:
        address = TaskState(node=event.node, node_http_port=event.node_http_port, container=event.container)
        self._add_container(event.task, address)
        self._placement.placed.add(event.task)
        if self.step == Step.GATHERING and self._step_deadline is None:
            self._step_deadline = self._now.monotonic + self._plan.start_timeout

    def _add_container(self, name: str, address: TaskState) -> None:
        is_for_later = self.step not in _BEFORE_AN_ATTEMPT and not self._is_sidecar(name)
        self._placement.add_container(name, address, self._attempt + is_for_later)
        self._history.add(name, f"Got a container on {address.node}")

    def _join(self, event: messages.Joined) -> None:
        name, address = event.task, event.address
        if not self._has_master:
            self._add_container(name, address)
        self._tasks[name] = address._replace(phase=TaskPhase.WAITING, containers=self._tasks[name].containers)
        self._placement.connected.add(name)
        (self._idle_sidecars if self._is_sidecar(name) else self._idle).add(name)
        self._last_join = self._now.monotonic
        if self.step == Step.GATHERING and self._step_deadline is not None:
            # The task that has waited longest sets the deadline.
            self._step_deadline = min(self._step_deadline, self._now.monotonic + event.seconds_to_start)
        self._take_problem(name, event.problem)
        if name in self._idle_sidecars and self.step in (Step.RUNNING, Step.FINISHING):
            self._start([name], None)

    def _end_container(self, event: messages.ContainerEnded) -> None:
        """For an agent that joined, its link tells that it is gone. This only adds the cause."""
        name, given_up = event.task, self._placement.given_up
        cause, known = Outcome(*event.problem, self._now.wall, name), given_up.get(name)
        self._placement.end_container(name, event.is_seen_by_node)
        if event.is_explained and known and known.reason in UNEXPLAINED:
            given_up[name] = cause
            if self._outcome and self._outcome.task == name and self._outcome.reason in UNEXPLAINED:
                self._outcome = self._outcome._replace(reason=cause.reason, message=cause.message)
            if name in self._members or self._is_sidecar(name):
                self._history.add_failure(cause, self._restarts.is_possible)
        elif self._tasks[name].phase == TaskPhase.PENDING or (event.is_explained and name in self._placement.connected):
            self._give_up(cause)
        self._vacate(name)

    def _make_way(self, names: Iterable[str]) -> None:
        """YARN will soon kill these containers, so their commands are given the time that is left."""
        for name in names:
            if name in self._placement.placed and name not in self._placement.given_up:
                if self.step == Step.FINISHING and name in self._trailing:
                    self._complete()
                needs_no_stop = self._outcome or self._tasks[name].ended is not None
                cause = Outcome(Reason.PREEMPTED, preempted_message(name), self._now.wall, name)
                self._give_up(cause, fails_task=not needs_no_stop)

    def _take_problem(self, name: str, problem: Optional[Problem], over_memory: Optional[str] = None) -> None:
        if problem:
            failure = Outcome(*problem, self._now.wall, name, over_memory=over_memory)
            if name in self._working and failure.reason not in LOSSES:
                self._fail(failure)
            else:
                self._give_up(failure)

    def _lose(self, name: str, how: str, was_silent: bool) -> None:
        if name in self._working or name in self._idle or name in self._idle_sidecars:
            self._placement.mark_ended(name, TaskPhase.LOST, self._now.wall)
            message = f"{name} on {self._tasks[name].node} was lost: {how}."
            self._give_up(Outcome(Reason.TASK_LOST, message, self._now.wall, name))
        if name in self._working and not self._is_sidecar(name):
            self._placement.add_lease(name, self._now.monotonic + self._lease_seconds, was_silent)
        self._working.discard(name)
        # A frozen agent would keep its container.
        if name in self._placement.placed and name in self._placement.given_up and not self.is_ending:
            self._actions.append(Dismiss(name))

    def _give_up(self, cause: Outcome, fails_task: bool = True) -> None:
        """The task's container will run no further command. Whether it is replaced is decided once it has gone."""
        name = str(cause.task)
        earlier = self._placement.given_up.get(name)
        is_news = not earlier
        if not earlier or (earlier.reason == RESIZED and name in self._working):
            self._placement.given_up[name] = cause
        self._idle.discard(name)
        self._idle_sidecars.discard(name)
        if name in self._working:
            if fails_task:
                self._fail(cause)
            return
        if is_news and name in self._placement.connected:
            self._actions.append(Release([name]))
        elif is_news and name in self._placement.placed and self._tasks[name].phase == TaskPhase.PENDING:
            self._actions.append(Dismiss(name))
        is_wanted = cause.reason != RESIZED and not self.is_ending
        self._placement.mark_ended(name, TaskPhase.LOST if is_wanted else TaskPhase.STOPPED, self._now.wall)
        if not self._has_master and name in self._members:
            self._restarts.is_forbidden = True
        elif not self._has_master and not self.is_ending:
            self._fail(cause)

    def _vacate(self, name: str) -> None:
        placement, cause = self._placement, self._placement.given_up.get(name)
        if not cause or not self._has_master or name in placement.placed or name in placement.connected:
            return
        placement.vacate(name)
        if name in self._members or cause.reason == RESIZED or self.is_ending:
            return
        # It had no part in an attempt. What a running job only wanted to grow by must not end it.
        is_spare = self._is_elastic and self._started is not None and not self._is_sidecar(name)
        if (is_spare or cause.reason in LOSSES) and placement.count_replacement(name):
            if not self._is_sidecar(name):
                self._history.add_failure(cause, True)
            return
        placement.vacant.discard(name)
        if is_spare and (self.step not in _BEFORE_AN_ATTEMPT or len(self._idle) >= self._least):
            self._history.add_failure(cause, True)
        elif not self._is_sidecar(name):
            self._restarts.is_forbidden = True
            self._fail(cause)
        elif self._tasks[name].started is None:
            self._fail(cause)

    def _replace_vacant(self) -> None:
        may_grow = self._is_elastic and self.step == Step.RUNNING and not self._have_tokens_ended
        if self._placement.vacant and (self.step in _BEFORE_AN_ATTEMPT or may_grow) and not self._outcome:
            sidecars = [] if may_grow else [name for name in self._placement.vacant if self._is_sidecar(name)]
            for name in self._gang[: self._size] + sorted(sidecars):
                if name in self._placement.vacant and not (may_grow and name in self._members):
                    self._members.discard(name)
                    self._placement.want(name)

    def _release_idle(self) -> None:
        """Until then, a task that has finished keeps its container for the next attempt."""
        if not self._restarts.is_possible and (self._outcome or self.step not in _BEFORE_AN_ATTEMPT):
            names = sorted(self._idle | self._idle_sidecars)
            self._idle, self._idle_sidecars = set(), set()
            for name in names:
                self._placement.mark_ended(name, TaskPhase.STOPPED, self._now.wall)
            self._actions += [Release(names)] * bool(names)

    # The size changes.

    def _scale(self, workers: int) -> None:
        if not self._is_elastic or workers == self._size or workers < self._least or self.is_ending:
            return
        self._history.add("job", f"Scaled to {workers} workers")
        surplus = self._gang[workers : self._size]
        self._resize_gang(workers)
        for name in surplus:
            if name in self._placement.wanted:
                del self._placement.wanted[name]
                self._placement.vacant.add(name)
            self._give_up(Outcome(RESIZED, "", self._now.wall, name), fails_task=False)
        if self._can_resize and self._members.intersection(surplus):
            self._end(RESIZED, f"Shrinking to {workers} workers.")

    def _resize_gang(self, workers: int) -> None:
        self._size = workers
        while len(self._gang) < workers:
            role, _, index = self._gang[-1].rpartition("-")
            self._gang.append(task_name(role, int(index) + 1))
            self._placement.want(self._gang[-1])

    @property
    def _can_resize(self) -> bool:
        """Not once a command has exited: the job is about to end."""
        is_whole = self.step == Step.RUNNING and not self._outcome and len(self._awaited) == len(self._members)
        return self._is_elastic and is_whole and not self._have_tokens_ended

    @property
    def _next_start(self) -> Optional[float]:
        """When the next attempt is due with the tasks that are here, if they are enough for one."""
        if self.step == Step.GATHERING and len(self._idle) >= self._least:
            here, earliest = len(self._idle), self._placement.leases_end
        elif self._idle and self._can_resize:
            here, earliest = len(self._idle) + len(self._members), self._last_start + self._plan.resize_interval
        else:
            return None
        return max(earliest, self._last_join + (_SETTLE_SECONDS if here < self._size else 0))

    # Attempts begin and end.

    def _take_over(self, state: RunState) -> None:
        """Continues from an earlier master's state, with none of its containers."""
        self._history.restore(state.events)
        self._tasks.update(state.tasks)
        self._started, self._attempt, self._outcome = state.started, state.attempt, state.outcome
        self._restarts.attempts = list(state.attempts)
        self._restarts.retries_left = state.retries_left or 0
        running = bool(state.attempts) and state.attempts[-1].ended is None
        if not state.outcome or state.will_retry or (state.outcome.reason == Reason.COMPLETED and not state.ended):
            self._outcome = None
            lost = Outcome(Reason.APPLICATION_FAILED, "The job's master was lost.", self._now.wall)
            self._history.add("job", lost.message, warning=True)
            # An attempt that had failed or was preempted costs what it would have cost the earlier master.
            cause = state.outcome if state.outcome and state.will_retry else lost
            cost = int(running and cause.reason != Reason.PREEMPTED)
            self._restarts.end(self._now.wall, cause)
            if cost > self._restarts.retries_left:
                self._outcome = lost._replace(message="The job's master was lost, and no retry is left.")
            else:
                self._restarts.retries_left -= cost
                self._attempt += running
        self._gang = [name for name in self._tasks if not self._is_sidecar(name)]
        self._resize_gang(state.workers or self._size)
        self._placement.wanted.clear()
        self._restarts.is_forbidden = bool(self._outcome)
        for name in self._tasks:
            self._placement.mark_ended(name, TaskPhase.STOPPED, self._now.wall)
            self._placement.vacant.add(name)
        if state.attempts:
            self._started = self._started or state.attempts[0].started
            self._set_run_deadline(self._now.wall - self._started)
            self._placement.add_unknown_lease(self._now.monotonic + self._lease_seconds)

    def _start_attempt(self, store_time: Optional[float]) -> None:
        if self._started is None:
            self._started = self._now.wall
            self._set_run_deadline(0)
        self._members, self._idle, self._last_start = self._idle, set(), self._now.monotonic
        self._awaited, self._trailing = (
            {name for name in self._members if self._rule(name) == rule} for rule in (EndRule.AWAITED, EndRule.TRAILING)
        )
        self._restarts.begin(self._attempt, self._now.wall, (self._tasks[name].node for name in self._members))
        self._history.add_start(self._attempt, self._last_attempt, len(self._members), self._size)
        self._start([name for name in self._tasks if name in self._members or name in self._idle_sidecars], store_time)
        self._enter(Step.RUNNING)

    def _set_run_deadline(self, elapsed: float) -> None:
        if self._plan.run_timeout:
            self._run_deadline = self._now.monotonic + self._plan.run_timeout - elapsed

    def _start(self, names: List[str], store_time: Optional[float]) -> None:
        cluster: ClusterMap = {}
        for name in filter(self._members.__contains__, self._gang):
            cluster.setdefault(role_of(name), []).append(f"{self._tasks[name].ip}:{self._tasks[name].port}")
        agents = {name: (task.ip, task.agent_port) for name, task in self._tasks.items()}
        absent = [name for name in self._gang[: self._size] if name not in self._members]
        details = AttemptStart(self._attempt, self._last_attempt, store_time, absent)
        self._actions.append(Start(names, details, cluster, agents))
        self._idle_sidecars = set()
        self._working.update(names)
        for name in names:
            self._placement.update(name, phase=TaskPhase.RUNNING, started=self._now.wall, exit_code=None, ended=None)

    def _exit(self, event: messages.Exited) -> None:
        name, code = event.task, event.code
        phase = TaskPhase.STOPPED if event.stopped else TaskPhase.ERROR if code else TaskPhase.COMPLETED
        self._placement.update(name, phase=phase, exit_code=code, ended=self._now.wall)
        if event.stopped:
            self._history.add(name, "Stopped")
        elif code and not self._outcome:
            message = f"{name} exited with code {exit_code_text(code)}.{event.remark}"
            self._fail(Outcome(Reason.TASK_FAILED, message, self._now.wall, name, code, event.stderr))
        else:
            # Once the job is ending, a task may die of the others being stopped.
            self._history.add(name, f"Exited with code {exit_code_text(code)}", warning=bool(code))
            self._awaited.discard(name)
            self._trailing.discard(name)
            if not self._awaited and not self._trailing and name in self._members:
                self._complete()

    def _finish_task(self, name: str, problem: Optional[Problem]) -> None:
        # A container that is being ended may have lost its files already. The next attempt does without them.
        if problem and name in self._losses and self._outcome and not self.is_ending:
            self._history.add_warning(name, problem[1])
        else:
            self._take_problem(name, problem)
        self._working.discard(name)
        self._placement.mark_ended(name, TaskPhase.STOPPED, self._now.wall)
        if self._is_sidecar(name) or name in self._placement.given_up:
            self._actions.append(Release([name]))
        else:
            self._idle.add(name)

    def _stop_gang(self) -> None:
        names = sorted(self._working & self._members)
        preempted = {name for name, loss in self._losses.items() if loss.reason == Reason.PREEMPTED}
        short_grace = min(self._stop_grace, self._plan.preemption_grace)
        self._actions.append(Stop([name for name in names if name in preempted], short_grace, self._succeeded))
        self._actions.append(Stop([name for name in names if name not in preempted], self._stop_grace, self._succeeded))
        self._enter(Step.STOPPING, self._stop_grace + self._plan.last_copy_timeout + _LEAVE_SECONDS)

    def _end_attempt(self) -> None:
        outcome, losses, cost = self._outcome, self._losses, self._restart_cost
        assert outcome
        if cost is not None and self._have_tokens_ended:
            self._history.add("job", _TOKENS_ENDED, warning=True)
            self._restarts.is_forbidden, cost = True, None
            if outcome.reason == RESIZED:
                outcome = self._outcome = Outcome(Reason.OUTPUTS_NOT_SAVED, _TOKENS_ENDED, self._now.wall)
        if cost is not None:
            self._restarts.spend(cost, losses)
            preemptions = (loss for loss in losses.values() if loss.reason == Reason.PREEMPTED)
            self._restarts.end(self._now.wall, next(preemptions, None) or next(iter(losses.values()), outcome))
            self._attempt, self._outcome, self._last_join = self._attempt + 1, None, self._now.monotonic
            for name in self._idle:
                self._placement.update(name, phase=TaskPhase.WAITING, exit_code=None, ended=None)
            self._enter(Step.GATHERING, self._plan.start_timeout)
            return
        self._restarts.is_forbidden = True
        self._restarts.end(self._now.wall, outcome)
        # Only sidecars are left, and nobody waits for them.
        self._actions.append(Stop(sorted(self._working), 0, False))
        for name in self._working:
            self._placement.mark_ended(name, TaskPhase.STOPPED, self._now.wall)
        self._working = set()
        self._enter(Step.RELEASING, _LEAVE_SECONDS)

    # The outcome is decided.

    def _complete(self) -> None:
        """The awaited tasks have exited, and the trailing ones have too or have had their grace."""
        if not self._outcome:
            grace, late = self._plan.finish_grace, name_list(self._trailing)
            stopped = f" Stopped, as still running {grace:g} s later: {late}." if late else ""
            self._end(Reason.COMPLETED, f"Every awaited task exited with code 0.{stopped}")

    def _interrupt(self, reason: Reason, message: str) -> bool:
        """End the job, unless it is ending already. Returns whether this decided its outcome."""
        was_ending, self._restarts.is_forbidden = self.is_ending, True
        if not was_ending:
            self._outcome = None
            self._end(reason, message)
        return not was_ending

    def _end(self, reason: str, message: str) -> None:
        outcome = Outcome(reason, message, self._now.wall)
        self._history.add_outcome(outcome, warning=reason not in (Reason.COMPLETED, Reason.STOPPED, RESIZED))
        self._decide(outcome)

    def _fail(self, failure: Outcome) -> None:
        is_sidecar = self._is_sidecar(str(failure.task))
        self._history.add_failure(failure, self._restarts.is_possible, quotes_stderr=is_sidecar)
        if not is_sidecar:
            self._decide(failure)

    def _decide(self, outcome: Outcome) -> None:
        """The earliest failure stands. Success, or a change of size, stands only until a task's last steps fail."""
        if not self._restarts.can_mend(outcome.reason) or self.step in _BEFORE_AN_ATTEMPT:
            self._restarts.is_forbidden = True
        if not self._outcome or self._outcome.reason in (Reason.COMPLETED, RESIZED):
            self._outcome = outcome

    def _enter(self, step: Step, seconds: Optional[float] = None) -> None:
        self.step, self._step_deadline = step, None if seconds is None else self._now.monotonic + seconds

    @property
    def _succeeded(self) -> bool:
        return bool(self._outcome and self._outcome.reason == Reason.COMPLETED)

    @property
    def _losses(self) -> Dict[str, Outcome]:
        given_up = self._placement.given_up.items()
        return {name: cause for name, cause in given_up if name in self._members and cause.reason != RESIZED}

    @property
    def _restart_cost(self) -> Optional[int]:
        return (
            self._restarts.cost(self._outcome, self._losses) if self._outcome and self._restarts.is_possible else None
        )

    @property
    def _last_attempt(self) -> int:
        """If only failures follow."""
        return self._attempt + self._restarts.retries_left

    @property
    def _lease_seconds(self) -> float:
        """An agent that hears nothing stops its command within this time."""
        return self._plan.heartbeat_timeout + self._plan.stop_grace

    @property
    def _have_tokens_ended(self) -> bool:
        return self._tokens_end is not None and self._now.wall > self._tokens_end

    @property
    def _is_cause_to_come(self) -> bool:
        return any(name in self._placement.placed and loss.reason in UNEXPLAINED for name, loss in self._losses.items())

    def _rule(self, name: str) -> str:
        """The chief is always awaited, whatever its role's rule."""
        return EndRule.AWAITED if name == self._plan.chief else self._rules[role_of(name)]

    def _is_sidecar(self, name: str) -> bool:
        return self._rule(name) == EndRule.SIDECAR

    def _is_expendable(self, name: str) -> bool:
        return self._is_sidecar(name) or self._tasks[name].phase == TaskPhase.LOST

    def _is_due(self, deadline: Optional[float]) -> bool:
        return deadline is not None and self._now.monotonic >= deadline
