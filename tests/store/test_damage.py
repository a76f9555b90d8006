"""Records that are damaged, newer or deleted, and disks that are full or read-only."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from tests.support.parts import require
from tests.support.scenarios import FOREVER
from tests.support.user import until

pytestmark = pytest.mark.slow


def edit(user, pattern, change):
    (path,) = user.home.glob(f"jobs/j/{pattern}")
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def states(user):
    return {job["name"]: (job["status"], job["reason"]) for job in user.run("list", "-o", "json").json()}


UNKNOWN = ("UNKNOWN", None)
CHANGES = {
    "unknown reason": ("runs/*/state.json", lambda s: s["outcome"].update(reason="disk_lost"), ("FAILED", "disk_lost")),
    "missing task": ("runs/*/state.json", lambda s: s.update(tasks={}), ("SUCCEEDED", "completed")),
    "newer state": ("runs/*/state.json", lambda s: s.update(version=2), UNKNOWN),
    "damaged state": ("runs/*/state.json", lambda s: s.update(events=7), UNKNOWN),
    "newer record": ("record-1.json", lambda r: r.update(version=2), UNKNOWN),
    "no memory": ("record-1.json", lambda r: r["roles"][0].update(memory_mb=0), UNKNOWN),
    "no run id": ("record-1.json", lambda r: r.update(run_id=".."), UNKNOWN),
    "float memory": ("record-1.json", lambda r: r["roles"][0].update(memory_mb=1536.0), ("SUCCEEDED", "completed")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_one_odd_record_hides_no_job_and_holds_no_name(local, change):
    for waiting in [local.start_job(name, "true") for name in ("j", "other")]:
        waiting.result().ok()
    *how, shown = CHANGES[change]
    edit(local, *how)
    os.utime(local.home / "jobs/j", (1e9, 1e9))
    assert states(local) == states(local) == {"j": shown, "other": ("SUCCEEDED", "completed")}
    local.job("j", "true").ok()
    local.run("logs", local.get("other")["applicationId"]).ok()
    local.run("delete", "j").ok()
    assert os.listdir(local.home / "jobs") == ["other"]


@pytest.mark.parametrize("pattern", ["runs/*/state.json", "record-1.json"])
def test_a_live_job_with_a_newer_file_ends_a_wait_at_once_keeps_its_name_and_can_be_deleted(local, pattern):
    local.job("j", FOREVER, wait=False).ok()
    local.await_state("j", "RUNNING")
    # This master would write its state again, in its own version.
    (identity,) = local.home.glob("jobs/j/runs/*/supervisor.json")
    master = json.loads(identity.read_text())["pid"]
    os.kill(master, signal.SIGSTOP)
    try:
        edit(local, pattern, lambda document: document.update(version=2))
        assert "Still waiting" not in local.run("wait", "j").refused(1, "upgrade submarine-py").err
        local.job("j", "true").refused(2, "held by a job")
    finally:
        os.kill(master, signal.SIGCONT)
    local.run("delete", "j").ok()
    assert (local.processes(), os.listdir(local.home / "jobs")) == ([], [])


def test_delete_removes_what_a_lost_task_uploaded_after_the_end_and_keeps_the_outputs(local):
    for _ in range(3):
        local.job("j", "echo kept > $SUBMARINE_OUTPUT_DIR/model").ok()
        (latest,) = {run.name for run in local.home.glob("jobs/j/runs/*")} - {
            folder.name.removeprefix("._submarine-") for folder in local.home.glob("jobs/j/staging/*/._submarine-*")
        }
        (local.home / f"jobs/j/staging/checkpoint_path/._submarine-{latest}/uploads").mkdir(parents=True)
    local.run("delete", "j").ok()
    assert [os.listdir(folder) for folder in local.home.glob("jobs/j/staging/checkpoint_path*")] == [["model"]] * 3


def test_a_wait_says_that_its_job_was_deleted_and_leaves_nothing(local):
    waiting = local.start_job("j", FOREVER)
    until(lambda: b"RUNNING" in waiting.process.stderr.readline(), "the wait's first polls")
    waiting.process.send_signal(signal.SIGSTOP)
    local.run("delete", "j", "--purge").ok()
    waiting.process.send_signal(signal.SIGCONT)
    assert (waiting.result().code, waiting.result().err.splitlines()[-1]) == (4, "Error: j was deleted.")
    assert [path for path in local.home.glob("*/**/*") if path.is_file() and path.parent.name != "cache"] == []


@contextlib.contextmanager
def small_disk(folder):
    require(os.geteuid() == 0, "root, to mount a small disk")
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_job_that_fills_the_home_fails_with_the_cause_and_jobs_can_still_be_stopped_and_deleted(local):
    with small_disk(local.home):
        for name in ("stopped", "deleted"):
            local.job(name, FOREVER, wait=False).ok()
            local.await_state(name, "RUNNING")
        result = local.job("j", "cat /dev/zero")
        assert (result.code, "is full" in result.out) == (1, True)
        assert states(local)["j"] == ("FAILED", "task_failed")
        for words in (["stop", "stopped"], ["delete", "deleted", "j", "--purge"]):
            subprocess.run(f"cat /dev/zero >> {local.home}/filler", shell=True, capture_output=True)
            local.run(*words).ok()
        assert states(local) == {"stopped": ("KILLED", "stopped")}


def test_a_full_destination_and_a_read_only_home_are_named(local):
    local.job("big", "head -c 13M /dev/zero > $SUBMARINE_OUTPUT_DIR/model").ok()
    with small_disk(local.folder / "small"):
        said = local.run("download", "big", "small/got").refused(1, "small/got: No space left").err
        assert ("SUBMARINE_HOME" in said, os.listdir(local.folder / "small")) == (False, [])
    with small_disk(local.home):
        local.job("j", "true").ok()
        until(lambda: not local.processes(), "the job's processes to end")
        subprocess.run(["mount", "-o", "remount,ro", local.home], check=True)
        local.run("delete", "j").refused(1, "Read-only file system", str(local.home / "jobs/j"))


def test_a_job_that_cannot_be_stopped_does_not_keep_the_next_one_running(local):
    local.job("j", "true").ok()
    edit(local, "record-1.json", lambda record: record.update(version=2))
    local.job("other", FOREVER, wait=False).ok()
    stopped = local.run("stop", "j", "other")
    assert (stopped.code, "upgrade submarine-py" in stopped.err) == (1, True)
    assert states(local)["other"][0] == "KILLED"
