"""What a live run is doing, in the words of both `submarine get` and the job's page."""

from typing import Mapping, Tuple

from .formats import RunState
from .states import EndRule, State, TaskPhase
from .wording import name_list, role_of, without_advice


def describe_progress(state: RunState, end_rules: Mapping[str, str]) -> Tuple[State, str]:
    """`end_rules` is by role."""
    if state.outcome and state.will_retry:
        return State.RUNNING, f"Retrying: {without_advice(state.outcome.message)}"
    if state.outcome:
        return State.RUNNING if state.started else State.PENDING, f"Ending: {state.outcome.message}"
    if state.started and not state.is_between_attempts:
        return State.RUNNING, _describe_attempt(state)
    pending = (name for name, task in state.tasks.items() if task.phase == TaskPhase.PENDING)
    missing = [name for name in pending if end_rules.get(role_of(name)) != EndRule.SIDECAR]
    waiting = f"Waiting for {name_list(missing)} to start." if missing else ""
    if not state.is_between_attempts:
        return State.PENDING, waiting or "Starting."
    next_step = waiting or "Starting again, once no earlier command can still be running."
    return State.PENDING if missing else State.RUNNING, f"{state.attempts[-1].message} {next_step}"


def _describe_attempt(state: RunState) -> str:
    details = [f"attempt {state.attempt}"] * (state.attempt > 1)
    if state.workers and state.attempts:
        details.append(f"{state.attempts[-1].workers} of {state.workers} workers")
    return f"The tasks are running ({', '.join(details)})." if details else "The tasks are running."
