"""A sweep's results, as a client and the store have them, against the trials' own diary."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from submarine_py import Reason, Trial, TrialState

from .case import Case

_RESULTS = (TrialState.SUCCEEDED, TrialState.FAILED, TrialState.KILLED)


def shortfalls(case: Case) -> Iterator[str]:
    """What speaks against the success of the whole sweep."""
    succeeded = {trial.number for trial in case.trials if trial.state == TrialState.SUCCEEDED}
    for number in range(1, len(case.workload.parameters) + 1):
        if number not in succeeded:
            yield f"trial {number} did not succeed"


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
        if before.state in _RESULTS and before != after:
            yield f"the result of trial {before.number} changed from {before} to {after}"


def results_are_true(case: Case) -> Iterator[str]:
    for trial in case.trials:
        if trial.state in _RESULTS:
            yield from (f"trial {trial.number} is {trial.state}, but {flaw}" for flaw in _flaws(case, trial))


def _flaws(case: Case, trial: Trial) -> Iterator[str]:
    name, diary = f"trial-{trial.number}", case.workload.diary
    # A second master counts the starts anew, so the last one of that number is meant.
    starts = [entry for entry in diary("began", name) if entry.attempt == trial.attempts][-1:]
    pids = {entry.pid for entry in starts}
    finished = next((entry for entry in diary("finished", name) if entry.pid in pids), None)
    if trial.reason != Reason.APPLICATION_FAILED and any(e.attempt > trial.attempts for e in diary("began", name)):
        yield "it began again after that"
    if trial.state == TrialState.SUCCEEDED:
        if not finished:
            yield "that start never finished"
        elif trial.metrics != finished.metrics or str(finished.metrics["x"]) != trial.parameters["x"]:
            yield f"it shows {trial.metrics} for {trial.parameters}, and wrote {finished.metrics}"
        elif not case.has_saved(f"{trial.folder}/{name}.model", finished.model):
            yield "its model was not saved"
    elif trial.reason == Reason.TASK_FAILED:
        has_failed = any(entry.pid in pids for entry in diary("failed", name))
        if not has_failed and not any(entry.pid in case.killed_pids for entry in starts):
            yield f"its command neither failed nor was killed. {trial.message}"


CHECKS = [one_result_each, results_last, results_are_true]
