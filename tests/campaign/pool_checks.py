"""The results of a sweep or a map, as a client and the store have them, against the commands' own diary."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator

from submarine_py import Reason, Trial, TrialState

from . import trainer
from .case import Case
from .workload import MAP, SEARCH

_RESULTS = (TrialState.SUCCEEDED, TrialState.FAILED, TrialState.KILLED, "STOPPED")


def shortfalls(case: Case) -> Iterator[str]:
    """What speaks against the success of the whole pool."""
    done = {f"trial-{trial.number}" for trial in case.trials if trial.state in (TrialState.SUCCEEDED, "STOPPED")}
    done |= {path.removesuffix(".model") for path in case.stored if case.workload.kind == MAP}
    yield from (f"{name} did not succeed" for name in case.workload.awaited if name not in done)


def one_result_each(case: Case) -> Iterator[str]:
    if not case.trials:
        if case.workload.diary("began"):
            yield "trials ran, but none is listed"
        return
    if [trial.parameters["x"] for trial in case.trials] != list(map(str, case.workload.parameters)):
        yield "the trials that are listed are not those of the submit"
    run = f"jobs/{case.name}/runs/{case.reports[-1].run_id}"
    names = case.site.names_in(run)
    batches = [json.loads(case.site.read(f"{run}/{name}")) for name in names if re.fullmatch(r"trials-\d+\.json", name)]
    stored = Counter(result["number"] for batch in batches for result in batch["results"])
    # A master that is killed takes the last second's starts and results with it.
    state = json.loads(case.site.read(f"{run}/state.json")) if "state.json" in names else {}
    is_all_stored = state.get("ended") and len(case.site.names_in(f"{run}/masters")) < 2
    for trial in case.trials:
        count, has_begun = stored[trial.number], bool(case.workload.diary("began", f"trial-{trial.number}"))
        if count > 1 or (not count and (trial.state == TrialState.SUCCEEDED or (has_begun and is_all_stored))):
            yield f"trial {trial.number} has {count} stored results"
        if trial.state not in (*_RESULTS, TrialState.SKIPPED):
            yield f"trial {trial.number} is still {trial.state}"


def results_last(case: Case) -> Iterator[str]:
    for before, after in zip(case.trials_before, case.trials, strict=False):
        if before.state in _RESULTS and vars(before) | {"rank": 0} != vars(after) | {"rank": 0}:
            yield f"the result of trial {before.number} changed from {before} to {after}"


def results_are_true(case: Case) -> Iterator[str]:
    for trial in case.trials:
        if trial.state in _RESULTS:
            yield from (f"trial {trial.number} is {trial.state}, but {flaw}" for flaw in _flaws(case, trial))


def _flaws(case: Case, trial: Trial) -> Iterator[str]:
    name, diary = f"trial-{trial.number}", case.workload.diary
    # A second master counts the starts anew, so the last one of that number is meant.
    starts = [entry for entry in diary("began", name) if entry.attempt == trial.attempts][-1:]
    ids = {entry.start for entry in starts}
    finished = next((entry for entry in diary("finished", name) if entry.start in ids), None)
    if trial.reason != Reason.APPLICATION_FAILED and any(e.attempt > trial.attempts for e in diary("began", name)):
        yield "it began again after that"
    if trial.state == TrialState.SUCCEEDED:
        if not finished:
            yield "that start never finished"
        elif trial.metrics != {
            "step": finished.step,
            "x": int(trial.parameters["x"]),
            "start": int(finished.start, 16),
        }:
            yield f"it shows {trial.metrics} for {trial.parameters}, which that start did not write"
        elif not case.has_saved(f"{trial.folder}/{name}.model", finished.model):
            yield "its model was not saved"
    elif trial.state == "STOPPED":
        if case.workload.kind != SEARCH or int(trial.parameters["x"]) == min(case.workload.parameters):
            yield "no trial had a better score"
    elif trial.reason == Reason.TASK_FAILED and ids.isdisjoint(
        [*case.killed_starts, *(e.start for e in diary("failed"))]
    ):
        yield f"its command neither failed nor was killed. {trial.message}"


def each_file_has_a_true_result(case: Case) -> Iterator[str]:
    finished = {(f"{entry.name}.model", entry.model) for entry in case.workload.diary("finished")}
    for path, content in case.stored.items():
        is_result = path.endswith(".model") and not path.startswith((".", "_"))
        if is_result and (path, trainer.digest(content)) not in finished:
            yield f"{path} is not of a start that succeeded"
    # The mark is written just before the outcome, so a master that is killed in between leaves it.
    if "_SUCCESS" in case.stored:
        yield from (f"there is a _SUCCESS, but {shortfall}" for shortfall in shortfalls(case))
    elif case.outcome == "completed":
        yield "it succeeded, but there is no _SUCCESS"


def checks_for(case: Case) -> list[Callable[[Case], Iterator[str]]]:
    if case.workload.has_trials:
        return [one_result_each, results_last, results_are_true]
    return [each_file_has_a_true_result] * (case.workload.kind == MAP)
