"""The rule for a master that follows another."""

from ...common.protocol import Reason, TaskPhase
from ...common.protocol.formats import Outcome, RunState
from . import size
from .gang import Gang


def take_over(gang: Gang, state: RunState) -> None:
    """Continues from an earlier master's state, with none of its containers."""
    gang.history.restore(state)
    gang.tasks.update(state.tasks)
    gang.started, gang.attempt, gang.outcome = state.started, state.attempt, state.outcome
    gang.restarts.attempts = list(state.attempts)
    gang.restarts.retries_left = state.retries_left or 0
    running = bool(state.attempts) and state.attempts[-1].ended is None
    if not state.outcome or state.will_retry or (state.outcome.reason == Reason.COMPLETED and not state.ended):
        gang.outcome = None
        lost = Outcome(Reason.APPLICATION_FAILED, "The job's master was lost.", gang.now.wall)
        gang.history.add("job", lost.message, warning=True)
        # An attempt that had failed or was preempted costs what it would have cost the earlier master.
        cause = state.outcome if state.outcome and state.will_retry else lost
        cost = int(running and cause.reason != Reason.PREEMPTED)
        gang.restarts.end(gang.now.wall, cause)
        if cost > gang.restarts.retries_left:
            gang.outcome = lost._replace(message="The job's master was lost, and no retry is left.")
        else:
            gang.restarts.retries_left -= cost
            gang.attempt += running
    gang.names = [name for name in gang.tasks if not gang.is_sidecar(name)]
    size.set_size(gang, state.workers or gang.size)
    gang.placement.wanted.clear()
    gang.restarts.is_forbidden = bool(gang.outcome)
    for name in gang.tasks:
        gang.placement.mark_ended(name, TaskPhase.STOPPED, gang.now.wall)
        gang.placement.vacant.add(name)
    if state.attempts:
        gang.started = gang.started or state.attempts[0].started
        gang.set_run_deadline(gang.now.wall - gang.started)
        gang.placement.add_unknown_lease(gang.now.monotonic + gang.lease_seconds)
