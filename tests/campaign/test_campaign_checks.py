"""The fault campaign's checks pass a sound job, and each of them can fail."""

import json
import subprocess
from dataclasses import replace

import pytest

from submarine_py import Job, Reason, Role, State, TrialState
from submarine_py.master.coordination import containers
from submarine_py.master.coordination.pool import Trials
from tests.campaign import checkpoint_checks, checks, histories, job_faults, pool_checks
from tests.campaign.case import Case
from tests.campaign.runner import Runner
from tests.campaign.sites import LocalSite
from tests.campaign.tally import Tally
from tests.campaign.workload import ELASTIC, GANG, MAP, SMALL, SWEEP, Shape

pytestmark = pytest.mark.slow


@pytest.fixture
def site(local, monkeypatch):
    monkeypatch.setenv("SUBMARINE_HOME", str(local.home))
    return LocalSite(local.home)


def sound_case(local, site, shape, sharded=False):
    case = Case(site, "j", local.folder / "evidence", 1, shape)
    case.workload.is_sharded = sharded
    case.workload.orders.update(
        failing=None, stall_seconds=0, steps=3, step_seconds=0, has_folders=True, files=2, bytes=99
    )
    # No look would see a folder that the chief makes and removes within a moment.
    case.workload.orders["all_ranks_rotate"] = True
    case.workload.release()
    case.store_data()
    case.submit()
    case.settle()
    assert case.outcome == "completed"
    assert [found for check in checks.checks_for(case) for found in check(case)] == []
    return case


def complains(check, case, words):
    return any(words in violation for violation in check(case))


def rewrite_diary(case, what, name, /, **fields):
    diary = case.workload.evidence / "diary"
    entries = [json.loads(line) for line in diary.read_text().splitlines()]
    entries = [entry | fields if (entry["what"], entry["name"]) == (what, name) else entry for entry in entries]
    diary.write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def test_each_check_of_any_job_can_fail(local, site):
    case = sound_case(local, site, Shape(kinds=(GANG,), retry_chance=0))
    rewrite_diary(case, "finished", "master-0", model="a later one")
    assert complains(checks.no_false_success, case, "the last model of master-0 was not saved")
    rewrite_diary(case, "finished", "master-0", what="overlapped")
    assert complains(checks.no_false_success, case, "the client and the runtime reported success, but master-0 never")
    assert complains(checks.nothing_ran_twice, case, "while an earlier one still ran")
    rewrite_diary(case, "overlapped", "master-0", what="began")
    assert complains(checks.nothing_ran_twice, case, "master-0 began attempt 1 2 times")

    entry = max((local.home / "cache").iterdir(), key=lambda path: path.stat().st_size)
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-1])
    site.read_cache_entries.clear()
    assert complains(checks.no_input_is_torn, case, f"the cache entry {entry.name} is torn")
    case.workload.package = "1.2"
    assert complains(checks.no_input_is_torn, case, "of its package, and not 1.2")
    entry.write_bytes(whole)

    site.patience_seconds = 0.3
    with subprocess.Popen(["sleep", "600"], env=local.env | {"LOG_DIR": f"{local.home}/jobs/j/runs"}) as stray:
        case.settle()
        stray.kill()
    assert complains(checks.nothing_left, case, f"process {stray.pid}")

    case.client.submit(Job(name="j", roles=[Role(name="master", command="sleep 600", resources=SMALL)]))
    assert complains(checks.name_is_free, case, "held by a job")
    case.reports.append(case.client.stop("j", grace=0))
    case.must_succeed = True
    assert complains(checks.it_recovered, case, "should have got over its fault")
    assert complains(checks.the_status_is_true, case, "were told KILLED and SUCCEEDED")
    assert complains(checks.the_status_is_true, case, "nobody stopped it")
    case.reports = [replace(case.reports[0], state=State.FAILED, reason=Reason.TASK_FAILED)]
    assert complains(checks.the_status_is_true, case, "no command failed")


