"""tests/stored holds a store that each release wrote. Those files never change: see write_samples.py."""

import json
import os
import shutil

import pytest

from submarine_py.common.checkpoints import commits
from submarine_py.common.files import LocalFileSystem
from submarine_py.staging import agent_bundle, run_key
from tests.support import schedules
from tests.support.parts import REPOSITORY
from tests.support.user import DEADLINE


def with_store(user, name):
    shutil.copytree(REPOSITORY / "tests/stored" / name, user.home)
    for path in user.home.rglob("*.json"):
        path.write_text(path.read_text().replace("/STORE", str(user.home)))
    user.env["SUBMARINE_CRON_SCHEDULER"] = "none"
    return user


@pytest.fixture
def user(local):
    """With the store of release 0.1."""
    return with_store(local, "v1")


@pytest.fixture
def user_0_2(local):
    user = with_store(local, "release-0.2")
    for nanoseconds, name in map(str.split, (user.home / "times.txt").read_text().splitlines()):
        os.utime(user.home / name, ns=(int(nanoseconds), int(nanoseconds)))
    return user


def test_jobs_open_whole(user):
    jobs = {job["name"].partition("-")[0]: job for job in user.run("list", "-o", "json").json()}
    assert {name: (job["status"], job["reason"], job["exitCode"], job["attempt"]) for name, job in jobs.items()} == {
        "trained": ("SUCCEEDED", "completed", None, 1),
        "crashed": ("FAILED", "task_failed", 3, 2),
        "stopped": ("KILLED", "stopped", None, 1),
        "nightly": ("SUCCEEDED", "completed", None, 1),
    }
    assert (jobs["trained"]["labels"], jobs["trained"]["memoryMB"]) == ({"team": "vision"}, 2048)
    assert user.run("logs", "trained", "-i", "worker").out == "rank 1\n"
    user.run("download", "trained", "got").ok()
    assert user.evidence("got/model") == "weights"


def test_a_schedule_opens_whole_and_goes_on(user):
    shown = user.run("cron", "get", "nightly", "-o", "json").json()
    assert [shown[key] for key in ("suspend", "concurrencyPolicy", "deadline", "historyLimit")] == [
        *(True, "Forbid", "2200-01-01T01:00:00+01:00", 5)
    ]
    assert [run["status"] for run in shown["history"]] == ["Succeeded"]
    user.run("cron", "resume", "nightly").ok()
    (name,) = schedules.tick(user)
    user.run("wait", name).ok()
    assert user.run("logs", name).out == "kept text\n"
    (plan,) = (user.home / "jobs" / name).rglob("plan.json")
    assert json.loads(plan.read_text())["stop_grace"] == 7


def test_the_jobs_of_release_0_2_open_whole(user_0_2, client_of):
    client = client_of(user_0_2)
    jobs = {job.name.partition("-")[0]: job for job in client.list()}
    assert {name: (job.reason, job.exit_code, job.attempt) for name, job in jobs.items()} == {
        **dict.fromkeys(("trained", "tuned", "called", "pool", "nightly"), ("completed", None, 1)),
        "crashed": ("task_failed", 3, 2),
        "resized": ("completed", None, 2),
        "stopped": ("stopped", None, 1),
        "lost": ("task_lost", None, 1),
    }
    assert [(each.workers, each.reason) for each in jobs["resized"].attempts] == [(2, "resized"), (1, "completed")]
    assert (jobs["resized"].workers, jobs["trained"].labels) == (1, {"team": "vision"})
    assert client.result("called") == 1024
    assert [(trial.parameters, trial.state, trial.metrics) for trial in client.trials("tuned")] == [
        ({"n": str(n)}, "SUCCEEDED", {"loss": n / 10}) for n in (1, 2, 3)
    ]
    assert b"".join(chunk.data for chunk in client.logs("tuned", trial=3)) == b"trial 3\n"
    assert [path.name for path in client.download("tuned", "got", trial=2)] == ["metrics.json", "tried"]

    # Only the manifests tell these files from a stranger's, and the second job has no record any more.
    (trimmed,) = (user_0_2.home / "jobs").glob("brief-*")
    for name in ("trained", trimmed.name):
        stranger = user_0_2.write(user_0_2.home / "jobs" / name / "staging/checkpoint_path/stranger")
        os.utime(stranger, (1e9, 1e9))
        client.delete(name, purge=True)
        assert list(stranger.parent.iterdir()) == [stranger]


