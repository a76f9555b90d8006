"""tests/stored holds a store for each format version. Those files never change: a new version gets a new folder."""

import json
import shutil

import pytest

from tests.support import schedules
from tests.support.parts import REPOSITORY


@pytest.fixture(params=sorted(path.name for path in (REPOSITORY / "tests/stored").iterdir()))
def user(local, request):
    shutil.copytree(REPOSITORY / "tests/stored" / request.param, local.home)
    for path in local.home.rglob("*.json"):
        path.write_text(path.read_text().replace("/STORE", str(local.home)))
    local.env["SUBMARINE_CRON_SCHEDULER"] = "none"
    return local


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