def test_each_check_of_checkpoints_can_fail(local, site):
    case = sound_case(local, site, Shape(kinds=(GANG,), fewest_tasks=2, retry_chance=0, has_follower=True))
    whole, part = case.stored, "checkpoint-3/rank-1.part-1"

    def with_files(check, words, changes):
        case.stored = {path: content for path, content in (whole | changes).items() if content is not None}
        return complains(check, case, words)

    one_snapshot, nothing_lost = (
        checkpoint_checks.the_store_has_one_snapshot,
        checkpoint_checks.nothing_finished_was_lost,
    )
    assert with_files(one_snapshot, f"{part} is torn", {part: whole[part][:-1]})
    assert with_files(one_snapshot, "master-0.model is torn", {"master-0.model": b"half"})
    assert with_files(one_snapshot, "lacks rank-1.part-1", {part: whole[part.replace("-3", "-2")]})
    assert with_files(one_snapshot, "latest is of step 0", {"latest": None})
    assert with_files(one_snapshot, "is a temporary file", {f"tmp-{part}": whole[part]})
    assert with_files(one_snapshot, "folders are back", {p.replace("-2/", "-1/"): data for p, data in whole.items()})
    assert with_files(checkpoint_checks.no_temporary_file_is_left, "still has", {"._submarine-run/uploads/a": b""})
    assert with_files(checks.the_follower_ran_only_after_a_success, "did not get more", {"more": b""})

    last = {path: None for path in whole if path.startswith("checkpoint-3")}
    aside, case.struck_at = {f"_unfinished/a/{path}": whole[path] for path in last}, 0
    assert with_files(nothing_lost, "is nowhere in the store", last)
    assert not with_files(nothing_lost, "", last | aside)
    case.struck_at += 10**10
    assert complains(nothing_lost, case, "long before the fault")
    for task in case.workload.awaited:
        rewrite_diary(case, "saved", task, is_at_stop=True)
    assert complains(nothing_lost, case, "in answer to the stop")
    case.killed_starts, case.workload.orders["writes_settings"] = {"a start"}, True
    for seconds, is_due in {1: False, 60: True}.items():
        case.struck_at = case.workload.diary("began")[-1].time + seconds
        assert complains(nothing_lost, case, "in answer to the stop") == is_due
    for step, words in {3: "step 3 was in the store, and then step 2", None: "no snapshot was stored"}.items():
        case.step_stored_before = step
        assert complains(checkpoint_checks.what_was_stored_stays, case, words)

    rewrite_diary(case, "began", "worker-0", step=1, flaws=["latest is torn"])
    for words in ("latest is torn", "began at the steps {0, 1}"):
        assert complains(checkpoint_checks.each_restart_saw_one_snapshot, case, words)
    case.reports.append(replace(case.reports[0], reason=Reason.TASK_FAILED))
    for words in ("its follower as completed", "ran 1 times"):
        assert complains(checks.the_follower_ran_only_after_a_success, case, words)


def test_each_check_of_a_map_can_fail(local, site):
    case = sound_case(local, site, Shape(kinds=(MAP,), retry_chance=0))
    case.stored["part-0.model"] = case.stored.pop("part-1.model")
    assert complains(pool_checks.each_file_has_a_true_result, case, "part-0.model is not of a start that succeeded")
    assert complains(pool_checks.each_file_has_a_true_result, case, "a _SUCCESS, but part-1 did not succeed")
    del case.stored["_SUCCESS"]
    assert complains(pool_checks.each_file_has_a_true_result, case, "no _SUCCESS")


def test_each_check_of_a_size_and_of_data_can_fail(local, site):
    case = sound_case(local, site, Shape(kinds=(GANG,), fewest_tasks=2, moment="fetching"), sharded=True)
    case.asked_size = 4
    assert complains(checks.it_recovered, case, "never ran with the 4 workers")

    (chiefs,), (workers,) = (case.workload.diary("began", task) for task in ("master-0", "worker-0"))
    own, others = min(chiefs.data), min(workers.data)
    rewrite_diary(case, "began", "master-0", data={others: "half of it"})
    assert complains(checks.data_is_whole, case, f"master-0 got a {others} that is not the one of the submit")
    assert complains(checks.data_is_whole, case, f"{others} went to 2 workers")
    assert complains(checks.data_is_whole, case, f"{own} went to 0 workers")
    case.workload.is_sharded = False
    assert complains(checks.data_is_whole, case, "master-0 began without")

    case.workload.kind = ELASTIC
    assert list(checks.no_false_success(case)) == []
    rewrite_diary(case, "began", "worker-0", attempt=0)
    assert complains(checks.no_false_success, case, "tasks began its last attempt, which was for")
    assert list(checks.name_is_free(case)) == []


