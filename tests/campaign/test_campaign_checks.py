"""The fault campaign's checks pass a sound job, and each of them can fail."""

import json
import subprocess
from dataclasses import replace

import pytest

from submarine_py import Job, Reason, Role, TrialState
from submarine_py.master.coordination import containers
from submarine_py.master.coordination.pool import Trials
from tests.campaign import checks, histories, job_faults, sweep_checks
from tests.campaign.case import Case
from tests.campaign.runner import Runner
from tests.campaign.sites import LocalSite
from tests.campaign.tally import Tally
from tests.campaign.workload import ELASTIC, GANG, SMALL, SWEEP, Shape

pytestmark = pytest.mark.slow


@pytest.fixture
def site(local, monkeypatch):
    monkeypatch.setenv("SUBMARINE_HOME", str(local.home))
    return LocalSite(local.home)


def sound_case(local, site, shape, sharded=False):
    case = Case(site, "j", local.folder / "evidence", 1, shape)
    case.workload.is_sharded = sharded
    for orders in case.workload.orders.values():
        orders.update(exit_code=0, stall_seconds=0, steps=0)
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
    saved = local.home / case.checkpoints
    rewrite_diary(case, "finished", "master-0", model="a later one")
    assert complains(checks.no_false_success, case, "the last model of master-0 was not saved")
    rewrite_diary(case, "finished", "master-0", what="overlapped")
    assert complains(checks.no_false_success, case, "the client and the runtime reported success, but master-0 never")
    assert complains(checks.nothing_ran_twice, case, "while an earlier one still ran")
    rewrite_diary(case, "overlapped", "master-0", what="began")
    assert complains(checks.nothing_ran_twice, case, "master-0 began attempt 1 2 times")

    entry = max((local.home / "cache").iterdir(), key=lambda path: path.stat().st_size)
    whole = entry.read_bytes()
    for path in (entry, saved / "master-0.model"):
        path.write_bytes(path.read_bytes()[:-1])
    site.read_cache_entries.clear()
    assert complains(checks.nothing_torn, case, f"the cache entry {entry.name} is torn")
    assert complains(checks.nothing_torn, case, "the checkpoint master-0.model is torn")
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

    assert with_first(checks.no_false_success, "trial 1 did not succeed", state=TrialState.SKIPPED)
    assert with_first(sweep_checks.one_result_each, "trial 1 is still RUNNING", state=TrialState.RUNNING)
    assert with_first(sweep_checks.one_result_each, "not those of the submit", parameters=second.parameters)
    assert with_first(sweep_checks.results_last, "the result of trial 1 changed", folder="trial-1.2")
    assert with_first(sweep_checks.results_are_true, "that start never finished", attempts=2)
    assert with_first(sweep_checks.results_are_true, "it shows", metrics=second.metrics)
    assert with_first(sweep_checks.results_are_true, "began again", attempts=0)
    assert with_first(
        sweep_checks.results_are_true, "neither failed", state=TrialState.FAILED, reason=Reason.TASK_FAILED
    )

    (local.home / case.checkpoints / "trial-1/trial-1.model").write_bytes(b"half of it")
    assert with_first(sweep_checks.results_are_true, "its model was not saved")
    assert with_first(checks.nothing_torn, "the checkpoint trial-1/trial-1.model is torn")

    (batch,) = local.home.glob("jobs/j/runs/*/trials-1.json")
    stored = json.loads(batch.read_text())
    batch.write_text(json.dumps(stored | {"results": [each for each in stored["results"] if each["number"] == 1] * 2}))
    assert with_first(sweep_checks.one_result_each, "trial 1 has 2 stored results")
    assert with_first(sweep_checks.one_result_each, "trial 2 has 0 stored results")
    case.trials = []
    assert complains(sweep_checks.one_result_each, case, "none is listed")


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
