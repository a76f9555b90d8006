"""The state machine of a gang: tasks that start together and fail together."""

from enum import Enum
from typing import Dict, List, Optional, Set

from ..protocol import EndRule, Reason, TaskPhase
from ..protocol.formats import ClusterMap, Container, Outcome, Plan, Problem, RunState, TaskState
from ..protocol.wording import exit_code_text, name_list, public_message, role_of, start_deadline_message
from . import messages
from .history import History
from .messages import Action, Event, Release, Start, Stop, StoreOutcome, Time

_LEAVE_SECONDS = 60
_EXPLAIN_SECONDS = 5
# All that an agent can tell when its container is ended from outside.
_UNEXPLAINED = (Reason.TASK_LOST, Reason.TASK_TERMINATED)


class Step(Enum):
    GATHERING = "until every task but the sidecars has joined"
    RUNNING = "until the awaited tasks are done, or one fails"
    FINISHING = "while the trailing tasks have their grace"
    STORING = "until the outcome is stored"
    STOPPING = "until every task has stopped and made its last copy"
    RELEASING = "until the agents have disconnected"
    EXPLAINING = "until the runtime has said why the task that was lost ended"
    ENDED = "for good"


class Coordinator:
    def __init__(self, plan: Plan, tasks: Dict[str, TaskState], now: Time, seconds_to_start: Optional[float]) -> None:
        """With no `seconds_to_start`, a master reports on the containers, and the time runs from the first grant."""
        self._plan = plan
        self._tasks = dict(tasks)
        self._rules = {role.name: role.end_rule for role in plan.roles}
        self._history = History()
        self._now = now
        self._actions: List[Action] = []
        self.step = Step.GATHERING
        self._outcome: Optional[Outcome] = None
        self._started: Optional[float] = None
        self._ended: Optional[float] = None
        self._attempt, self._retries_left, self._stop_grace = 1, plan.retries, plan.stop_grace
        # By the monotonic clock: the limits of this step and of the whole run.
        self._step_deadline = None if seconds_to_start is None else now.monotonic + seconds_to_start
        self._run_deadline: Optional[float] = None
        self._absent = {name for name in tasks if self._rule(name) != EndRule.SIDECAR}
        self._has_master = seconds_to_start is None
        # Those whose containers were granted and have not ended, as far as a master has said.
        self._placed: Set[str] = set()
        self._connected: Set[str] = set()
        # Those that have not yet said that they are done, and those that have but are kept for a retry.
        self._working: Set[str] = set()
        self._kept: Set[str] = set()
        # Those whose commands have not yet exited in this attempt.
        self._awaited, self._trailing = self._with_rule(EndRule.AWAITED), self._with_rule(EndRule.TRAILING)

    @property
    def deadline(self) -> Optional[float]:
        """When `TimePassed` is next due."""
        return min((due for due in (self._step_deadline, self._run_deadline) if due is not None), default=None)

    def state(self) -> RunState:
        phases = (task.phase for task in self._tasks.values())
        all_left = self.step == Step.ENDED and {TaskPhase.PENDING, TaskPhase.LOST}.isdisjoint(phases)
        progress = self._started, self._outcome, self._ended, all_left, self._attempt, self._will_retry
        return RunState(dict(self._tasks), list(self._history.events), *progress)

    def public_state(self) -> RunState:
        """Without what other users must not see."""
        state, outcome = self.state(), self._outcome
        public = outcome and Outcome(outcome.reason, public_message(outcome.reason, outcome.message), outcome.time)
        return state._replace(events=self._history.public_events(), outcome=public)

    @property
    def is_ending(self) -> bool:
        return bool(self._outcome and not self._will_retry)

    def admits(self, name: str, container: Optional[str]) -> bool:
        """A task joins only once, and only from its own container: every task has the run's key."""
        task = self._tasks.get(name)
        if self.is_ending or not task or task.phase != TaskPhase.PENDING:
            return False
        # A local task has no container, but may inherit the id of one that its submit ran in.
        return not self._has_master or (name in self._placed and task.container in (None, container))

    def handle(self, event: Event, now: Time) -> List[Action]:
        self._now, self._history.now, self._actions = now, now.wall, []
        if self.step != Step.ENDED:
            self._apply(event)
        while self._advance():
            pass
        self._release_kept()
        return self._actions

    def _apply(self, event: Event) -> None:
        if isinstance(event, messages.Granted):
            self._grant(event)
        elif isinstance(event, messages.ContainerEnded):
            self._end_container(event)
        elif isinstance(event, messages.Aborted):
            self._interrupt(*event)
        elif isinstance(event, messages.Joined) and self.admits(event.task, event.address.container):
            self._join(event)
        elif isinstance(event, messages.Exited):
            self._exit(event)
        elif isinstance(event, messages.Failed):
            self._take_problem(event.task, event.problem, event.over_memory)
        elif isinstance(event, messages.Done):
            self._take_problem(event.task, event.problem)
            self._leave(event.task, TaskPhase.STOPPED)
            if self._rule(event.task) == EndRule.SIDECAR:
                self._actions.append(Release([event.task]))
            else:
                self._kept.add(event.task)
        elif isinstance(event, messages.Disconnected):
            self._connected.discard(event.task)
            if event.task in self._working:
                self._lose(event.task, event.how)
            elif event.task in self._kept:
                self._kept.discard(event.task)
                self._retries_left = 0
        elif isinstance(event, messages.Warned):
            self._history.add_warning(*event)
        elif isinstance(event, messages.Contested):
            self._history.add_contested(*event)
        elif isinstance(event, messages.StopRequested):
            if self._interrupt(Reason.STOPPED, event.message) and event.grace is not None:
                self._stop_grace = event.grace
        elif isinstance(event, messages.OutcomeStored) and self.step == Step.STORING:
            self._actions.append(Stop(self._working_in_gang(), self._stop_grace, self._succeeded))
            self._enter(Step.STOPPING, self._stop_grace + self._plan.last_copy_timeout + _LEAVE_SECONDS)

    def _advance(self) -> bool:
        """Takes the next step, if its time has come. Returns whether it did."""
        step, is_late = self.step, self._is_due(self._step_deadline)
        if self._is_due(self._run_deadline):
            self._run_deadline = None
            self._interrupt(Reason.RUN_DEADLINE, f"It ran for longer than its limit of {self._plan.run_timeout:g} s.")
        if step in (Step.GATHERING, Step.RUNNING, Step.FINISHING) and self._outcome:
            self._actions.append(StoreOutcome())
            self._enter(Step.STORING)
        elif step == Step.GATHERING and not self._absent:
            self._started = self._now.wall
            self._run_deadline = self._now.monotonic + self._plan.run_timeout if self._plan.run_timeout else None
            self._start_attempt()
        elif step == Step.GATHERING and is_late:
            self._end(Reason.START_DEADLINE, start_deadline_message(self._plan.start_timeout, self._absent))
            return True
        # The grace begins once the last copies are done, so that an evaluator can still see the last checkpoint.
        elif step == Step.RUNNING and not self._awaited and EndRule.AWAITED not in map(self._rule, self._working):
            self._enter(Step.FINISHING, self._plan.finish_grace)
        elif step == Step.FINISHING and is_late:
            self._complete()
            return True
        elif step == Step.STOPPING and (is_late or all(self._rule(name) == EndRule.SIDECAR for name in self._working)):
            self._end_attempt()
        # An agent that missed its release would exit with an error, and YARN would hold that against the job.
        elif step == Step.RELEASING and (is_late or all(map(self._is_expendable, self._connected))):
            self._enter(Step.EXPLAINING, _EXPLAIN_SECONDS)
        elif step == Step.EXPLAINING and (is_late or not self._is_cause_to_come):
            self._ended, self._run_deadline = self._now.wall, None
            self._enter(Step.ENDED)
        return self.step != step

    def _grant(self, event: messages.Granted) -> None:
        address = TaskState(node=event.node, node_http_port=event.node_http_port, container=event.container)
        self._add_container(event.task, address)
        self._placed.add(event.task)
        if self.step == Step.GATHERING and self._step_deadline is None:
            self._step_deadline = self._now.monotonic + self._plan.start_timeout

    def _add_container(self, name: str, address: TaskState) -> None:
        containers = [*self._tasks[name].containers, Container(address.container, address.node)]
        self._tasks[name] = address._replace(containers=containers)
        self._history.add(name, f"Got a container on {address.node}")

    def _end_container(self, event: messages.ContainerEnded) -> None:
        """For an agent that joined, its link tells that it is gone. This only adds the cause."""
        name, (reason, message) = event.task, event.problem
        self._placed.discard(name)
        if self._tasks[name].phase == TaskPhase.PENDING:
            self._leave(name, TaskPhase.STOPPED if self.is_ending else TaskPhase.LOST)
            if not self.is_ending:
                self._fail(Outcome(reason, message, self._now.wall, name))
        elif event.is_explained and self._outcome and self._awaits_cause(name):
            self._outcome = self._outcome._replace(reason=reason, message=message)
            self._history.add(name, message, True, public_message(reason, message))
        elif event.is_explained and (name in self._working or self._rule(name) == EndRule.SIDECAR):
            self._fail(Outcome(reason, message, self._now.wall, name))

    def _join(self, event: messages.Joined) -> None:
        name, address = event.task, event.address
        if not self._has_master:
            self._add_container(name, address)
        self._tasks[name] = address._replace(phase=TaskPhase.WAITING, containers=self._tasks[name].containers)
        self._absent.discard(name)
        self._connected.add(name)
        self._working.add(name)
        if self.step == Step.GATHERING and self._step_deadline is not None:
            # The task that has waited longest sets the deadline.
            self._step_deadline = min(self._step_deadline, self._now.monotonic + event.seconds_to_start)
        elif self._started is not None:
            self._start([name])
        self._take_problem(name, event.problem)

    def _exit(self, event: messages.Exited) -> None:
        name, code = event.task, event.code
        phase = TaskPhase.STOPPED if event.stopped else TaskPhase.ERROR if code else TaskPhase.COMPLETED
        self._tasks[name] = self._tasks[name]._replace(phase=phase, exit_code=code, ended=self._now.wall)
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
            if not self._awaited and not self._trailing:
                self._complete()

    def _take_problem(self, name: str, problem: Optional[Problem], over_memory: Optional[str] = None) -> None:
        if problem and name in self._working:
            self._fail(Outcome(*problem, self._now.wall, name, over_memory=over_memory))
        elif problem and name in self._kept:
            self._retries_left = 0

    def _leave(self, name: str, phase: TaskPhase) -> None:
        self._working.discard(name)
        if self._tasks[name].ended is None:
            self._tasks[name] = self._tasks[name]._replace(phase=phase, ended=self._now.wall)

    def _lose(self, name: str, how: str) -> None:
        self._leave(name, TaskPhase.LOST)
        message = f"{name} on {self._tasks[name].node} was lost: {how}."
        self._fail(Outcome(Reason.TASK_LOST, message, self._now.wall, name))

    def _start_attempt(self) -> None:
        of = f" (attempt {self._attempt} of {self._plan.retries + 1})" if self._plan.retries else ""
        self._history.add("job", f"Every task is ready; starting the commands{of}")
        self._start([name for name, task in self._tasks.items() if task.phase == TaskPhase.WAITING])
        self._enter(Step.RUNNING)

    def _start(self, names: List[str]) -> None:
        cluster: ClusterMap = {}
        for name, task in self._tasks.items():
            if self._rule(name) != EndRule.SIDECAR:
                cluster.setdefault(role_of(name), []).append(f"{task.ip}:{task.port}")
        agents = {name: (task.ip, task.agent_port) for name, task in self._tasks.items()}
        self._actions.append(Start(names, self._attempt, cluster, agents))
        for name in names:
            self._tasks[name] = self._tasks[name]._replace(phase=TaskPhase.RUNNING, started=self._now.wall)

    def _end_attempt(self) -> None:
        for name in self._working_in_gang():
            self._lose(name, "it did not finish stopping")
        if self._will_retry:
            self._attempt, self._retries_left, self._outcome = self._attempt + 1, self._retries_left - 1, None
            self._awaited, self._trailing = self._with_rule(EndRule.AWAITED), self._with_rule(EndRule.TRAILING)
            for name in self._kept:
                self._tasks[name] = self._tasks[name]._replace(phase=TaskPhase.WAITING, exit_code=None, ended=None)
            self._working, self._kept = self._working | self._kept, set()
            self._start_attempt()
            return
        # Only sidecars are left, and nobody waits for them.
        self._actions.append(Stop(sorted(self._working), 0, False))
        for name in sorted(self._working):
            self._leave(name, TaskPhase.STOPPED)
        self._retries_left = 0
        self._enter(Step.RELEASING, _LEAVE_SECONDS)

    def _release_kept(self) -> None:
        if self._kept and not self._retries_left:
            self._actions.append(Release(sorted(self._kept)))
            self._kept = set()

    def _complete(self) -> None:
        """The awaited tasks have exited, and the trailing ones have too or have had their grace."""
        if not self._outcome:
            grace, late = self._plan.finish_grace, name_list(self._trailing)
            stopped = f" Stopped, as still running {grace:g} s later: {late}." if late else ""
            self._end(Reason.COMPLETED, f"Every awaited task exited with code 0.{stopped}")

    def _interrupt(self, reason: Reason, message: str) -> bool:
        """End the job, unless it is ending already. Returns whether this decided its outcome."""
        if self.is_ending:
            return False
        self._outcome = None
        self._end(reason, message)
        return True

    def _end(self, reason: Reason, message: str) -> None:
        is_warning = reason not in (Reason.COMPLETED, Reason.STOPPED)
        self._history.add("job", message, is_warning, public_message(reason, message))
        self._decide(Outcome(reason, message, self._now.wall))

    def _fail(self, failure: Outcome) -> None:
        name, public = str(failure.task), public_message(failure.reason, failure.message)
        if self._rule(name) == EndRule.SIDECAR:
            last_line = failure.stderr.strip().splitlines()[-1:]
            self._history.add(name, " ".join([failure.message, *last_line]), True, public)
        else:
            self._history.add(name, failure.message, True, public)
            self._decide(failure)

    def _decide(self, outcome: Outcome) -> None:
        """The earliest failure stands. Success stands only until a task's last steps fail."""
        # A retry needs every container, and mends only a failure of the user's code.
        if outcome.reason != Reason.TASK_FAILED:
            self._retries_left = 0
        if not self._outcome or self._succeeded:
            self._outcome = outcome

    def _enter(self, step: Step, seconds: Optional[float] = None) -> None:
        self.step, self._step_deadline = step, None if seconds is None else self._now.monotonic + seconds

    @property
    def _succeeded(self) -> bool:
        return bool(self._outcome and self._outcome.reason == Reason.COMPLETED)

    @property
    def _will_retry(self) -> bool:
        return bool(self._retries_left and self._outcome and self._outcome.reason == Reason.TASK_FAILED)

    def _rule(self, name: str) -> str:
        """The chief is always awaited, whatever its role's rule."""
        return EndRule.AWAITED if name == self._plan.chief else self._rules[role_of(name)]

    def _with_rule(self, rule: EndRule) -> Set[str]:
        return {name for name in self._tasks if self._rule(name) == rule}

    def _working_in_gang(self) -> List[str]:
        return sorted(name for name in self._working if self._rule(name) != EndRule.SIDECAR)

    @property
    def _is_cause_to_come(self) -> bool:
        task = self._outcome.task if self._outcome else None
        return bool(task and task in self._placed and self._awaits_cause(task))

    def _awaits_cause(self, name: str) -> bool:
        return bool(self._outcome and self._outcome.task == name and self._outcome.reason in _UNEXPLAINED)

    def _is_expendable(self, name: str) -> bool:
        return self._rule(name) == EndRule.SIDECAR or self._tasks[name].phase == TaskPhase.LOST

    def _is_due(self, deadline: Optional[float]) -> bool:
        return deadline is not None and self._now.monotonic >= deadline
