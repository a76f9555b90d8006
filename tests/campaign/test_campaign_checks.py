"""The fault campaign's checks pass a sound job, and each of them can fail."""

import subprocess

import pytest

from submarine_py import Job, Role
from tests.campaign import checks
from tests.campaign.sites import LocalSite
from tests.campaign.trial import Trial
from tests.campaign.workload import SMALL

pytestmark = pytest.mark.slow


@pytest.fixture
def trial(local, monkeypatch):
    monkeypatch.setenv("SUBMARINE_HOME", str(local.home))
    trial = Trial(LocalSite(local.home), "j", local.folder / "evidence", seed=1)
    for orders in trial.workload.orders.values():
        orders.update(exit_code=0, stall_seconds=0)
    trial.submit()
    trial.settle()
    assert trial.outcome == "completed"
    return trial


def test_a_sound_job_has_no_violations(trial):
    assert checks.violations(trial) == []


def test_each_check_can_fail(local, trial):
    def complains(check, words):
        return any(words in violation for violation in check(trial))

    saved, diary = local.home / "jobs/j/staging/checkpoint_path", trial.workload.evidence / "diary"
    (saved / "master-0.model").unlink()
    assert complains(checks.no_false_success, "the model of master-0 was not saved")
    diary.write_text(diary.read_text().replace("finished master-0", "began master-0"))
    assert complains(checks.no_false_success, "the client and the runtime reported success, but master-0 never")
    assert complains(checks.nothing_ran_twice, "master-0 began attempt 1 2 times")

    entry = max((local.home / "cache").iterdir(), key=lambda path: path.stat().st_size)
    for path in (entry, saved / "master-0.step-0"):
        path.write_bytes(path.read_bytes()[:-1])
    assert complains(checks.nothing_torn, f"the cache entry {entry.name} is torn")
    assert complains(checks.nothing_torn, "the checkpoint master-0.step-0 is torn")

    trial.site.patience_seconds = 1
    with subprocess.Popen(["sleep", "600"], env=local.env | {"LOG_DIR": f"{local.home}/jobs/j/runs"}) as stray:
        trial.settle()
        stray.kill()
    assert complains(checks.nothing_left, f"process {stray.pid}")

    trial.client.submit(Job(name="j", roles=[Role(name="master", command="sleep 600", resources=SMALL)]))
    assert complains(checks.name_is_free, "held by a job")
    trial.client.stop("j", grace=0)
