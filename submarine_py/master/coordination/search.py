"""The rules of a sweep: a pool whose trials have scores, and can be stopped one by one."""

from typing import Dict, Iterable, Optional

from ...common.protocol import Outcome, Plan, Reason, RunState, name_list
from ...common.protocol.trials import TrialRecord
from . import messages
from .asha import Asha
from .messages import StopTrial, Time
from .pool import Pool

# Once this many trials have succeeded, some trial must have reported the metric.
_FIRST_TRIALS = 3


class Search(Pool):
    def __init__(self, plan: Plan, tasks: Iterable[str], now: Time) -> None:
        super().__init__(plan, tasks, now)
        self._objective = plan.pool.objective if plan.pool else None
        self._asha = Asha(self._objective) if self._objective and self._objective.stops_early else None
        self._has_score = self._has_history = False
        # Some of the names that trials have reported. This is a dict, to keep their order.
        self._names: Dict[str, None] = {}
        self._succeeded_before = 0
        self._handlers[messages.Scored] = self._on_scored
        self._handlers[messages.TrialStopRequested] = self._on_stop_of_trial

    def state(self) -> RunState:
        state = super().state()
        first_rung = self._asha.first_rung if self._asha else None
        return state._replace(trials=state.trials._replace(first_rung=first_rung) if state.trials else None)

    def _on_took_over(self, event: messages.TookOver) -> None:
        super()._on_took_over(event)
        if self._asha and event.state.trials:
            self._asha.first_rung = event.state.trials.first_rung

    def _on_listed(self, event: messages.Listed) -> None:
        for trial in {**self._trials.begun, **{each.number: each for each in event.results}}.values():
            self._note_metrics(trial.metrics)
            if self._asha:
                self._asha.restore(trial.rungs)
        super()._on_listed(event)
        self._succeeded_before = self._trials.succeeded

    def _on_scored(self, event: messages.Scored) -> None:
        self._has_score = self._has_history = True
        number = self._trials.of_task.get(event.task)
        if number and self._asha and not self._trials.begun[number].why_stopped and not self._outcome:
            rungs, why = self._asha.judge(self._trials.begun[number].rungs, event.history, event.total_steps)
            self._trials.update(event.task, rungs=rungs)
            if why:
                self._stop_trial(number, None, why)

    def _on_stop_of_trial(self, event: messages.TrialStopRequested) -> None:
        self._stop_trial(event.number, event.grace, "was stopped by hand.")

    def _stop_trial(self, number: int, grace: Optional[float], why: str) -> None:
        trials = self._trials
        is_running, trial = number in trials.of_task.values(), trials.begun.get(number, TrialRecord(number, []))
        if self._outcome or trial.why_stopped or not (is_running or number in trials.waiting):
            return
        trials.begun[number] = trial._replace(why_stopped=why)
        if is_running:
            self._actions.append(StopTrial(trial, self.plan.stop_grace if grace is None else grace))
        else:
            trials.waiting.remove(number)
            self._end_start(number, Outcome(Reason.TRIAL_STOPPED, why, self._now.wall))

    def _on_trial_ended(self, event: messages.TrialEnded) -> None:
        self._note_metrics(event.metrics)
        super()._on_trial_ended(event)

    def _note_metrics(self, metrics: Optional[Dict[str, float]]) -> None:
        self._has_score |= bool(self._objective and self._objective.metric in (metrics or {}))
        if not self._has_score and len(self._names) < 100:
            self._names.update(dict.fromkeys(metrics or ()))

    def _run(self) -> None:
        trials, objective = self._trials, self._objective
        succeeded = trials.succeeded - self._succeeded_before
        has_enough = succeeded >= _FIRST_TRIALS or (succeeded and not trials.unfinished)
        if objective and has_enough and not self._has_score:
            known = f"They reported {name_list(self._names)}" if self._names else "They reported no number"
            advice = "Name one in --metric, or write it to $SUBMARINE_OUTPUT_DIR/metrics.json, and add --resume."
            self._end_job(Reason.NO_METRIC, f"No trial has reported {objective.metric}. {known}. {advice}")
        elif objective and self._asha and has_enough and not self._has_history and trials.unfinished:
            line = f'{{"step": 1, "{objective.metric}": 0.5}}'
            advice = f"Have each add lines such as {line} to $SUBMARINE_OUTPUT_DIR/metrics.jsonl, and add --resume."
            self._end_job(Reason.NO_METRIC, f"No trial has reported a step, which --early-stop needs. {advice}")
        else:
            super()._run()
