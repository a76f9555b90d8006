"""What a live run is doing, in the words of both `submarine get` and the job's page."""

from typing import Mapping, Tuple

from .formats import RunState
from .states import EndRule, State, TaskPhase
from .wording import name_list, role_of


def describe_progress(state: RunState, end_rules: Mapping[str, str]) -> Tuple[State, str]:
    """`end_rules` is by role."""
    if state.outcome:
        step = "Retrying" if state.will_retry else "Ending"
        return State.RUNNING if state.started else State.PENDING, f"{step}: {state.outcome.message}"
    if state.started:
        return State.RUNNING, "The tasks are running" + (f" (attempt {state.attempt})." if state.attempt > 1 else ".")
    pending = (name for name, task in state.tasks.items() if task.phase == TaskPhase.PENDING)
    missing = [name for name in pending if end_rules.get(role_of(name)) != EndRule.SIDECAR]
    return State.PENDING, f"Waiting for {name_list(missing)} to start." if missing else "Starting."
