"""What must hold once a job has settled. Each check yields its violations."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator

from submarine_py import Job, Role, State, SubmarineError

from . import checkpoint_checks, pool_checks, trainer
from .case import Case
from .workload import ELASTIC, SMALL


def no_false_success(case: Case) -> Iterator[str]:
    claims = ["the client"] * any(report.state == State.SUCCEEDED for report in case.reports)
    claims += ["the runtime"] * case.site.claims_success(case.name)
    shortfalls = pool_checks.shortfalls if case.workload.is_pool else _shortfalls
    for shortfall in shortfalls(case) if claims else ():
        yield f"{' and '.join(claims)} reported success, but {shortfall}"


def _shortfalls(case: Case) -> Iterator[str]:
    workload = case.workload
    last_attempt = max((entry.attempt for entry in workload.diary("began")), default=1)
    began = [entry for entry in workload.diary("began") if entry.attempt == last_attempt]
    finished = {entry.name: entry for entry in workload.diary("finished") if entry.attempt == last_attempt}
    awaited = workload.awaited
    if workload.kind == ELASTIC and began:
        awaited = [entry.name for entry in began]
        if {entry.size for entry in began} != {len(awaited)}:
            yield f"{len(awaited)} tasks began its last attempt, which was for {began[0].size}"
    for task in awaited:
        if task not in finished:
            yield f"{task} never finished"
        elif not case.has_saved(f"{task}.model", finished[task].model):
            yield f"the last model of {task} was not saved"


def the_status_is_true(case: Case) -> Iterator[str]:
    states, workload = {report.state for report in case.reports}, case.workload
    if len(states) > 1 or not all(state.ended for state in states):
        yield f"once it was over, its clients were told {' and '.join(sorted(states))}"
    if State.KILLED in states and not case.may_be_killed:
        yield f"it is KILLED, but nobody stopped it. {case.reports[-1].message}"
    if case.outcome == "task_failed" and not workload.diary("failed") and not case.killed_starts:
        yield f"no command failed or was killed, but it says: {case.reports[-1].message} {case.reports[-1].stderr_tail}"


def the_follower_ran_only_after_a_success(case: Case) -> Iterator[str]:
    if not case.follower:
        return
    followed, has_succeeded = case.workload.diary("followed"), case.outcome == "completed"
    due = "completed" if has_succeeded else "after_failed"
    if case.follower.reason != due and (case.hit != "the waiting master" or case.follower.reason == "completed"):
        yield f"it ended as {case.outcome}, and its follower as {case.follower.reason}. {case.follower.message}"
    if len(followed) > has_succeeded or (case.follower.reason == "completed" and not followed):
        yield f"it ended as {case.outcome}, and its follower ran {len(followed)} times"
    snapshot = {path: trainer.digest(content) for path, content in case.stored.items() if not path.startswith("_")}
    for entry in followed:
        if missing := snapshot.items() - case.workload.without_save_folder(entry.data).items():
            yield f"its follower did not get {min(missing)[0]}"


def it_recovered(case: Case) -> Iterator[str]:
    if case.must_succeed and case.outcome != "completed":
        message = case.reports[-1].message if case.reports else ""
        yield f"it should have got over its fault, but ended as {case.outcome}. {message}"
    if case.asked_size and all(entry.size != case.asked_size for entry in case.workload.diary("began")):
        yield f"it never ran with the {case.asked_size} workers that it was scaled to"


def nothing_left(case: Case) -> Iterator[str]:
    if case.left:
        yield f"after {case.site.patience_seconds} s there was still {', '.join(case.left)}"


def nothing_ran_twice(case: Case) -> Iterator[str]:
    workload = case.workload
    # A sweep's second master does not know of the starts that the first never stored. It has other containers.
    starts = Counter(
        (entry.name, entry.attempt, entry.container * (workload.is_pool and bool(workload.retries)))
        for entry in workload.diary("began")
    )
    for (name, attempt, _), count in starts.items():
        if count > 1 or (attempt > workload.retries + 1 and not case.has_free_restarts):
            yield f"{name} began attempt {attempt} {count} times, with {workload.retries} retries allowed"
    for entry in workload.diary("overlapped"):
        yield f"{entry.name} began attempt {entry.attempt} while an earlier one still ran"


def no_input_is_torn(case: Case) -> Iterator[str]:
    site = case.site
    # Entries never change, so each is read once. An environment's layers are not named for their bytes.
    for name in site.names_in("cache"):
        if name not in site.read_cache_entries and not name.startswith(".") and ".tar" not in name:
            site.read_cache_entries.add(name)
            if not name.startswith(hashlib.sha256(site.read(f"cache/{name}")).hexdigest()):
                yield f"the cache entry {name} is torn"
    for entry in case.workload.diary("got-torn-input"):
        yield f"{entry.name} got a torn file from the cache"
    for entry in case.workload.diary("began"):
        if entry.package != case.workload.package:
            yield f"{entry.name} got version {entry.package!r} of its package, and not {case.workload.package}"


def data_is_whole(case: Case) -> Iterator[str]:
    workload, began = case.workload, case.workload.diary("began")
    submitted = {name: trainer.digest(content) for name, content in workload.data.items() if workload.has_data}
    for entry in began:
        for name in sorted(name for name, digest in entry.data.items() if digest != submitted.get(name)):
            yield f"{entry.name} got a {name} that is not the one of the submit"
        if not workload.is_sharded and (missing := submitted.keys() - entry.data.keys()):
            yield f"{entry.name} began without {', '.join(sorted(missing))}"
    for attempt in {entry.attempt for entry in began} if workload.is_sharded else ():
        members = [entry for entry in began if entry.attempt == attempt]
        takers = Counter(name for entry in members for name in entry.data)
        for name in submitted:
            # A fault may have come before all had begun.
            if takers[name] > 1 or (not takers[name] and len(members) == members[0].size):
                yield f"{name} went to {takers[name]} workers in attempt {attempt}"


def name_is_free(case: Case) -> Iterator[str]:
    again = Job(name=case.name, roles=[Role(name="master", command="true", resources=SMALL)])
    try:
        status = case.client.wait(case.client.submit(again), timeout=case.site.patience_seconds)
    except SubmarineError as refusal:
        yield f"the name cannot be used again: {refusal}"
    else:
        if status.state != State.SUCCEEDED:
            yield f"the name's next run is {status.state}: {status.message}"


def checks_for(case: Case) -> list[Callable[[Case], Iterator[str]]]:
    """The last may delete the job's records."""
    general = [no_false_success, the_status_is_true, the_follower_ran_only_after_a_success, it_recovered]
    general += [nothing_left, nothing_ran_twice, no_input_is_torn, data_is_whole, *checkpoint_checks.CHECKS]
    return [*general, *pool_checks.checks_for(case), checkpoint_checks.no_temporary_file_is_left]


def violations(case: Case, *, has_heir: bool = False) -> list[str]:
    """An heir is the next case, which takes the name, and so shows at no cost that it is free."""
    found: list[str] = []
    for check in checks_for(case):
        with case.noting_errors(check.__name__):
            found += check(case)
    with case.noting_errors("the clean-up"):
        case.clear_away()
    # Last, since a new run moves the checkpoints aside.
    if not has_heir or found or case.errors:
        with case.noting_errors(name_is_free.__name__):
            found += name_is_free(case)
    return case.errors + found
