"""The rules of a pool: each worker takes the next trial, and a failure is that trial's alone."""

from typing import Dict, Iterable, List, Optional

from ...common.protocol import Outcome, Plan, Problem, Reason, RunState, TaskPhase, role_of, task_name
from ...common.protocol.activity import Stall
from ...common.protocol.formats import AttemptStart
from ...common.protocol.wording import exit_code_text, start_deadline_message
from . import messages
from .containers import LOSSES, RESIZED
from .coordinator import Coordinator, Step
from .messages import Accept, Assign, Dismiss, Start, Stop, Time
from .trials import Trials

# After these, a new container would fail in the same way.
_LAUNCH_FAULTS = (Reason.LAUNCH_FAILED, Reason.IMAGE_REFUSED, Reason.MOUNT_REFUSED)


class Pool(Coordinator):
    def __init__(self, plan: Plan, tasks: Iterable[str], now: Time) -> None:
        super().__init__(plan, tasks, now)
        self._trials = Trials(plan.retries, self._label)
        self._is_listed = False
        # The workers that are asked for or have a container, and are not given up. This dict keeps their order.
        self._active = dict.fromkeys(self._workers())
        # Each container that could not be used makes the pool one smaller, so that a lasting fault has an end.
        self._unusable = 0
        self._start_deadlines: Dict[str, float] = {}
        # When an executor that has no call gives its workers back, and whether it has.
        self._idle_deadline: Optional[float] = None
        self._gave_back = ""
        self._handlers[messages.Fetching] = self._on_fetching
        self._handlers[messages.Fetched] = self._on_fetched
        self._handlers[messages.Failed] = lambda event: self._give_up(self._cause(event.task, *event.problem))
        self._handlers[messages.Scaled] = self._on_scaled
        self._handlers[messages.Listed] = self._on_listed
        self._handlers[messages.Called] = lambda event: self._trials.add()
        self._handlers[messages.Closed] = lambda event: self._trials.close()
        self._handlers[messages.Measured] = self._on_measured
        self._handlers[messages.TrialEnded] = self._on_trial_ended

    @property
    def ready_workers(self) -> int:
        return len(self._idle) + len(self._trials.of_task)

    @property
    def calls_to_take(self) -> int:
        """How many calls the client may send at a time. With no workers, one call is needed to get them back."""
        return self.ready_workers or int(bool(self._gave_back))

    def state(self) -> RunState:
        trials = self._trials.progress() if self.plan.is_sweep else None
        return super().state()._replace(trials=trials, gave_back=self._gave_back)

    def _own_deadlines(self) -> Iterable[Optional[float]]:
        return [self._step_deadline, self._idle_deadline, *self._start_deadlines.values()]

    # Containers and agents that come.

    def _on_granted(self, event: messages.Granted) -> None:
        super()._on_granted(event)
        self._start_deadlines[event.task] = self._now.monotonic + self.plan.start_timeout

    def _take_agent(self, event: messages.Joined) -> None:
        if event.problem:
            self._give_up(self._cause(event.task, *event.problem))
        elif not event.is_fetching:
            self._start_task(event.task)

    def _on_fetching(self, event: messages.Fetching) -> None:
        if event.task in self._start_deadlines:
            self._containers.update(event.task, fetched=event.fetched, to_fetch=event.total)
            self._start_deadlines[event.task] = self._now.monotonic + self.plan.start_timeout

    def _on_fetched(self, event: messages.Fetched) -> None:
        if not self._outcome:
            self._start_task(event.task)

    def _start_task(self, name: str) -> None:
        """Starts the task, unless it was given up. To its framework, each worker is a job of one task."""
        if self._start_deadlines.pop(name, None) is None:
            return
        task, is_worker = self._tasks[name], not self._is_sidecar(name)
        cluster = {role_of(name): [f"{task.ip}:{task.port}"]} if is_worker else {}
        self._start(Start([name], AttemptStart(1, 1, []), cluster, {}))
        self._containers.update(name, fetched=None, to_fetch=None)
        if is_worker:
            self._idle[name] = None

    def _on_scaled(self, event: messages.Scaled) -> None:
        if event.workers != self._size and not self._outcome:
            self._size, self._unusable = event.workers, 0
            self._history.add("job", f"Scaled to {event.workers} workers")

    def _balance(self, needed: int) -> None:
        """Asks for workers or gives some up, to have as many as are needed. A worker with a trial is always kept."""
        target, active = min(self._size - self._unusable, needed), self._active
        if len(active) < target:
            for index in range(max(self._size, len(self._tasks))):
                name = task_name(self.plan.roles[0].name, index)
                is_free = name in self._containers.vacant or (name not in self._tasks and index < self._size)
                if is_free and len(active) < target:
                    self._containers.want(name)
                    active[name] = None
        elif len(active) > target:
            starting = [name for name in active if name not in self._working]
            starting.sort(key=lambda name: name in self._containers.wanted)
            for name in [*self._idle, *starting][target - len(active) :]:
                self._give_up(self._cause(name, RESIZED), succeeded=True)

    # Containers and agents that go.

    def _give_up(self, cause: Outcome, grace: Optional[float] = None, succeeded: bool = False) -> None:
        name = str(cause.task)
        if name in self._working and name not in self._containers.given_up:
            self._actions.append(Stop([name], self.plan.stop_grace if grace is None else grace, succeeded))
        self._active.pop(name, None)
        self._start_deadlines.pop(name, None)
        super()._give_up(cause)

    def _would_lose_work(self, name: str) -> bool:
        return name in self._trials.of_task and not self.plan.retries

    def _preempt(self, cause: Outcome) -> None:
        self._give_up(cause, min(self._stop_grace, self.plan.preemption_grace))

    def _on_exited(self, event: messages.Exited) -> None:
        """Handles the end of a sidecar's command. Workers report `TrialEnded` instead."""
        super()._on_exited(event)
        if event.code and not event.stopped:
            message = f"{event.task} exited with code {exit_code_text(event.code)}."
            failure = self._cause(event.task, Reason.TASK_FAILED, message)._replace(stderr=event.stderr)
            self._history.add_failure(failure, may_go_on=True, quotes_stderr=True)

    def _finish_task(self, name: str, problem: Optional[Problem]) -> None:
        failure = self._cause(name, *problem) if problem else None
        if failure and self._is_saving(name):
            self._end_with(failure)
            if self._outcome is not failure:
                self._history.add_failure(failure, may_go_on=False)
        self._working.discard(name)
        # The container is given up anew, so that it is given back now that it has stopped working.
        cause = self._containers.given_up.pop(name, None) or failure or self._cause(name, RESIZED)
        if cause.reason == RESIZED and not self._is_sidecar(name):
            self._mark_ended(name, TaskPhase.COMPLETED)
        self._give_up(cause)

    def _lose_agent(self, name: str, how: str, was_silent: bool) -> None:
        if self._is_saving(name):
            message = f"{name} was lost before it had saved its outputs: {how}."
            self._end_with(self._cause(name, Reason.OUTPUTS_NOT_SAVED, message))
        if name in self._working or name not in self._containers.given_up:
            self._working.discard(name)
            self._give_up(self._containers.given_up.pop(name, self._loss(name, how)))
            # A frozen agent would keep its container.
            if name in self._containers.placed:
                self._actions.append(Dismiss(name))

    def _is_saving(self, name: str) -> bool:
        """Whether this is an executor's worker that is no longer needed, and so stores its last outputs."""
        cause = self._containers.given_up.get(name)
        is_leaving = bool(cause and cause.reason == RESIZED) and name in self._working
        return self.plan.is_executor and is_leaving and not self._is_sidecar(name)

    def _take_vacancy(self, name: str, cause: Outcome) -> None:
        had_trial = name in self._trials.of_task
        if had_trial:
            self._end_start_on(name, cause)
        if cause.reason == RESIZED or self._outcome or (had_trial and cause.reason not in _LAUNCH_FAULTS):
            return
        # No trial is to blame for this loss.
        is_replaced = self._containers.count_replacement(name) and cause.reason in LOSSES
        if self._is_sidecar(name):
            if is_replaced:
                self._containers.want(name)
        elif not is_replaced:
            self._unusable += 1
            if self._unusable >= self._size or not (self._trials.succeeded or self.ready_workers):
                self._end_with(cause)
                return
        self._history.add_failure(cause, may_go_on=True)

    def _on_took_over(self, event: messages.TookOver) -> None:
        super()._on_took_over(event)
        state = event.state
        self._history.add("job", "The job's master was lost.", warning=True)
        self._active = dict.fromkeys(self._workers())
        for name in self._tasks:
            self._containers.want(name)
        self._trials.begun = {trial.number: trial for trial in state.trials.begun} if state.trials else {}
        if state.started:
            self._set_started(state.started)

    # Trials.

    def _on_listed(self, event: messages.Listed) -> None:
        self._is_listed = True
        self._trials.set_list(*event)
        for trial in list(self._trials.begun.values()):
            if trial.ended is None:
                self._end_start(trial.number, Outcome(Reason.APPLICATION_FAILED, "lost its master.", self._now.wall))
            else:
                self._trials.waiting.appendleft(trial.number)

    def _advance(self) -> None:
        for name in [name for name, due in self._start_deadlines.items() if self._is_due(due)]:
            message = start_deadline_message(self.plan.start_timeout, [name])
            self._give_up(self._cause(name, Reason.START_DEADLINE, message))
        super()._advance()

    def _run(self) -> None:
        trials, plan = self._trials, self.plan
        if not self._is_listed:
            return
        if trials.first_failure and plan.pool and plan.pool.fail_fast:
            self._fail_with(trials.first_failure, " The others were stopped, for --fail-fast.")
        elif trials.is_closed and not trials.unfinished:
            self._complete()
        elif self._is_due(self._step_deadline) and not self.ready_workers:
            absent = self._active or [plan.chief]
            self._end_job(Reason.START_DEADLINE, start_deadline_message(self._room_timeout or 0, absent))
        else:
            self._assign_trials()

    def _assign_trials(self) -> None:
        trials = self._trials
        if self._idle and self.step == Step.GATHERING:
            self._history.add("job", "The first worker is ready")
            self._set_started(self._started or self._now.wall)
            self._enter(Step.RUNNING)
        # This comes before any worker is given a trial, so that a pool that was scaled down shrinks.
        self._note_idleness()
        self._balance(trials.unfinished if trials.is_closed or self._gave_back else self._size)
        while trials.waiting and self._idle:
            name = next(iter(self._idle))
            # Only losses in a row count against a worker.
            del self._idle[name], self._containers.replacements[name]
            self._actions.append(Assign(trials.start_next(name, self._tasks[name], self._now.wall)))
        if self.ready_workers or self._start_deadlines or self._gave_back or not self._room_timeout:
            self._step_deadline = None
        elif self._step_deadline is None:
            self._step_deadline = self._now.monotonic + self._room_timeout

    @property
    def _room_timeout(self) -> Optional[float]:
        """How long the pool may have no container. An executor's is shorter, since a program waits for its futures."""
        return self.plan.start_timeout if self.plan.is_executor else self.plan.limits.queue_timeout

    def _note_idleness(self) -> None:
        limit = self.plan.pool and self.plan.pool.idle_timeout
        if not limit or self._trials.unfinished or self._started is None:
            self._idle_deadline, self._gave_back = None, ""
        elif self._is_due(self._idle_deadline):
            self._idle_deadline = None
            self._gave_back = f"It had no call for {limit:g} s, so it has given its workers back until the next."
        elif self._idle_deadline is None and not self._gave_back:
            self._idle_deadline = self._now.monotonic + limit

    def _find_stalled(self) -> Dict[str, float]:
        return {name: seconds for name, seconds in self._waste.silent.items() if name in self._active}

    def _end_stalled(self, names: List[str], stall: Stall) -> None:
        """Gives up each worker, so that its trial fails or spends a retry, and the others go on."""
        for name in names:
            message = f"{name} showed no progress for {self.plan.limits.stall_timeout:g} s. See `submarine stacks`."
            self._give_up(self._cause(name, Reason.STALLED, message))

    def _on_measured(self, event: messages.Measured) -> None:
        if event.task in self._trials.of_task:
            self._trials.update(event.task, metrics=event.metrics)

    def _on_trial_ended(self, event: messages.TrialEnded) -> None:
        name, code = event.task, event.code
        if name not in self._trials.of_task:
            return
        self._waste.forget(name, self._now)
        self._trials.update(name, exit_code=code, metrics=event.metrics, metrics_fault=event.metrics_fault)
        has_succeeded = not (code or event.stopped or event.problem)
        # A failure in a container that is going is recorded only once that has gone, since YARN may yet say why.
        if has_succeeded or name not in self._containers.given_up:
            reason, message = event.problem or (Reason.TASK_FAILED, f"exited with code {exit_code_text(code)}.")
            failure = Outcome(reason, message, self._now.wall, stderr=event.stderr)
            success = Outcome(Reason.COMPLETED, "", self._now.wall)
            self._end_start(self._trials.of_task.pop(name), success if has_succeeded else failure)
        if name in self._active:
            self._idle[name] = None

    def _end_start(self, number: int, cause: Outcome) -> None:
        """Ends the latest start of a trial, which then either has its result or waits to start again."""
        trial, result = self._trials.begun[number], self._trials.end_start(number, cause, may_retry=not self._outcome)
        if result:
            self._actions.append(Accept(result))
        if cause.reason not in (Reason.COMPLETED, Reason.STOPPED) and not trial.why_stopped:
            text = result.message if result else f"{self._trials.begun[number].message} It will start again."
            self._history.add_warning(trial.starts[-1].task, f"{self._label(number)} {text}")

    def _label(self, number: int) -> str:
        return f"{'Trial' if self.plan.is_sweep else 'Call'} {number}"

    def _end_start_on(self, name: str, cause: Outcome) -> None:
        """Ends the start of the trial that ran in a container which was given up for this cause."""
        lost = Outcome(cause.reason, f"lost its container: {cause.message}", self._now.wall)
        stopped = Outcome(Reason.STOPPED, "was stopped.", self._now.wall)
        self._end_start(self._trials.of_task.pop(name), stopped if cause.reason == RESIZED else lost)

    # The end of the job.

    def _complete(self) -> None:
        trials = self._trials
        if self.plan.is_executor:
            self._end_job(Reason.COMPLETED, f"The executor was shut down after {trials.total} calls.")
        elif trials.first_failure:
            self._fail_with(trials.first_failure)
        elif trials.succeeded + trials.stopped < trials.total:
            self._end_job(Reason.STOPPED, "An earlier master had stopped some of the trials.")
        elif trials.stopped:
            counts = f"{trials.succeeded} succeeded and {trials.stopped} were stopped"
            self._end_job(Reason.COMPLETED, f"Of {trials.total} trials, {counts}.")
        else:
            self._end_job(Reason.COMPLETED, f"All {trials.total} trials succeeded.")

    def _fail_with(self, first: Outcome, remark: str = "") -> None:
        """Ends the job for its first failure. A `remark` says why the others were not waited for."""
        counts = "" if remark else f"{self._trials.failed} of {self._trials.total} trials failed. "
        self._end_with(first._replace(message=counts + first.message + remark, time=self._now.wall))

    def _store_outcome(self) -> None:
        self._idle_deadline = None
        super()._store_outcome()

    def _stop_tasks(self) -> None:
        for name in list(self._active):
            self._give_up(self._cause(name, RESIZED), self._stop_grace, self._has_succeeded)

    def _finish_stopping(self) -> None:
        for name in sorted(self._working):
            if not self._is_sidecar(name):
                self._mark_ended(name, TaskPhase.LOST)
                self._finish_task(name, (Reason.OUTPUTS_NOT_SAVED, f"{name} did not finish stopping."))
        for name in list(self._trials.of_task):
            self._end_start_on(name, self._containers.given_up[name])
        for trial in list(self._trials.begun.values()):
            message = f"{trial.message} Its retry was not started."
            self._end_start(trial.number, Outcome(Reason.STOPPED, message, self._now.wall))
        for name in filter(self._is_sidecar, self._tasks):
            self._give_up(self._cause(name, RESIZED), grace=0)
            self._mark_ended(name, TaskPhase.STOPPED)
        self._await_disconnections()