def test_a_job_of_release_0_2_runs_again(user_0_2):
    user_0_2.run("rerun", "trained", "--wait").ok()
    assert user_0_2.run("logs", "trained", "-i", "worker").out == "rank 1 localized b\n"
    plans = (user_0_2.home / "jobs/trained").rglob("plan.json")
    assert [json.loads(plan.read_text())["stop_grace"] for plan in plans] == [7, 7]


def test_the_schedules_of_release_0_2_open_whole_and_go_on(user_0_2, client_of):
    client = client_of(user_0_2)
    histories = {each.name: [run.state for run in client.cron.status(each.name).history] for each in client.cron.list()}
    assert histories == {"brief": [], "drafted": ["QUEUING"], "nightly": ["SUCCEEDED"]}
    nightly = client.cron.status("nightly")
    assert (nightly.suspended, nightly.concurrency_policy, nightly.timezone) == (True, "Forbid", "Europe/Berlin")

    # The samples have no key and no bundle.
    (draft,) = user_0_2.home.glob("cron/ledgers/*/*.draft")
    user_0_2.write(draft / "key.pem", run_key.create("sample"))
    bundle = "cache/5627c1c89d1fd35fba87b1e9ed478a2c54c0ea6754b51ebab93d9cd57fcc5a63"
    user_0_2.write(user_0_2.home / bundle, agent_bundle.build())
    (name,) = user_0_2.run("cron", "tick").ok().out.split()
    assert client.wait(name, timeout=DEADLINE).state == "SUCCEEDED"
    assert b"".join(chunk.data for chunk in client.logs(name, trial=1)) == b"tried 4\n"


def test_a_commit_that_was_cut_short_is_finished_by_the_next_reader(tmp_path):
    folder = shutil.copytree(REPOSITORY / "tests/stored/snapshots/checkpoint_path", tmp_path / "outputs")
    for path in folder.rglob("*"):
        os.utime(path, (1_800_000_000,) * 2)
    commits.clear_up(LocalFileSystem(), str(folder), "20270101-000000-abcdef")
    found = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
    assert found == {"latest": "step-2!\n", "step-2/rank-0": "2\n", "step-2/rank-1": "2\n"}


def test_a_run_with_layers_opens_whole(local):
    user = with_store(local, "environments")
    shown = user.run("get", "layered", "-o", "json").json()
    assert (shown["status"], shown["environment"]["packages"]) == ("SUCCEEDED", ["six==1.17.0"])


def test_a_run_that_stalled_opens_whole(local):
    user = with_store(local, "waste")
    assert user.get("hung")["metrics"] == {"step": 5, "total_steps": 9, "loss": 0.2}
    assert "DIFFERS: worker-1 rank 2" in user.run("stacks", "hung", "--stored").ok().out


def test_a_search_of_release_0_3_opens_whole(local, client_of):
    client = client_of(with_store(local, "release-0.3"))
    found = [(trial.state, trial.rank, trial.metrics.get("loss")) for trial in client.trials("searched")]
    assert found == [("SUCCEEDED", 2, 2), ("SUCCEEDED", 1, 1), ("STOPPED", 3, 3), ("STOPPED", None, None)]
    assert [path.read_text() for path in client.download("searched", "got", trial="best")] == [
        '{"step": 1, "loss": 1}\n'
    ]


def test_a_map_that_waited_and_chained_schedules_of_release_0_3_open_whole(local):
    user = with_store(local, "release-0.3")
    shown = user.get("score")
    assert (shown["key"], shown["files"]["succeeded"], shown["after"][0].partition("/")[0]) == ("monday", 2, "prepare")
    assert {each["name"]: each["after"] for each in user.run("cron", "list", "-o", "json").json()}["down"] == "up"
