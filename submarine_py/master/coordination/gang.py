"""The rules of a gang: tasks that start together, fail together, and may start again in a new attempt."""

from typing import Dict, Iterable, List, Optional, Set

from ...common.protocol import SEEN_FROM_INSIDE, EndRule, Reason, TaskPhase
from ...common.protocol.activity import Stall
from ...common.protocol.formats import AttemptStart, ClusterMap, Outcome, Plan, Problem, RunState
from ...common.protocol.wording import exit_code_text, name_list, role_of, start_deadline_message, task_name
from . import messages
from .containers import LOSSES, RESIZED
from .coordinator import STORE_NEWS_SECONDS, Coordinator, Step
from .curves import Curves
from .history import Restarts
from .messages import Dismiss, Release, Start, Stop, StoreStart, Time
from .room import RoomWait

_BEFORE_AN_ATTEMPT = (Step.GATHERING, Step.STARTING)
_EXPLAIN_SECONDS = 5
# Containers tend to come together, so an elastic job waits this long after one before it starts without the rest.
_SETTLE_SECONDS = 5
# A rank that gives up on a stall prints its error first, which ends the stall.
_AFTER_A_STALL_SECONDS = 120


class Gang(Coordinator):
    def __init__(
        self, plan: Plan, tasks: Iterable[str], now: Time, has_master: bool = True, seconds_to_start: float = 0
    ) -> None:
        """`seconds_to_start` is for a gang with no master of ours. With one, the time runs from the first grant."""
        super().__init__(plan, tasks, now, has_master)
        if not has_master:
            self._enter(Step.GATHERING, seconds_to_start)
        self._restarts = Restarts(plan, has_master)
        self._attempt = 1
        self._last_join = self._last_start = now.monotonic
        # All tasks but the sidecars. Only the first `_size` are wanted, and `_least` of them are enough.
        self._names = self._workers()
        self._is_elastic = has_master and bool(plan.min_workers)
        self._least = (plan.min_workers if self._is_elastic else None) or self._size
        # The sidecars that have not been given their commands, and the idle tasks that still fetch their data.
        self._idle_sidecars: Set[str] = set()
        self._fetching: Set[str] = set()
        # The workers that the latest attempt began with, and those of them whose commands have not yet exited.
        self._members: Set[str] = set()
        self._awaited: Set[str] = set()
        self._trailing: Set[str] = set()
        self._sidecars = set(self._tasks).difference(self._names)
        self._room = RoomWait(plan.limits, plan.run_id)
        self._gave_back = ""
        self._curves = Curves(plan.chief)
        self._handlers[messages.Measured] = self._on_measured
        self._handlers[messages.RoomSeen] = self._on_room_seen
        self._handlers[messages.Fetching] = self._on_fetching
        self._handlers[messages.Fetched] = lambda event: self._end_fetch(event.task)
        self._handlers[messages.Failed] = lambda event: self._take_problem(*event)
        self._handlers[messages.Scaled] = self._on_scaled
        self._handlers[messages.StartStored] = self._on_start_stored

    @property
    def is_ending(self) -> bool:
        return bool(self._outcome) and self._restart_cost is None

    def state(self) -> RunState:
        state = super().state()
        outcome = self._outcome if self._outcome and self._outcome.reason != RESIZED else None
        return state._replace(
            outcome=outcome,
            attempt=self._attempt,
            will_retry=bool(outcome) and not self.is_ending,
            attempts=list(self._restarts.attempts),
            retries_left=self._restarts.retries_left,
            workers=self._size if self._is_elastic else None,
            metrics=self._curves.latest,
            gave_back="" if self._room.pause_end is None else self._gave_back,
        )

    @property
    def wanted(self) -> List[str]:
        return super().wanted if self._room.pause_end is None else []

    def withheld(self, now: Time) -> List[str]:
        may_ask = self._room.pause_end is not None and now.monotonic >= self._room.earliest_end
        return self._names[: self._least] if may_ask else []

    @property
    def points(self) -> List[Dict[str, float]]:
        return self._curves.points

    def _own_deadlines(self) -> Iterable[Optional[float]]:
        return [self._next_start() or self._step_deadline, *self._room.times]

    # Containers and agents that come.

    def _on_granted(self, event: messages.Granted) -> None:
        super()._on_granted(event)
        self._room.note_grant(self._now.monotonic)
        if self.step == Step.GATHERING and self._step_deadline is None:
            self._enter(Step.GATHERING, self.plan.start_timeout)

    def _first_attempt_of(self, name: str) -> int:
        return self._attempt if self.step in _BEFORE_AN_ATTEMPT or self._is_sidecar(name) else self._attempt + 1

    def _take_agent(self, event: messages.Joined) -> None:
        name, self._last_join = event.task, self._now.monotonic
        if self._is_sidecar(name):
            self._idle_sidecars.add(name)
        else:
            self._idle[name] = None
        if event.is_fetching:
            self._fetching.add(name)
        if self.step == Step.GATHERING and self._step_deadline is not None:
            # The task that has waited longest sets the deadline.
            self._step_deadline = min(self._step_deadline, self._now.monotonic + event.seconds_to_start)
        self._take_problem(name, event.problem)
        if name in self._idle_sidecars and self.step in (Step.RUNNING, Step.FINISHING):
            self._start_commands([name])

    def _on_fetching(self, event: messages.Fetching) -> None:
        self._containers.update(event.task, fetched=event.fetched, to_fetch=event.total)
        # The start deadline is for a job that is stuck, so it begins again whenever data arrives.
        if self.step == Step.GATHERING and self._step_deadline is not None:
            self._enter(Step.GATHERING, self.plan.start_timeout)

    def _end_fetch(self, name: str) -> None:
        self._fetching.discard(name)
        self._containers.update(name, fetched=None, to_fetch=None)

    # Containers and agents that go.

    def _take_problem(self, name: str, problem: Optional[Problem], over_memory: Optional[str] = None) -> None:
        if problem:
            failure = self._cause(name, *problem)._replace(over_memory=over_memory)
            if name in self._working and failure.reason not in LOSSES:
                self._fail(failure)
            else:
                self._give_up(failure)

    def _would_lose_work(self, name: str) -> bool:
        is_running = self.step == Step.RUNNING and name in self._members and self._tasks[name].ended is None
        return is_running and not self._outcome and not self._restarts.is_possible

    def _preempt(self, cause: Outcome) -> None:
        if self.step == Step.FINISHING and cause.task in self._trailing:
            self._complete()
        self._give_up(cause, fails_task=not self._outcome and self._tasks[str(cause.task)].ended is None)

    def _lose_agent(self, name: str, how: str, was_silent: bool) -> None:
        if name in self._working or name in self._idle or name in self._idle_sidecars:
            self._mark_ended(name, TaskPhase.LOST)
            self._give_up(self._loss(name, how))
        if name in self._working and not self._is_sidecar(name):
            self._containers.add_lease(name, self._lease_end, was_silent)
        self._working.discard(name)
        # A frozen agent would keep its container.
        if name in self._containers.placed and name in self._containers.given_up and not self.is_ending:
            self._actions.append(Dismiss(name))

    def _correct_cause(self, name: str, cause: Outcome) -> None:
        super()._correct_cause(name, cause)
        if self._outcome and self._outcome.task == name and self._outcome.reason in SEEN_FROM_INSIDE:
            self._outcome = self._outcome._replace(reason=cause.reason, message=cause.message)
        if name in self._members or self._is_sidecar(name):
            self._history.add_failure(cause, self._restarts.is_possible)

    def _give_up(self, cause: Outcome, fails_task: bool = True) -> None:
        name, given_up = str(cause.task), self._containers.given_up
        # A surplus task can still be lost before it is done.
        if name in self._working and name in given_up and given_up[name].reason == RESIZED:
            given_up[name] = cause
        super()._give_up(cause)
        self._end_fetch(name)
        self._idle_sidecars.discard(name)
        if name in self._working:
            if fails_task:
                self._fail(cause)
        elif not self._has_master and name in self._members:
            self._restarts.is_forbidden = True
        elif not self._has_master and not self.is_ending:
            self._fail(cause)

    def _counts_as_lost(self, cause: Outcome) -> bool:
        return super()._counts_as_lost(cause) and not self.is_ending

    def _take_vacancy(self, name: str, cause: Outcome) -> None:
        if name in self._members or cause.reason == RESIZED or self.is_ending:
            return
        # The container had no part in an attempt. One that a running job only wanted to grow by must not end it.
        is_extra = self._is_elastic and self._started is not None and not self._is_sidecar(name)
        if (is_extra or cause.reason in LOSSES) and self._containers.count_replacement(name):
            if not self._is_sidecar(name):
                self._history.add_failure(cause, may_go_on=True)
            return
        self._containers.vacant.discard(name)
        if is_extra and (self.step not in _BEFORE_AN_ATTEMPT or len(self._idle) >= self._least):
            self._history.add_failure(cause, may_go_on=True)
        elif not self._is_sidecar(name):
            self._restarts.is_forbidden = True
            self._fail(cause)
        elif self._tasks[name].started is None:
            self._fail(cause)

    def _replace_vacant(self) -> None:
        vacant, may_grow = self._containers.vacant, self._is_elastic and self.step == Step.RUNNING
        if vacant and (self.step in _BEFORE_AN_ATTEMPT or may_grow) and not self._outcome:
            sidecars = [] if may_grow else sorted(filter(self._is_sidecar, vacant))
            for name in self._names[: self._size] + sidecars:
                if name in vacant and not (may_grow and name in self._members):
                    self._members.discard(name)
                    self._containers.want(name)

    def _release_idle(self) -> None:
        """Releases the idle tasks once no attempt can follow. Until then, they keep their containers for it."""
        is_last = not self._restarts.is_possible and (self._outcome or self.step not in _BEFORE_AN_ATTEMPT)
        if is_last and (self._idle or self._idle_sidecars):
            names = sorted([*self._idle, *self._idle_sidecars])
            self._idle, self._idle_sidecars = {}, set()
            for name in names:
                self._mark_ended(name, TaskPhase.STOPPED)
            self._actions.append(Release(names))

    def _on_took_over(self, event: messages.TookOver) -> None:
        super()._on_took_over(event)
        state = event.state
        self._attempt, self._curves.latest = state.attempt, state.metrics
        self._restarts.attempts, self._restarts.retries_left = list(state.attempts), state.retries_left or 0
        if not state.outcome or state.will_retry or (self._has_succeeded and not state.ended):
            self._end_lost_attempt(state)
        self._names = self._workers()
        self._add_missing_workers()
        self._containers.wanted.clear()
        self._restarts.is_forbidden = bool(self._outcome)
        for name in self._tasks:
            self._mark_ended(name, TaskPhase.STOPPED)
            self._containers.vacant.add(name)
        if state.attempts:
            self._set_started(state.started or state.attempts[0].started)
            self._containers.add_unknown_lease(self._lease_end)

    def _end_lost_attempt(self, state: RunState) -> None:
        """Ends the attempt that an earlier master left unfinished, if there is one, and pays for its restart."""
        lost = Outcome(Reason.APPLICATION_FAILED, "The job's master was lost.", self._now.wall)
        self._history.add("job", lost.message, warning=True)
        was_running = bool(state.attempts) and state.attempts[-1].ended is None
        # An attempt that had failed or was preempted costs what it would have cost the earlier master.
        cause = state.outcome if state.outcome and state.will_retry else lost
        cost = 1 if was_running and cause.reason != Reason.PREEMPTED else 0
        self._restarts.end(self._now.wall, cause)
        self._outcome = None
        if cost > self._restarts.retries_left:
            self._outcome = lost._replace(message="The job's master was lost, and no retry is left.")
        elif was_running:
            self._restarts.retries_left -= cost
            self._attempt += 1

    # The wait for room in the queue.

    def _wait_for_room(self) -> None:
        held, room = self._containers, self._room
        has_enough = len(held.placed) - len(held.placed & self._sidecars) >= self._least and room.pause_end is None
        if not self._has_master or self.step != Step.GATHERING or self._outcome or has_enough:
            room.end()
            return
        room.go_on(self._now.monotonic, any(name not in held.given_up for name in held.placed))
        if self._is_due(room.deadline):
            absent = set(self._names[: self._size]) - held.placed or self._names[: self._size]
            self._end_job(Reason.START_DEADLINE, start_deadline_message(self.plan.limits.queue_timeout or 0, absent))
        elif self._is_due(room.hold_end):
            self._give_back()

    def _give_back(self) -> None:
        names = [name for name in self._tasks if name in self._containers.placed]
        # A sidecar that runs on between two attempts costs little, and its users would lose their page.
        for name in (name for name in names if name not in self._working):
            self._give_up(self._cause(name, RESIZED))
        self._gave_back = (
            f"It got only {len(set(names) - self._sidecars)} of {self._least} containers, and has given them back, so "
            "as not to block other jobs. It will ask again."
        )
        self._history.add("job", self._gave_back)
        self._room.pause(self._now.monotonic)
        self._enter(Step.GATHERING)

    def _on_room_seen(self, event: messages.RoomSeen) -> None:
        if self.withheld(self._now):
            self._room.pause_end = None

    # Progress.

    def _on_measured(self, event: messages.Measured) -> None:
        self.store_within = STORE_NEWS_SECONDS if self._curves.latest else 0
        self._curves.add(event, self._now.wall)

    def _find_stalled(self) -> Dict[str, float]:
        waste = self._waste
        if self._now.monotonic - waste.progress < (self.plan.limits.stall_notice or 0) or not waste.silent:
            return {}
        names = self._working & self._members
        seconds = min(self._now.monotonic - waste.progress, *(waste.silent.get(name, 0) for name in names))
        return dict.fromkeys(names, seconds) if seconds else {}

    def _end_stalled(self, names: List[str], stall: Stall) -> None:
        limit = f"No task showed progress for {self.plan.limits.stall_timeout:g} s, so it counts as stalled."
        odd = f" The stack of {stall.odd_process} differed from the others'." if stall.odd_process else ""
        self._end_with(Outcome(Reason.STALLED, f"{limit}{odd} See `submarine stacks`.", self._now.wall, stall.odd_task))

    def _blame_for_stall(self) -> str:
        """The rank that times out first is one that waited, so its failure names the one that was waited for."""
        stall = self._waste.last_stall
        if not stall or self._now.wall - self._waste.last_stall_end > _AFTER_A_STALL_SECONDS:
            return ""
        odd = f", and the stack of {stall.odd_process} differed from the others'" if stall.odd_process else ""
        return f" The job had stalled before{odd}: see `submarine stacks`."

    # The size of an elastic gang.

    def _on_scaled(self, event: messages.Scaled) -> None:
        size = event.workers
        if not self._is_elastic or size == self._size or size < self._least or self.is_ending:
            return
        self._history.add("job", f"Scaled to {size} workers")
        surplus, self._size = self._names[size : self._size], size
        self._add_missing_workers()
        for name in surplus:
            self._give_up(self._cause(name, RESIZED), fails_task=False)
        if self._can_resize and self._members.intersection(surplus):
            self._end_with(Outcome(RESIZED, f"Shrinking to {size} workers.", self._now.wall))

    def _add_missing_workers(self) -> None:
        while len(self._names) < self._size:
            role, _, index = self._names[-1].rpartition("-")
            self._names.append(task_name(role, int(index) + 1))
            self._containers.want(self._names[-1])

    @property
    def _can_resize(self) -> bool:
        """Whether the attempt may be ended for another size. Once a command has exited, the job is about to end."""
        is_whole = self.step == Step.RUNNING and not self._outcome and len(self._awaited) == len(self._members)
        return self._is_elastic and is_whole

    # The start of an attempt.

    def _advance(self) -> None:
        self._wait_for_room()
        if self.step != Step.EXPLAINING:
            super()._advance()
        elif self._is_due(self._step_deadline) or not self._expects_explanation:
            self._end_attempt()
        self._release_idle()
        self._replace_vacant()

    def _run(self) -> None:
        step, plan, next_start = self.step, self.plan, self._next_start()
        is_late = not next_start and self._is_due(self._step_deadline)
        if step == Step.GATHERING and self._is_due(next_start) and self._has_master and plan.may_restart:
            self._restarts.begin(self._attempt, self._now.wall, (self._tasks[name].node for name in self._idle))
            self._actions.append(StoreStart())
            self._enter(Step.STARTING, plan.start_timeout)
        elif step == Step.GATHERING and self._is_due(next_start):
            self._start_attempt()
        elif step in _BEFORE_AN_ATTEMPT and is_late:
            absent = set(self._names[: self._size]) - (set(self._idle) - self._fetching) or {"Its commands"}
            self._end_job(Reason.START_DEADLINE, start_deadline_message(plan.start_timeout, absent))
        elif step == Step.RUNNING and self._is_due(next_start):
            self._end_with(
                Outcome(RESIZED, f"Growing to {len(self._members.union(self._idle))} workers.", self._now.wall)
            )
        # The grace begins once the last outputs are stored, so that an evaluator can still see the last checkpoint.
        elif step == Step.RUNNING and not self._awaited and EndRule.AWAITED not in map(self._end_rule, self._working):
            self._enter(Step.FINISHING, plan.finish_grace)
        elif step == Step.FINISHING and is_late:
            self._complete()

    def _next_start(self) -> Optional[float]:
        """When the next attempt is due with the tasks that are here, if they are enough for one."""
        if self._fetching:
            return None
        if self.step == Step.GATHERING and len(self._idle) >= self._least:
            here, earliest = len(self._idle), self._containers.leases_end
        elif self._idle and self._can_resize:
            here, earliest = len(self._idle) + len(self._members), self._last_start + self.plan.resize_interval
        else:
            return None
        return max(earliest, self._last_join + (_SETTLE_SECONDS if here < self._size else 0))

    def _on_start_stored(self, event: messages.StartStored) -> None:
        if self.step == Step.STARTING:
            # Tasks may have come or gone meanwhile, so the attempt is recorded anew when it starts.
            self._restarts.attempts.pop()
            self.step = Step.GATHERING
            if not event.is_stored:
                self._end_job(Reason.OUTPUTS_NOT_SAVED, "It cannot start, since it cannot write to its store.")
            elif self._is_due(self._next_start()):
                self._start_attempt()

    def _start_attempt(self) -> None:
        if self._started is None:
            self._set_started(self._now.wall)
        self._members, self._idle, self._last_start = set(self._idle), {}, self._now.monotonic
        self._awaited = {name for name in self._members if self._end_rule(name) == EndRule.AWAITED}
        self._trailing = {name for name in self._members if self._end_rule(name) == EndRule.TRAILING}
        self._restarts.begin(self._attempt, self._now.wall, (self._tasks[name].node for name in self._members))
        self._room.rounds, self._waste.last_stall = 0, None
        self._curves.begin_attempt(self._now.wall, self._attempt == 1 and not self.plan.resume)
        self._history.add_start(self._attempt, self._last_attempt, len(self._members), self._size)
        self._start_commands([name for name in self._tasks if name in self._members or name in self._idle_sidecars])
        self._enter(Step.RUNNING)

    def _start_commands(self, names: List[str]) -> None:
        cluster: ClusterMap = {}
        for name in self._names:
            if name in self._members:
                cluster.setdefault(role_of(name), []).append(f"{self._tasks[name].ip}:{self._tasks[name].port}")
        agents = {name: (task.ip, task.agent_port) for name, task in self._tasks.items()}
        absent = [name for name in self._names[: self._size] if name not in self._members]
        self._idle_sidecars = set()
        self._start(Start(names, AttemptStart(self._attempt, self._last_attempt, absent), cluster, agents))

    # The end of an attempt.

    def _on_exited(self, event: messages.Exited) -> None:
        super()._on_exited(event)
        name, code = event.task, event.code
        if event.stopped:
            self._history.add(name, "Stopped")
        elif code and not self._outcome:
            message = f"{name} exited with code {exit_code_text(code)}.{event.remark}{self._blame_for_stall()}"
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
        self._mark_ended(name, TaskPhase.STOPPED)
        if self._is_sidecar(name) or name in self._containers.given_up:
            self._actions.append(Release([name]))
        else:
            self._idle[name] = None

    def _complete(self) -> None:
        """Ends with success: the awaited tasks have exited, and the trailing ones have too or have had their grace."""
        if not self._outcome:
            grace, late = self.plan.finish_grace, name_list(self._trailing)
            stopped = f" Stopped, as still running {grace:g} s later: {late}." if late else ""
            self._end_with(
                Outcome(Reason.COMPLETED, f"Every awaited task exited with code 0.{stopped}", self._now.wall)
            )

    def _fail(self, failure: Outcome) -> None:
        """Records a task's failure, which ends the attempt unless the task is a sidecar."""
        is_sidecar = self._is_sidecar(str(failure.task))
        self._history.add_failure(failure, self._restarts.is_possible, quotes_stderr=is_sidecar)
        if not is_sidecar:
            self._decide(failure)

    def _end_job(self, reason: str, message: str) -> None:
        super()._end_job(reason, message)
        self._restarts.is_forbidden = True

    def _decide(self, outcome: Outcome) -> None:
        # After a success, a container may still be lost while its last outputs are stored.
        may_restart = outcome.reason == Reason.COMPLETED or self._restarts.can_restart_after(outcome.reason)
        if not may_restart or self.step in _BEFORE_AN_ATTEMPT:
            self._restarts.is_forbidden = True
        super()._decide(outcome)

    def _store_outcome(self) -> None:
        # An attempt that was only being stored never ran.
        if self.step == Step.STARTING:
            self._restarts.attempts.pop()
        super()._store_outcome()

    def _stop_tasks(self) -> None:
        names, grace, succeeded = sorted(self._working & self._members), self._stop_grace, self._has_succeeded
        preempted = {name for name, loss in self._losses.items() if loss.reason == Reason.PREEMPTED}
        short_grace = min(grace, self.plan.preemption_grace)
        self._actions.append(Stop([name for name in names if name in preempted], short_grace, succeeded))
        self._actions.append(Stop([name for name in names if name not in preempted], grace, succeeded))

    def _finish_stopping(self) -> None:
        for name in sorted(self._working & self._members):
            self._lose_agent(name, "it did not finish stopping", was_silent=True)
        self._enter(Step.EXPLAINING, _EXPLAIN_SECONDS)

    def _end_attempt(self) -> None:
        outcome, losses, cost = self._outcome, self._losses, self._restart_cost
        assert outcome
        if cost is not None:
            self._restarts.spend(cost, losses)
            preemptions = (loss for loss in losses.values() if loss.reason == Reason.PREEMPTED)
            self._restarts.end(self._now.wall, next(preemptions, None) or next(iter(losses.values()), outcome))
            self._attempt, self._outcome, self._last_join = self._attempt + 1, None, self._now.monotonic
            for name in self._idle:
                self._containers.update(name, phase=TaskPhase.WAITING, exit_code=None, ended=None)
            self._enter(Step.GATHERING, self.plan.start_timeout)
            return
        self._restarts.is_forbidden = True
        self._restarts.end(self._now.wall, outcome)
        # Only sidecars are left, and nobody waits for them.
        self._actions.append(Stop(sorted(self._working), 0, False))
        for name in self._working:
            self._mark_ended(name, TaskPhase.STOPPED)
        self._working = set()
        self._await_disconnections()

    @property
    def _losses(self) -> Dict[str, Outcome]:
        """The members whose containers were lost, each with its cause."""
        given_up = self._containers.given_up.items()
        return {name: cause for name, cause in given_up if name in self._members and cause.reason != RESIZED}

    @property
    def _expects_explanation(self) -> bool:
        """Whether the runtime may yet say why a member was lost."""
        placed = self._containers.placed
        return any(name in placed and loss.reason in SEEN_FROM_INSIDE for name, loss in self._losses.items())

    @property
    def _restart_cost(self) -> Optional[int]:
        restarts = self._restarts
        return restarts.cost(self._outcome, self._losses) if self._outcome and restarts.is_possible else None

    @property
    def _last_attempt(self) -> int:
        """The number of the last attempt, if every attempt from now on costs a retry."""
        return self._attempt + self._restarts.retries_left

    @property
    def _lease_end(self) -> float:
        """The time by which an agent that hears nothing from now on has stopped its command."""
        return self._now.monotonic + self.plan.heartbeat_timeout + self.plan.stop_grace