def test_each_check_of_a_sweep_can_fail(local, site):
    case = sound_case(local, site, Shape(kinds=(SWEEP,), retry_chance=0))
    first, second, *others = case.trials_before = case.trials

    def with_first(check, words, **fields):
        case.trials = [replace(first, **fields), second, *others]
        return complains(check, case, words)

    assert with_first(checks.no_false_success, "trial-1 did not succeed", state=TrialState.SKIPPED)
    assert with_first(pool_checks.one_result_each, "trial 1 is still RUNNING", state=TrialState.RUNNING)
    assert with_first(pool_checks.one_result_each, "not those of the submit", parameters=second.parameters)
    assert with_first(pool_checks.results_last, "the result of trial 1 changed", folder="trial-1.2")
    assert with_first(pool_checks.results_are_true, "that start never finished", attempts=2)
    assert with_first(pool_checks.results_are_true, "it shows", metrics=second.metrics)
    assert with_first(pool_checks.results_are_true, "began again", attempts=0)
    assert with_first(
        pool_checks.results_are_true, "neither failed", state=TrialState.FAILED, reason=Reason.TASK_FAILED
    )

    assert with_first(pool_checks.results_are_true, "no trial had a better score", state=TrialState.STOPPED)

    case.stored["trial-1/trial-1.model"] = b"half of it"
    assert with_first(pool_checks.results_are_true, "its model was not saved")

    (batch,) = local.home.glob("jobs/j/runs/*/trials-1.json")
    stored = json.loads(batch.read_text())
    batch.write_text(json.dumps(stored | {"results": [each for each in stored["results"] if each["number"] == 1] * 2}))
    assert with_first(pool_checks.one_result_each, "trial 1 has 2 stored results")
    assert with_first(pool_checks.one_result_each, "trial 2 has 0 stored results")
    case.trials = []
    assert complains(pool_checks.one_result_each, case, "none is listed")


def test_an_exception_is_a_violation_and_the_campaign_goes_on(local, site, monkeypatch, capsys):
    def broken(case):
        raise KeyError(case.name)

    faults = ["Kill a task", "Resize"]
    for fault in faults:
        monkeypatch.setitem(job_faults.JOB_FAULTS, fault, (broken, Shape()))
    monkeypatch.setattr(checks, "name_is_free", broken)
    Runner(site, local.folder / "evidence", 1, tally := Tally(), faults, at_once=1).run(0)
    said = capsys.readouterr().err
    assert tally.violations == 4
    assert "local-1: broken raised KeyError" in said and "local-2: its fault raised KeyError" in said


def test_a_name_that_is_still_held_is_a_violation_of_the_job_that_takes_it_over(local, site, monkeypatch, capsys):
    def hold_the_name(case):
        case.client.submit(Job(name=case.name, roles=[Role(name="master", command="sleep 600", resources=SMALL)]))

    monkeypatch.setitem(job_faults.JOB_FAULTS, "Kill a task", (hold_the_name, Shape(kinds=(GANG,))))
    monkeypatch.setattr(Case, "settle", lambda case: None)
    monkeypatch.setattr(checks, "name_is_free", lambda case: [])
    runner = Runner(site, local.folder / "evidence", 1, Tally(), [])
    assert runner.hit_job("Kill a task", "first", "", has_heir=True) == "first"
    assert runner.hit_job("Kill a task", "second", "first", has_heir=True) == ""
    assert "VIOLATION in second: its fault raised NameInUse" in capsys.readouterr().err


def test_the_histories_catch_a_broken_gang_and_a_broken_pool(monkeypatch, capsys):
    histories.run(21, 1, tally := Tally())
    assert (tally.landed[histories.RUNTIME], tally.violations) == (21, 0)
    monkeypatch.setattr(containers, "admits", lambda *_: True)
    monkeypatch.setattr(Trials, "_count", lambda *_: None)
    histories.run(60, 1, tally)
    said = capsys.readouterr().err
    assert "VIOLATION in tests.master.test_coordinator" in said and "VIOLATION in tests.master.test_pool_rules" in said
