"""What must hold once a job has settled. Each check yields its violations."""

import hashlib
from collections import Counter
from collections.abc import Iterator

from submarine_py import Job, Role, State, SubmarineError
from submarine_py.agent.files.filesystem import TEMPORARY_PREFIX
from submarine_py.agent.protocol.formats import DEFAULT_CHECKPOINT_PATH

from . import trainer
from .trial import Trial
from .workload import SMALL

# Entries never change, so each is read once.
_read_cache_entries: set[tuple[object, str]] = set()


def no_false_success(trial: Trial) -> Iterator[str]:
    claims = ["the client"] * any(report.state == State.SUCCEEDED for report in trial.reports)
    claims += ["the runtime"] * trial.site.claims_success(trial.name)
    if not claims:
        return
    workload, who = trial.workload, " and ".join(claims)
    last_attempt = max((entry.attempt for entry in workload.diary("began")), default=1)
    finished = {entry.task for entry in workload.diary("finished") if entry.attempt == last_attempt}
    saved = trial.site.names_in(_checkpoints(trial))
    for task in workload.awaited:
        if task not in finished:
            yield f"{who} reported success, but {task} never finished"
        elif f"{task}.model" not in saved:
            yield f"{who} reported success, but the model of {task} was not saved"


def nothing_left(trial: Trial) -> Iterator[str]:
    if trial.left:
        yield f"after {trial.site.patience_seconds} s there was still {', '.join(trial.left)}"


def nothing_ran_twice(trial: Trial) -> Iterator[str]:
    workload = trial.workload
    starts = Counter((entry.task, entry.attempt) for entry in workload.diary("began"))
    for (task, attempt), count in starts.items():
        if count > 1 or attempt > workload.retries + 1:
            yield f"{task} began attempt {attempt} {count} times, with {workload.retries} retries allowed"


def nothing_torn(trial: Trial) -> Iterator[str]:
    site = trial.site
    for name in _visible(trial, _checkpoints(trial)):
        if not trainer.is_whole(content := site.read(f"{_checkpoints(trial)}/{name}")):
            yield f"the checkpoint {name} is torn, at {len(content)} bytes"
    for name in _visible(trial, "cache"):
        if (site, name) not in _read_cache_entries:
            _read_cache_entries.add((site, name))
            if not name.startswith(hashlib.sha256(site.read(f"cache/{name}")).hexdigest()):
                yield f"the cache entry {name} is torn"
    for entry in trial.workload.diary("got-torn-input"):
        yield f"{entry.task} got a torn file from the cache"


def name_is_free(trial: Trial) -> Iterator[str]:
    again = Job(name=trial.name, roles=[Role(name="master", command="true", resources=SMALL)])
    try:
        status = trial.client.wait(trial.client.submit(again), timeout=trial.site.patience_seconds)
    except SubmarineError as refusal:
        yield f"the name cannot be used again: {refusal}"
    else:
        if status.state != State.SUCCEEDED:
            yield f"the name's next run is {status.state}: {status.message}"


def violations(trial: Trial) -> list[str]:
    found = [
        text for check in (no_false_success, nothing_left, nothing_ran_twice, nothing_torn) for text in check(trial)
    ]
    trial.clear_away()
    # Last, since a new run moves the checkpoints aside.
    return found + list(name_is_free(trial))


def _checkpoints(trial: Trial) -> str:
    return f"jobs/{trial.name}/{DEFAULT_CHECKPOINT_PATH}"


def _visible(trial: Trial, folder: str) -> list[str]:
    return [name for name in trial.site.names_in(folder) if not name.startswith(TEMPORARY_PREFIX)]
