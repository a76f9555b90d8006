"""Release 0.1, installed from this repository's history, beside today's code."""

import copy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import submarine_py
from submarine_py import Client, Job, Role, Schedule
from tests.support import hadoop, schedules
from tests.support.parts import REPOSITORY
from tests.support.scenarios import FOREVER, after
from tests.support.schedules import BY_HAND, NOTE
from tests.support.user import Started, User, unique, until

COMMIT = "9cd59de"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=REPOSITORY)
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    # The dependencies come from the tests' own environment, so that no registry is asked.
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", target, source], check=True, timeout=300)
    return target


def with_package(user, folder):
    other = copy.copy(user)
    other.env = user.env | {"PYTHONPATH": str(folder)}
    return other


@pytest.fixture(params=["local", pytest.param("yarn", marks=pytest.mark.variation)])
def users(request, released, tmp_path):
    """One person, with the old release and with today's code."""
    if request.param == "local":
        new = request.getfixturevalue("local")
    else:
        hadoop.make_home(cluster := request.getfixturevalue("cluster"), name := unique("both"))
        new = User(tmp_path, cluster.environment(name) | {"SUBMARINE_YARN_SUBMIT": "direct"})
    old = with_package(new, released)
    assert old.run("--version").out == "submarine-py 0.1.0\n" != new.run("--version").out
    return old, new


def test_each_reads_waits_for_and_stops_the_others_jobs(users):
    save = f"echo $SUBMARINE_ROLE | tee $SUBMARINE_OUTPUT_DIR/$SUBMARINE_ROLE; {after('go')}"
    commands = {"good": save, "bad": f"{after('go')}; echo boom >&2; exit 3", "endless": FOREVER}
    sides = [
        (
            reader,
            {
                kind: Started(owner, kind, text, workers=1 + (kind == "good"), wait=False)
                for kind, text in commands.items()
            },
        )
        for owner, reader in (users, users[::-1])
    ]
    for reader, jobs in sides:
        for job in jobs.values():
            job.result().ok()
            reader.await_state(job.name, "RUNNING")
        assert [task["status"] for task in reader.get(jobs["good"].name)["instances"]] == ["Running"] * 2
        assert reader.run("attach", jobs["endless"].name, "--", "echo", "here").out == "here\n"
    waits = [[reader.start("wait", jobs[kind].name) for kind in ("good", "bad")] for reader, jobs in sides]
    stops = [reader.start("stop", jobs["endless"].name) for reader, jobs in sides]
    users[0].write("go")
    assert [[wait.result().code for wait in each] for each in waits] == [[0, 1]] * 2
    assert all("Killing the job" not in stop.result().ok().err for stop in stops)

    endings = {"good": ("SUCCEEDED", "completed"), "bad": ("FAILED", "task_failed"), "endless": ("KILLED", "stopped")}
    old, new = (user.run("list", "-o", "json").json() for user in users)
    for task in (task for job in new for task in job["instances"]):
        del task["ports"]
    assert [{key: theirs[key] for key in ours} for ours, theirs in zip(old, new, strict=True)] == old
    assert {(job["name"].partition("-")[0], (job["status"], job["reason"])) for job in old} == set(endings.items())
    for reader, jobs in sides:
        name = jobs["good"].name
        assert reader.run("logs", name, "-i", "worker", "--stream", "stdout").ok().out == "worker\n"
        reader.run("download", name).ok()
        assert reader.evidence(f"{name}/worker") == "worker"
        reader.run("stop", name).ok()
        assert "Leaving" not in reader.run("delete", *(job.name for job in jobs.values()), "--purge").ok().err
    assert users[1].run("list", "-o", "json").json() == []


