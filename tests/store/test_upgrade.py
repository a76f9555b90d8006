"""An upgrade while schedules run. Release 0.1 is installed from this repository's history."""

import copy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import submarine_py
from tests.support import hadoop, schedules
from tests.support.parts import REPOSITORY
from tests.support.schedules import BY_HAND, NOTE
from tests.support.user import User, unique, until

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


KILLED_BEFORE_THE_START = """
import os
from submarine_py.cli.main import main
from submarine_py.cron.runs import Runs

Runs.start = lambda *_: os._exit(9)
main()
"""


def test_todays_code_carries_on_a_schedule_past_a_run_that_the_old_one_drafted(users):
    old, new = users
    old.write("data", "copied")
    schedules.create(
        old, "nightly", "@every 1s", f"grep copied data && {NOTE}", "--localization", "data", *BY_HAND
    ).ok()
    first = schedules.tick(old)
    killed = copy.copy(old)
    killed.program = [sys.executable, "-c", KILLED_BEFORE_THE_START]
    until(lambda: killed.run("cron", "tick").code == 9, "the next slot")
    schedules.tick(new)
    names = sorted(run["name"] for run in schedules.history(new, "nightly"))
    assert len(names) == 3 and names[:1] == first
    # The drafted run has the old agents, which today's master does not run. It fails, and the schedule goes on.
    assert "FAILED" in new.run("wait", names.pop(1)).out
    for name in names:
        new.run("wait", name).ok()
    assert sorted(schedules.runs(new)) == names
    new.run("cron", "delete", "nightly").ok()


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
