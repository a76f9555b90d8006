"""The saves that the ranks made, against what each restart saw and what the store has in the end."""

from collections import defaultdict
from collections.abc import Iterator

from . import trainer
from .case import Case
from .workload import SERVER, Entry

_SET_ASIDE = "_unfinished/"
_TEMPORARY = "._submarine-"
# A save that has been still for this long must be in the snapshot itself. The manual says 2 s.
_SETTLED_SECONDS = 3


def each_restart_saw_one_snapshot(case: Case) -> Iterator[str]:
    steps = defaultdict(set)
    for entry in case.workload.diary("began"):
        yield from (f"{entry.name} began attempt {entry.attempt}, but {flaw}" for flaw in entry.flaws[:1])
        if entry.name != SERVER and not case.workload.is_pool:
            steps[entry.attempt].add(entry.step)
    yield from (f"attempt {attempt} began at the steps {each}" for attempt, each in steps.items() if len(each) > 1)


def the_store_has_one_snapshot(case: Case) -> Iterator[str]:
    folders = {path.partition("/")[0] for path in case.stored} if case.workload.has_trials else {""}
    for folder in sorted(folders):
        _, flaws = trainer.survey(case.stored_in(folder), case.workload.orders["files"])
        yield from (f"in the checkpoint path {folder}, {flaw}" for flaw in flaws[:1])
    for path, content in case.stored.items():
        if path.endswith(".model") and _SET_ASIDE not in path and not trainer.is_whole(content):
            yield f"{path} is torn, at {len(content)} bytes"


def what_was_stored_stays(case: Case) -> Iterator[str]:
    if case.step_stored_before is None:
        yield f"it saved for {case.site.patience_seconds} s, and no snapshot was stored"
    elif not case.workload.is_pool:
        later = [each.step for each in _ranks_beginnings(case) if each.time > case.struck_at and each.attempt > 1]
        if (step := min([*later, _final_step(case)])) < case.step_stored_before:
            yield f"step {case.step_stored_before} was in the store, and then step {step}"


def nothing_finished_was_lost(case: Case) -> Iterator[str]:
    """This holds unless a container was lost, which takes along what it wrote since the last snapshot."""
    workload = case.workload
    if case.may_lose_files:
        return
    for trial in case.trials:
        starts = [each.start for each in workload.diary("began", f"trial-{trial.number}")][-1:]
        saved = [each for each in workload.diary("saved") if each.start in starts]
        begun = [each for each in workload.diary("saving") if each.start in starts]
        yield from _lost(case, saved, begun, trial.folder or "", None)
    first_steps = {each.attempt: each.step for each in _ranks_beginnings(case) if not workload.is_pool}
    for attempt in first_steps:
        saved, begun = ([e for e in workload.diary(what) if e.attempt == attempt] for what in ("saved", "saving"))
        following = min((each for each in first_steps if each > attempt), default=0)
        yield from _lost(case, saved, begun, "", first_steps.get(following))


def _lost(case: Case, saved: list[Entry], begun: list[Entry], folder: str, next_step: int | None) -> Iterator[str]:
    """Judges one attempt's last whole save. `next_step` is where the next attempt began, if there was one."""
    orders, stored = case.workload.orders, case.stored_in(folder)
    whole = [each for each in saved if sum(other.step == each.step for other in saved) == each.size]
    if not whole:
        return
    last, step = whole[-1], trainer.survey(stored, orders["files"])[0] if next_step is None else next_step
    is_followed = begun[-1].step > last.step
    if step >= last.step or (is_followed and not orders["has_folders"]):
        return
    ended_at = min([case.struck_at, *(each.time for each in case.workload.diary("failed"))])
    # A save that came around a task's failure may be torn, and is set aside together with all after it.
    has_failure = bool(case.killed_starts or case.workload.diary("failed"))
    writes = [each for each in saved if not each.is_at_stop and orders["has_folders"]]
    writes += _first_writes(case, last.attempt)
    is_doubtful = has_failure and any(ended_at - each.time <= _SETTLED_SECONDS for each in writes)
    if (last.is_at_stop and not is_doubtful) or (not is_followed and ended_at - last.time > _SETTLED_SECONDS):
        when = "in answer to the stop" if last.is_at_stop else "long before the fault"
        yield f"step {last.step} was saved {when}, but the snapshot {folder} then had step {step}"
    stamps = (trainer.stamp_of(content) for content in stored.values() if trainer.is_whole(content))
    kept = {stamp[3] for stamp in stamps if stamp[:2] == (last.step, last.attempt)}
    if missing := trainer.names_in_save(last.size, orders["files"]) - kept:
        yield f"step {last.step} of attempt {last.attempt} was saved, but its {min(missing)} is nowhere in the store"


def _first_writes(case: Case, attempt: int) -> list[Entry]:
    """A settings file looks like a part of a save. So does a closed log, until two looks have seen it grow."""
    orders = case.workload.orders
    writes_at_once = orders["writes_settings"] or (orders["log"] and not orders["log_stays_open"])
    return [each for each in _ranks_beginnings(case) if each.attempt == attempt and writes_at_once]


def no_temporary_file_is_left(case: Case) -> Iterator[str]:
    left = _temporary_files(case, case.stored)
    if left and case.may_outlive_its_end:
        case.client.delete(case.name)
        left = _temporary_files(case, case.site.tree(case.checkpoints))
    yield from (f"the checkpoint path still has {path}" for path in left[:1])
    yield from (f"the node still has {path}" for path in case.site.left_on_nodes(case.name))


def _temporary_files(case: Case, stored: dict[str, bytes]) -> list[str]:
    """A map's list of the files that are done is hidden too, but is meant to stay."""
    paths = sorted([*stored, *case.site.names_in(case.checkpoints)])
    return [path for path in paths if _TEMPORARY in path and not path.partition("/")[0].endswith(".done")]


def _ranks_beginnings(case: Case) -> list[Entry]:
    return [entry for entry in case.workload.diary("began") if entry.name != SERVER]


def _final_step(case: Case) -> int:
    return trainer.survey(case.stored, case.workload.orders["files"])[0]


CHECKS = [
    each_restart_saw_one_snapshot,
    the_store_has_one_snapshot,
    what_was_stored_stays,
    nothing_finished_was_lost,
]
