"""The state machine of a pool: each worker takes the next trial, and a failure is that trial's alone."""

from typing import Dict, List, Optional

from ...common.protocol import Outcome, Plan, Reason, RunState, TaskPhase, TaskState
from ...common.protocol.wording import exit_code_text, preempted_message, run_deadline_message, start_deadline_message
from . import messages
from .history import History
from .messages import Accept, Action, Assign, Event, StoreOutcome, Time
from .policy import LEAVE_SECONDS, TOKENS_END_MESSAGE, Policy, Step, tokens_deadline
from .restarts import RESIZED
from .trials import Trials
from .workers import Workers

# A new container would fail in the same way.
_LAUNCH_FAULTS = (Reason.LAUNCH_FAILED, Reason.IMAGE_REFUSED, Reason.MOUNT_REFUSED)


class Pool(Policy):
    def __init__(self, plan: Plan, tasks: Dict[str, TaskState], now: Time) -> None:
        history = History()
        self._workers = Workers(plan, tasks, history, now)
        super().__init__(self._workers.placement, history)
        self._plan = plan
        self._trials = Trials(plan.retries)
        self._now = now
        self._step = Step.GATHERING
        self._is_listed = False
        self._outcome: Optional[Outcome] = None
        self._grace = plan.stop_grace
        self._started: Optional[float] = None
        self._ended: Optional[float] = None
        self._tokens_end: Optional[float] = None
        # By the monotonic clock.
        self._step_deadline: Optional[float] = None
        self._run_deadline: Optional[float] = None
        self._tokens_deadline: Optional[float] = None

    @property
    def step(self) -> Step:
        return self._step

    @property
    def is_ending(self) -> bool:
        return bool(self._outcome)

    @property
    def deadline(self) -> Optional[float]:
        times = self._step_deadline, self._run_deadline, self._tokens_deadline, *self._workers.start_deadlines.values()
        return min((due for due in times if due is not None), default=None)

    @property
    def ready_workers(self) -> int:
        return len(self._workers.idle) + len(self._trials.of_task)

    def admits(self, name: str, container: Optional[str]) -> bool:
        return not self._outcome and self._placement.awaits(name) and self._placement.is_in(name, container)

    def state(self) -> RunState:
        tasks = self._placement.tasks
        return RunState(
            tasks=dict(tasks),
            events=list(self._history.events),
            started=self._started,
            outcome=self._outcome,
            ended=self._ended,
            all_left=bool(self._ended) and all(task.phase != TaskPhase.LOST for task in tasks.values()),
            workers=self._workers.size,
            tokens_end=self._tokens_end,
            snapshot_time=self._history.snapshot_time,
            trials=self._trials.progress() if self._plan.is_sweep else None,
        )

    def handle(self, event: Event, now: Time) -> List[Action]:
        self._now = self._workers.now = now
        self._history.now, self._workers.actions = now.wall, []
        if self._step != Step.ENDED:
            self._apply(event)
        while self._advance():
            pass
        return self._workers.actions

    def _apply(self, event: Event) -> None:
        workers, wall = self._workers, self._now.wall
        if isinstance(event, messages.TrialEnded) and event.task in self._trials.of_task:
            self._end_trial(event)
        elif isinstance(event, messages.Called):
            self._trials.add()
        elif isinstance(event, messages.Measured) and event.task in self._trials.of_task:
            self._trials.note(event.task, metrics=event.metrics)
        elif isinstance(event, messages.Listed):
            self._take_list(event)
        elif isinstance(event, messages.Closed):
            self._trials.is_closed = True
        elif isinstance(event, messages.Granted):
            workers.grant(event)
        elif isinstance(event, messages.Joined) and self.admits(event.task, event.address.container):
            workers.join(event)
        elif isinstance(event, messages.Fetching):
            workers.note_fetch(event)
        elif isinstance(event, messages.Fetched) and not self._outcome:
            workers.start(event.task)
        elif isinstance(event, messages.Failed):
            workers.give_up(Outcome(*event.problem, wall, event.task))
        elif isinstance(event, messages.Exited):
            self._end_sidecar(event)
        elif isinstance(event, messages.Done) and event.task in workers.working:
            self._finish_task(event.task, event.problem and Outcome(*event.problem, wall, event.task))
        elif isinstance(event, messages.Disconnected):
            self._disconnect(event.task, event.how)
        elif isinstance(event, messages.ContainerEnded):
            workers.end_container(event)
            self._vacate(event.task)
        elif isinstance(event, messages.PreemptionAnnounced):
            for name in filter(self._placement.placed.__contains__, event.tasks):
                grace = min(self._grace, self._plan.preemption_grace)
                workers.give_up(Outcome(Reason.PREEMPTED, preempted_message(name), wall, name), grace)
        elif isinstance(event, messages.Scaled) and event.workers != workers.size and not self._outcome:
            workers.size, workers.retired = event.workers, 0
            self._history.add("job", f"Scaled to {event.workers} workers")
        elif isinstance(event, messages.TookOver):
            self._take_over(event.state)
        elif isinstance(event, messages.TokensChanged):
            self._tokens_end, self._tokens_deadline = event.end, tokens_deadline(self._plan, event.end, self._now)
        elif isinstance(event, (messages.Warned, messages.Noticed, messages.SnapshotStored)):
            self._history.take(event)
        elif isinstance(event, messages.Aborted):
            self._end(*event)
        elif isinstance(event, messages.StopRequested) and not self._outcome:
            self._grace = self._grace if event.grace is None else event.grace
            self._end(Reason.STOPPED, event.message)
        elif isinstance(event, messages.OutcomeStored) and self._step == Step.STORING:
            self._stop_workers()

    def _advance(self) -> bool:
        """Takes the next step, if its time has come. Returns whether it did."""
        workers, step, is_late = self._workers, self._step, self._is_due(self._step_deadline)
        workers.give_up_late_ones()
        if self._is_due(self._run_deadline):
            self._run_deadline = None
            self._end(Reason.RUN_DEADLINE, run_deadline_message(self._plan.run_timeout))
        if self._is_due(self._tokens_deadline):
            self._tokens_deadline = None
            self._end(Reason.TOKENS_ENDED, TOKENS_END_MESSAGE)
        if step in (Step.GATHERING, Step.RUNNING):
            if self._is_listed and not self._outcome:
                self._hand_out(is_late)
            if self._outcome:
                workers.actions.append(StoreOutcome())
                self._enter(Step.STORING)
        elif step == Step.STOPPING and (is_late or all(map(workers.is_sidecar, workers.working))):
            self._release_all()
        elif step == Step.RELEASING and (is_late or all(map(self._is_expendable, self._placement.connected))):
            self._ended, self._run_deadline, self._tokens_deadline = self._now.wall, None, None
            self._enter(Step.ENDED)
        return self._step != step

    def _hand_out(self, is_late: bool) -> None:
        workers, trials, plan = self._workers, self._trials, self._plan
        if trials.first_failure and plan.pool and plan.pool.fail_fast:
            failure = trials.first_failure
            self._decide(failure._replace(message=f"{failure.message} The others were stopped, for --fail-fast."))
        elif trials.is_closed and not trials.unfinished:
            self._complete()
        elif is_late and not self.ready_workers:
            self._end(Reason.START_DEADLINE, start_deadline_message(plan.start_timeout, workers.active or [plan.chief]))
        if self._outcome:
            return
        if workers.idle and self._step == Step.GATHERING:
            self._history.add("job", "The first worker is ready")
            self._set_started(self._started or self._now.wall)
            self._enter(Step.RUNNING)
        # Before any is given a trial, so that a pool that was scaled down shrinks.
        workers.balance(trials.unfinished if trials.is_closed else workers.size)
        while trials.waiting and workers.idle:
            name = workers.take_idle()
            workers.actions.append(Assign(trials.start_next(name, workers.tasks[name], self._now.wall)))
        # A sweep with no container holds nothing, and may wait. An executor's futures must not wait for ever.
        if self.ready_workers or workers.start_deadlines or not plan.is_executor:
            self._step_deadline = None
        elif self._step_deadline is None:
            self._step_deadline = self._now.monotonic + plan.start_timeout

    def _take_list(self, event: messages.Listed) -> None:
        self._is_listed = True
        self._trials.set_list(*event)
        for trial in list(self._trials.begun.values()):
            if trial.ended is None:
                self._end_start(trial.number, Outcome(Reason.APPLICATION_FAILED, "lost its master.", self._now.wall))
            else:
                self._trials.waiting.appendleft(trial.number)

    def _take_over(self, state: RunState) -> None:
        self._history.restore(state)
        self._history.add("job", "The job's master was lost.", warning=True)
        self._workers.take_over(state.tasks)
        self._workers.size = state.workers or self._workers.size
        self._trials.begun = {trial.number: trial for trial in state.trials.begun} if state.trials else {}
        self._outcome = state.outcome
        if state.started:
            self._set_started(state.started)

    def _end_trial(self, event: messages.TrialEnded) -> None:
        name, code = event.task, event.code
        self._trials.note(name, exit_code=code, metrics=event.metrics, metrics_fault=event.metrics_fault)
        has_succeeded = not (code or event.stopped or event.problem)
        if has_succeeded or name not in self._placement.given_up:
            reason, message = event.problem or (Reason.TASK_FAILED, f"exited with code {exit_code_text(code)}.")
            failure = Outcome(reason, message, self._now.wall, stderr=event.stderr)
            success = Outcome(Reason.COMPLETED, "", self._now.wall)
            self._end_start(self._trials.of_task.pop(name), success if has_succeeded else failure)
        # Otherwise its container is going, and YARN may yet say why.
        if name in self._workers.active:
            self._workers.idle[name] = None

    def _end_start(self, number: int, cause: Outcome) -> None:
        task = self._trials.begun[number].starts[-1].task
        result = self._trials.end_start(number, cause, may_retry=not self._outcome)
        if result:
            self._workers.actions.append(Accept(result))
        if cause.reason not in (Reason.COMPLETED, Reason.STOPPED):
            what, message = "Trial" if self._plan.is_sweep else "Call", (result or self._trials.begun[number]).message
            self._history.add_warning(task, f"{what} {number} {message}" + " It will start again." * (not result))

    def _end_start_on(self, name: str, cause: Outcome) -> None:
        lost = Outcome(cause.reason, f"lost its container: {cause.message}", self._now.wall)
        stopped = Outcome(Reason.STOPPED, "was stopped.", self._now.wall)
        self._end_start(self._trials.of_task.pop(name), stopped if cause.reason == RESIZED else lost)

    def _end_sidecar(self, event: messages.Exited) -> None:
        phase = TaskPhase.STOPPED if event.stopped else TaskPhase.ERROR if event.code else TaskPhase.COMPLETED
        self._placement.update(event.task, phase=phase, exit_code=event.code, ended=self._now.wall)
        if phase == TaskPhase.ERROR:
            message = f"{event.task} exited with code {exit_code_text(event.code)}."
            failure = Outcome(Reason.TASK_FAILED, message, self._now.wall, event.task, stderr=event.stderr)
            self._history.add_failure(failure, True, quotes_stderr=True)

    def _finish_task(self, name: str, problem: Optional[Outcome]) -> None:
        if problem and self._is_saving(name):
            self._decide(problem)
            if self._outcome is not problem:
                self._history.add_failure(problem, False)
        self._workers.finish(name, problem)

    def _disconnect(self, name: str, how: str) -> None:
        if self._is_saving(name):
            message = f"{name} was lost before it had saved its outputs: {how}."
            self._decide(Outcome(Reason.OUTPUTS_NOT_SAVED, message, self._now.wall, name))
        self._workers.disconnect(name, how)
        self._vacate(name)

    def _is_saving(self, name: str) -> bool:
        """An executor's worker stores its last outputs when it is no longer needed. A trial stores its own."""
        workers, cause = self._workers, self._placement.given_up.get(name)
        is_leaving = bool(cause and cause.reason == RESIZED) and name in workers.working
        return self._plan.is_executor and is_leaving and not workers.is_sidecar(name)

    def _vacate(self, name: str) -> None:
        workers, trials = self._workers, self._trials
        cause, had_trial = workers.vacate(name), name in trials.of_task
        if cause and had_trial:
            self._end_start_on(name, cause)
        if not cause or cause.reason == RESIZED or self._outcome or (had_trial and cause.reason not in _LAUNCH_FAULTS):
            return
        is_replaced = workers.may_replace(cause)
        if workers.is_sidecar(name):
            if is_replaced:
                self._placement.want(name)
        elif not is_replaced:
            workers.retired += 1
            if workers.retired >= workers.size or not (trials.succeeded or self.ready_workers):
                self._decide(cause)
                return
        self._history.add_failure(cause, True)

    def _complete(self) -> None:
        trials = self._trials
        if self._plan.is_executor:
            self._end(Reason.COMPLETED, f"The executor was shut down after {trials.total} calls.")
        elif trials.first_failure:
            message = f"{trials.failed} of {trials.total} trials failed. {trials.first_failure.message}"
            self._decide(trials.first_failure._replace(message=message, time=self._now.wall))
        elif trials.succeeded < trials.total:
            self._end(Reason.STOPPED, "An earlier master had stopped some of the trials.")
        else:
            self._end(Reason.COMPLETED, f"All {trials.total} trials succeeded.")

    def _end(self, reason: str, message: str) -> None:
        if not self._outcome:
            self._decide(Outcome(reason, message, self._now.wall))

    def _decide(self, outcome: Outcome) -> None:
        """The earliest failure stands. Success stands only until a task's last steps fail."""
        if not self._outcome or self._outcome.reason == Reason.COMPLETED:
            self._outcome = outcome
            self._history.add_outcome(outcome, warning=outcome.reason not in (Reason.COMPLETED, Reason.STOPPED))

    def _stop_workers(self) -> None:
        succeeded = bool(self._outcome and self._outcome.reason == Reason.COMPLETED)
        for name in list(self._workers.active):
            self._workers.give_up(Outcome(RESIZED, "", self._now.wall, name), self._grace, succeeded)
        self._enter(Step.STOPPING, self._grace + self._plan.last_copy_timeout + LEAVE_SECONDS)

    def _release_all(self) -> None:
        workers, wall = self._workers, self._now.wall
        for name in sorted(workers.working):
            if not workers.is_sidecar(name):
                self._placement.mark_ended(name, TaskPhase.LOST, wall)
                self._finish_task(
                    name, Outcome(Reason.OUTPUTS_NOT_SAVED, f"{name} did not finish stopping.", wall, name)
                )
        for name in list(self._trials.of_task):
            self._end_start_on(name, self._placement.given_up[name])
        for trial in list(self._trials.begun.values()):
            self._end_start(trial.number, Outcome(Reason.STOPPED, f"{trial.message} Its retry was not started.", wall))
        for name in filter(workers.is_sidecar, workers.tasks):
            workers.give_up(Outcome(RESIZED, "", wall, name), 0)
            self._placement.mark_ended(name, TaskPhase.STOPPED, wall)
        self._enter(Step.RELEASING, LEAVE_SECONDS)

    def _set_started(self, started: float) -> None:
        self._started = started
        if self._plan.run_timeout:
            self._run_deadline = self._now.monotonic + self._plan.run_timeout - (self._now.wall - started)

    def _enter(self, step: Step, seconds: Optional[float] = None) -> None:
        self._step, self._step_deadline = step, None if seconds is None else self._now.monotonic + seconds

    def _is_due(self, deadline: Optional[float]) -> bool:
        return deadline is not None and self._now.monotonic >= deadline

    def _is_expendable(self, name: str) -> bool:
        return self._workers.is_sidecar(name) or self._placement.tasks[name].phase == TaskPhase.LOST
