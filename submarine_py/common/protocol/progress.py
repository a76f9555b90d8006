"""What a live run is doing, in the words of both `submarine get` and the job's page."""

import time
from typing import Mapping, Tuple

from .activity import IdleGpus, Stall
from .formats import RunState
from .states import EndRule, Reason, State, TaskPhase
from .wording import name_list, role_of, size_text, without_advice


def describe_progress(state: RunState, end_rules: Mapping[str, str]) -> Tuple[State, str]:
    """Returns a live run's state, and a sentence about it. `end_rules` has each role's rule."""
    if state.outcome and state.will_retry:
        return State.RUNNING, f"{without_advice(state.outcome.message)} Stopping the tasks, to start them again."
    if state.outcome:
        cause = "" if state.outcome.reason == Reason.COMPLETED else f"{state.outcome.message} "
        return State.RUNNING if state.started else State.PENDING, f"{cause}The job is about to end."
    if state.started and not state.is_between_attempts:
        notices = [state.stall and describe_stall(state.stall), state.idle_gpus and describe_idle_gpus(state.idle_gpus)]
        doing = _describe_trials(state) or state.gave_back or ("" if state.stall else _describe_attempt(state))
        return State.RUNNING, " ".join(filter(None, [doing, _describe_fetch(state), *notices]))
    if state.gave_back:
        return State.PENDING, state.gave_back
    pending = (name for name, task in state.tasks.items() if task.phase == TaskPhase.PENDING)
    missing = [name for name in pending if end_rules.get(role_of(name)) != EndRule.SIDECAR]
    waiting = f"Waiting for {name_list(missing)} to start." if missing else ""
    waiting = " ".join(filter(None, [waiting, _describe_unpacking(state), _describe_fetch(state)]))
    if not state.is_between_attempts:
        return State.PENDING, waiting or "Starting."
    next_step = waiting or "Starting again, once no earlier command can still be running."
    return State.PENDING if missing else State.RUNNING, f"{state.attempts[-1].message} {next_step}"


def describe_stall(stall: Stall) -> str:
    who = f"{name_list(stall.tasks)} stalled" if stall.tasks else "Stalled"
    odd = f" The stack of {stall.odd_process} differs from the others'." if stall.odd_process else ""
    return f"{who} since {_moment(stall.since)}, with no output and no changed file.{odd} See `submarine stacks`."


def describe_idle_gpus(gpus: IdleGpus) -> str:
    return f"GPUs idle since {_moment(gpus.since)}: {gpus.idle} of {gpus.held}."


def _moment(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(when))


def _describe_trials(state: RunState) -> str:
    if state.files:
        return "Files: {1:,} of {0:,} done, {2:,} failed, {3:,} under way.".format(*state.files)
    if not state.trials:
        return ""
    counts = state.trials.total, state.trials.succeeded, state.trials.failed, state.trials.running
    stopped = f" Stopped early: {state.trials.stopped}." if state.trials.stopped else ""
    return "Trials: {1} of {0} succeeded, {2} failed, {3} running.".format(*counts) + stopped


def _describe_unpacking(state: RunState) -> str:
    for task in state.tasks.values():
        if task.phase == TaskPhase.PENDING and (task.unpacked or 0) < (task.to_unpack or 0):
            return f"YARN has unpacked {task.unpacked} of {task.to_unpack} items on {task.node}."
    return ""


def _describe_fetch(state: RunState) -> str:
    tasks = [task for task in state.tasks.values() if task.fetched is not None and task.ended is None]
    fetched, total = sum(task.fetched or 0 for task in tasks), sum(task.to_fetch or 0 for task in tasks)
    if not total:
        return "Fetching data." if tasks else ""
    return f"Fetching data: {size_text(fetched)} of {size_text(total)}."


def _describe_attempt(state: RunState) -> str:
    details = [f"attempt {state.attempt}"] if state.attempt > 1 else []
    if state.workers and state.attempts:
        details.append(f"{state.attempts[-1].workers} of {state.workers} workers")
    return f"The tasks are running ({', '.join(details)})." if details else "The tasks are running."
