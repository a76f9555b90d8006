"""The state machine of a gang: tasks that start together and fail together."""

from typing import Dict, List, Optional

from ...common.protocol import SEEN_FROM_INSIDE, EndRule, Reason, TaskPhase
from ...common.protocol.formats import AttemptStart, ClusterMap, Outcome, Plan, Problem, RunState, TaskState
from ...common.protocol.wording import exit_code_text, role_of, run_deadline_message, start_deadline_message
from . import containers, messages, size, takeover
from .gang import BEFORE_AN_ATTEMPT, Gang
from .messages import Action, Event, Release, Start, Stop, StoreOutcome, StoreStart, Time
from .policy import LEAVE_SECONDS, TOKENS_END_MESSAGE, Policy, Step, tokens_deadline
from .restarts import RESIZED

_EXPLAIN_SECONDS = 5


class Coordinator(Policy):
    def __init__(self, plan: Plan, tasks: Dict[str, TaskState], now: Time, seconds_to_start: Optional[float]) -> None:
        """With no `seconds_to_start`, a master reports on the containers, and the time runs from the first grant."""
        self._gang = Gang(plan, tasks, now, seconds_to_start)
        super().__init__(self._gang.placement, self._gang.history)

    @property
    def step(self) -> Step:
        return self._gang.step

    @property
    def is_ending(self) -> bool:
        return self._gang.is_ending

    def admits(self, name: str, container: Optional[str]) -> bool:
        return containers.admits(self._gang, name, container)

    @property
    def deadline(self) -> Optional[float]:
        gang = self._gang
        times = size.next_start(gang) or gang.step_deadline, gang.run_deadline, gang.tokens_deadline
        return min((due for due in times if due is not None), default=None)

    def state(self) -> RunState:
        gang = self._gang
        phases = (task.phase for task in gang.tasks.values())
        outcome = gang.outcome if gang.outcome and gang.outcome.reason != RESIZED else None
        return RunState(
            tasks=dict(gang.tasks),
            events=list(gang.history.events),
            started=gang.started,
            outcome=outcome,
            ended=gang.ended,
            all_left=gang.step == Step.ENDED and {TaskPhase.PENDING, TaskPhase.LOST}.isdisjoint(phases),
            attempt=gang.attempt,
            will_retry=bool(outcome) and not gang.is_ending,
            attempts=list(gang.restarts.attempts),
            retries_left=gang.restarts.retries_left,
            workers=gang.size if gang.is_elastic else None,
            tokens_end=gang.tokens_end,
            snapshot_time=gang.history.snapshot_time,
        )

    def handle(self, event: Event, now: Time) -> List[Action]:
        gang = self._gang
        gang.now, gang.history.now, gang.actions = now, now.wall, []
        if gang.step != Step.ENDED:
            self._apply(event)
        while self._advance():
            pass
        return gang.actions

    def _apply(self, event: Event) -> None:
        gang = self._gang
        if isinstance(event, messages.Granted):
            containers.grant(gang, event)
        elif isinstance(event, messages.ContainerEnded):
            containers.end_container(gang, event)
        elif isinstance(event, messages.PreemptionAnnounced):
            containers.make_way(gang, event.tasks)
        elif isinstance(event, messages.TookOver):
            takeover.take_over(gang, event.state)
        elif isinstance(event, messages.Scaled):
            size.scale(gang, event.workers)
        elif isinstance(event, messages.TokensChanged):
            gang.tokens_end, gang.tokens_deadline = event.end, tokens_deadline(gang.plan, event.end, gang.now)
        elif isinstance(event, messages.Aborted):
            gang.interrupt(*event)
        elif isinstance(event, messages.Joined) and containers.admits(gang, event.task, event.address.container):
            containers.join(gang, event)
            if event.task in gang.idle_sidecars and gang.step in (Step.RUNNING, Step.FINISHING):
                self._start([event.task])
        elif isinstance(event, messages.Fetching):
            containers.note_fetch(gang, event)
        elif isinstance(event, messages.Fetched):
            containers.end_fetch(gang, event.task)
        elif isinstance(event, messages.Exited):
            self._exit(event)
        elif isinstance(event, messages.Failed):
            containers.take_problem(gang, event.task, event.problem, event.over_memory)
        elif isinstance(event, messages.Done) and event.task in gang.working:
            self._finish_task(event.task, event.problem)
        elif isinstance(event, messages.Disconnected):
            gang.placement.connected.discard(event.task)
            containers.lose(gang, event.task, event.how, event.was_silent)
            containers.vacate(gang, event.task)
        elif isinstance(event, (messages.Warned, messages.Noticed, messages.SnapshotStored)):
            gang.history.take(event)
        elif isinstance(event, messages.StopRequested):
            if gang.interrupt(Reason.STOPPED, event.message) and event.grace is not None:
                gang.stop_grace = event.grace
        elif isinstance(event, messages.StartStored) and gang.step == Step.STARTING:
            gang.restarts.attempts.pop()
            gang.step = Step.GATHERING
            if not event.is_stored:
                gang.interrupt(Reason.OUTPUTS_NOT_SAVED, "It cannot start, since it cannot write to its store.")
            elif gang.is_due(size.next_start(gang)):
                self._start_attempt()
        elif isinstance(event, messages.OutcomeStored) and gang.step == Step.STORING:
            self._stop_gang()

    def _advance(self) -> bool:
        """Takes the next step, if its time has come. Returns whether it did."""
        gang = self._gang
        step, next_start = gang.step, size.next_start(gang)
        is_late = not next_start and gang.is_due(gang.step_deadline)
        if gang.is_due(gang.run_deadline):
            gang.run_deadline = None
            gang.interrupt(Reason.RUN_DEADLINE, run_deadline_message(gang.plan.run_timeout))
        if gang.is_due(gang.tokens_deadline):
            gang.tokens_deadline = None
            gang.interrupt(Reason.TOKENS_ENDED, TOKENS_END_MESSAGE)
        if step in (*BEFORE_AN_ATTEMPT, Step.RUNNING, Step.FINISHING) and gang.outcome:
            if step == Step.STARTING:
                gang.restarts.attempts.pop()
            gang.actions.append(StoreOutcome())
            gang.enter(Step.STORING)
        elif step == Step.GATHERING and gang.is_due(next_start) and gang.has_master and gang.plan.may_restart:
            gang.restarts.begin(gang.attempt, gang.now.wall, (gang.tasks[name].node for name in gang.idle))
            gang.actions.append(StoreStart())
            gang.enter(Step.STARTING, gang.plan.start_timeout)
        elif step == Step.GATHERING and gang.is_due(next_start):
            self._start_attempt()
        elif step in BEFORE_AN_ATTEMPT and is_late:
            absent = set(gang.names[: gang.size]) - (gang.idle - gang.fetching) or {"Its commands"}
            return gang.interrupt(Reason.START_DEADLINE, start_deadline_message(gang.plan.start_timeout, absent))
        elif step == Step.RUNNING and gang.is_due(next_start):
            gang.end(RESIZED, f"Growing to {len(gang.members | gang.idle)} workers.")
            return True
        # The grace begins once the last outputs are stored, so that an evaluator can still see the last checkpoint.
        elif step == Step.RUNNING and not gang.awaited and EndRule.AWAITED not in map(gang.rule, gang.working):
            gang.enter(Step.FINISHING, gang.plan.finish_grace)
        elif step == Step.FINISHING and is_late:
            gang.complete()
            return True
        elif step == Step.STOPPING and (is_late or all(map(gang.is_sidecar, gang.working))):
            for name in sorted(gang.working & gang.members):
                containers.lose(gang, name, "it did not finish stopping", True)
            gang.enter(Step.EXPLAINING, _EXPLAIN_SECONDS)
        elif step == Step.EXPLAINING and (is_late or not self._is_cause_to_come):
            self._end_attempt()
        # An agent that missed its release would exit with an error, and YARN would hold that against the job.
        elif step == Step.RELEASING and (is_late or all(map(self._is_expendable, gang.placement.connected))):
            gang.ended, gang.run_deadline, gang.tokens_deadline = gang.now.wall, None, None
            gang.enter(Step.ENDED)
        containers.release_idle(gang)
        containers.replace_vacant(gang)
        return gang.step != step

    def _start_attempt(self) -> None:
        gang = self._gang
        if gang.started is None:
            gang.started = gang.now.wall
            gang.set_run_deadline(0)
        gang.members, gang.idle, gang.last_start = gang.idle, set(), gang.now.monotonic
        gang.awaited, gang.trailing = (
            {name for name in gang.members if gang.rule(name) == rule} for rule in (EndRule.AWAITED, EndRule.TRAILING)
        )
        gang.restarts.begin(gang.attempt, gang.now.wall, (gang.tasks[name].node for name in gang.members))
        gang.history.add_start(gang.attempt, self._last_attempt, len(gang.members), gang.size)
        self._start([name for name in gang.tasks if name in gang.members or name in gang.idle_sidecars])
        gang.enter(Step.RUNNING)

    def _start(self, names: List[str]) -> None:
        gang = self._gang
        cluster: ClusterMap = {}
        for name in filter(gang.members.__contains__, gang.names):
            cluster.setdefault(role_of(name), []).append(f"{gang.tasks[name].ip}:{gang.tasks[name].port}")
        agents = {name: (task.ip, task.agent_port) for name, task in gang.tasks.items()}
        absent = [name for name in gang.names[: gang.size] if name not in gang.members]
        details = AttemptStart(gang.attempt, self._last_attempt, absent)
        gang.actions.append(Start(names, details, cluster, agents))
        gang.idle_sidecars = set()
        gang.working.update(names)
        for name in names:
            gang.placement.update(name, phase=TaskPhase.RUNNING, started=gang.now.wall, exit_code=None, ended=None)

    def _exit(self, event: messages.Exited) -> None:
        gang = self._gang
        name, code = event.task, event.code
        phase = TaskPhase.STOPPED if event.stopped else TaskPhase.ERROR if code else TaskPhase.COMPLETED
        gang.placement.update(name, phase=phase, exit_code=code, ended=gang.now.wall)
        if event.stopped:
            gang.history.add(name, "Stopped")
        elif code and not gang.outcome:
            message = f"{name} exited with code {exit_code_text(code)}.{event.remark}"
            gang.fail(Outcome(Reason.TASK_FAILED, message, gang.now.wall, name, code, event.stderr))
        else:
            # Once the job is ending, a task may die of the others being stopped.
            gang.history.add(name, f"Exited with code {exit_code_text(code)}", warning=bool(code))
            gang.awaited.discard(name)
            gang.trailing.discard(name)
            if not gang.awaited and not gang.trailing and name in gang.members:
                gang.complete()

    def _finish_task(self, name: str, problem: Optional[Problem]) -> None:
        gang = self._gang
        # A container that is being ended may have lost its files already. The next attempt does without them.
        if problem and name in gang.losses and gang.outcome and not gang.is_ending:
            gang.history.add_warning(name, problem[1])
        else:
            containers.take_problem(gang, name, problem)
        gang.working.discard(name)
        gang.placement.mark_ended(name, TaskPhase.STOPPED, gang.now.wall)
        if gang.is_sidecar(name) or name in gang.placement.given_up:
            gang.actions.append(Release([name]))
        else:
            gang.idle.add(name)

    def _stop_gang(self) -> None:
        gang = self._gang
        names = sorted(gang.working & gang.members)
        preempted = {name for name, loss in gang.losses.items() if loss.reason == Reason.PREEMPTED}
        short_grace = min(gang.stop_grace, gang.plan.preemption_grace)
        gang.actions.append(Stop([name for name in names if name in preempted], short_grace, gang.succeeded))
        gang.actions.append(Stop([name for name in names if name not in preempted], gang.stop_grace, gang.succeeded))
        gang.enter(Step.STOPPING, gang.stop_grace + gang.plan.last_copy_timeout + LEAVE_SECONDS)

    def _end_attempt(self) -> None:
        gang = self._gang
        outcome, losses, cost = gang.outcome, gang.losses, gang.restart_cost
        assert outcome
        if cost is not None:
            gang.restarts.spend(cost, losses)
            preemptions = (loss for loss in losses.values() if loss.reason == Reason.PREEMPTED)
            gang.restarts.end(gang.now.wall, next(preemptions, None) or next(iter(losses.values()), outcome))
            gang.attempt, gang.outcome, gang.last_join = gang.attempt + 1, None, gang.now.monotonic
            for name in gang.idle:
                gang.placement.update(name, phase=TaskPhase.WAITING, exit_code=None, ended=None)
            gang.enter(Step.GATHERING, gang.plan.start_timeout)
            return
        gang.restarts.is_forbidden = True
        gang.restarts.end(gang.now.wall, outcome)
        # Only sidecars are left, and nobody waits for them.
        gang.actions.append(Stop(sorted(gang.working), 0, False))
        for name in gang.working:
            gang.placement.mark_ended(name, TaskPhase.STOPPED, gang.now.wall)
        gang.working = set()
        gang.enter(Step.RELEASING, LEAVE_SECONDS)

    @property
    def _last_attempt(self) -> int:
        """If only failures follow."""
        return self._gang.attempt + self._gang.restarts.retries_left

    @property
    def _is_cause_to_come(self) -> bool:
        return any(
            name in self._gang.placement.placed and loss.reason in SEEN_FROM_INSIDE
            for name, loss in self._gang.losses.items()
        )

    def _is_expendable(self, name: str) -> bool:
        return self._gang.is_sidecar(name) or self._gang.tasks[name].phase == TaskPhase.LOST