def test_the_old_one_reads_and_stops_a_job_that_has_changed_size(local, released):
    at_once, old = ("--conf", "submarine.job.resize-interval-seconds=0"), with_package(local, released)
    local.job(
        "j", f"echo > $SPOT/$SUBMARINE_ATTEMPT; {FOREVER}", "--min_workers", 1, *at_once, workers=2, wait=False
    ).ok()
    for attempt, workers in enumerate((3, 1), 1):
        local.evidence(str(attempt))
        local.run("scale", "j", "--workers", workers).ok()
    local.evidence("3")
    until(lambda: [task["status"] for task in old.get("j")["instances"]] == ["Running", "Stopped"], "the new state")
    assert "Killing the job" not in old.run("stop", "j").ok().err
    assert old.ending("j")[:2] == ("KILLED", "stopped")


KILLED_BEFORE_THE_START = """
import os
from submarine_py.cli.main import main
from submarine_py.cron.runs import Runs

Runs.start = lambda *_: os._exit(9)
main()
"""


def test_todays_code_carries_on_a_schedule_and_a_run_that_the_old_one_drafted(users):
    old, new = users
    old.write("data", "copied")
    schedules.create(
        old, "nightly", "@every 1s", f"grep copied data && {NOTE}", "--localization", "data", *BY_HAND
    ).ok()
    first = schedules.tick(old)
    killed = copy.copy(old)
    killed.program = [sys.executable, "-c", KILLED_BEFORE_THE_START]
    until(lambda: killed.run("cron", "tick").code == 9, "the next slot")
    names = first + schedules.tick(new)
    assert len(names) == 3
    for name in names:
        new.run("wait", name).ok()
    assert sorted(schedules.runs(new)) == names
    assert schedules.history(old, "nightly") == schedules.history(new, "nightly")
    new.run("cron", "delete", "nightly").ok()


def test_the_old_tick_runs_a_new_schedule_only_if_it_knows_all_of_its_fields(local, released, monkeypatch):
    monkeypatch.setenv("SUBMARINE_HOME", str(local.home))
    cron, old = Client("local", settings={"submarine.cron.scheduler": "none"}).cron, with_package(local, released)
    for name, fields in {"plain": {}, "linked": {"link": "Page"}}.items():
        role = Role(name="worker", command="true", resources="memory=256M", **fields)
        cron.create(Schedule(job=Job(name=name, roles=[role]), expression="@every 1s"))
    until(lambda: "upgrade submarine-py" in old.run("cron", "tick").err and cron.status("plain").history, "a run")
    assert cron.status("linked").history == ()
    assert any(name.startswith("linked") for name in cron.tick())
    local.run("cron", "delete", "plain", "linked").ok()


def test_any_cron_command_starts_the_local_scheduler_that_an_upgrade_has_ended(local, released):
    installed = shutil.copytree(released, local.folder / "installed")
    user = with_package(local, installed)
    schedules.create(user, "nightly", "@every 2s", NOTE).ok()
    until(lambda: schedules.runs(user), "the first run")
    today = shutil.copytree(Path(submarine_py.__file__).parent, installed / "today")
    (installed / "submarine_py").rename(installed / "before")
    today.rename(installed / "submarine_py")
    until(lambda: not user.processes(), "the old scheduler's end", seconds=60)
    before = len(schedules.runs(user))
    assert "Starting your scheduler" in user.run("cron", "list").ok().err
    until(lambda: len(schedules.runs(user)) > before, "a run after the upgrade")
    user.run("cron", "delete", "nightly").ok()


@pytest.mark.variation
def test_resume_replaces_the_old_scheduler_on_yarn(cluster, released, tmp_path):
    hadoop.make_home(cluster, name := unique("both"))
    new = User(tmp_path, cluster.environment(name))
    schedules.create(with_package(new, released), "nightly", "@every 30s", NOTE, "--concurrency-policy", "Forbid").ok()
    try:
        assert "Starting your scheduler" in new.run("cron", "resume", "nightly").ok().err
        until(
            lambda: [each["name"] for each in hadoop.live_schedulers(cluster)] == ["submarine-scheduler-2"],
            "the handover",
        )
        before = len(schedules.runs(new))
        until(lambda: len(schedules.runs(new)) > before, "a run of the new scheduler")
    finally:
        new.run("cron", "delete", "nightly").ok()
    until(lambda: not hadoop.live_schedulers(cluster), "the scheduler's end")
