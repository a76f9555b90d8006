"""The message that a job posts when it ends or stalls."""

import base64
import os
import signal
import time

import pytest

from tests.support import schedules
from tests.support.pipelines import SECRET, receiver, small, step
from tests.support.relay import unused_port
from tests.support.scenarios import FOREVER, after
from tests.support.user import unique, until


def events(hook, count):
    until(lambda: len(hook.messages) >= count, "the notices")
    time.sleep(1)
    return [(message["event"], message["status"], message["reason"]) for message in hook.messages]


def test_each_end_is_posted_once_and_neither_side_shows_a_secret(anywhere):
    name, token = unique("told"), "--env=API_TOKEN=hunter2-hunter2"
    with receiver() as hook:
        url = hook.url.replace("//", "//me:p%40ss@")
        flags = "--name", name, *small(anywhere), token, "--notify", url, "--loglevel", "debug"
        said = [anywhere.run("run", *flags, "--dry-run", "true"), anywhere.run("run", *flags, "true").ok()]
        said += [
            anywhere.run("run", *flags, "echo $API_TOKEN >&2; exit 3"),
            anywhere.run("run", *flags, "--detach", FOREVER),
        ]
        anywhere.await_state(name, "RUNNING")
        anywhere.run("stop", name).ok()
        assert events(hook, 3) == [
            ("success", "SUCCEEDED", "completed"),
            ("failure", "FAILED", "task_failed"),
            ("failure", "KILLED", "stopped"),
        ]
    assert hook.messages[1]["text"] == f"{name} FAILED: worker-0 exited with code 3." and "hunter2" not in str(
        hook.messages
    )
    path, headers = hook.requests[0]
    assert (path, headers["Content-Type"]) == (f"/{SECRET}", "application/json")
    assert headers["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    said += [
        anywhere.run(*words)
        for words in (("job", "show", "--name", name), ("get", name, "-e"), ("logs", name, "--diagnose"))
    ]
    assert not [each for each in said if SECRET in each.out + each.err]
    holders = [path for path in anywhere.home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    assert not [path for path in holders if path.stat().st_mode & 0o077]


def test_a_stall_is_posted_and_the_cases_can_be_chosen(local):
    with receiver() as hook:
        soon = "--conf", "submarine.job.waste-notice-seconds=1"
        step(local, "j", after("go"), "--notify", hook.url, "--notify-on", "Stall, failure", *soon).ok()
        assert events(hook, 1) == [("stall", "RUNNING", None)] and hook.messages[0]["text"].startswith(
            "j: Stalled since"
        )
        local.write("go")
        local.run("wait", "j").ok()
        assert len(events(hook, 1)) == 1


def test_a_receiver_that_hangs_or_is_down_neither_delays_nor_fails_the_job(local):
    with receiver(pause=8) as hook:
        local.run("run", "--name", "j", *small(local), "--notify", hook.url, "true").ok()
        local.run("run", "--name", "j", *small(local), "--notify", f"http://127.0.0.1:{unused_port()}/", "true").ok()
        masters = [each for each in local.processes() if "local_main" in " ".join(each.cmdline())]
        assert len(masters) == 2, "both jobs have ended while their masters still try"


def test_only_an_answer_that_took_nothing_is_tried_again(local):
    with receiver(503, 200, 500, 301) as hook:
        for count in (2, 3, 4):
            local.job("j", "true", "--notify", hook.url).ok()
            until(lambda: not local.processes(), "the master's end")
            assert len(hook.requests) == count
    assert "HTTP 301" in local.run("logs", "j", "--diagnose").out


@pytest.mark.parametrize(
    "flags",
    [
        ["--notify", f"ftp://x/{SECRET}"],
        ["--notify", f"http://[/{SECRET}"],
        ["--notify", ""],
        ["--notify-on", "failure"],
        ["--notify", "http://x/", "--notify-on", "end"],
        ["--key", " "],
    ],
)
def test_bad_flags_are_refused(local, flags):
    assert SECRET not in step(local, "j", "true", *flags).refused(2, flags[-2]).err


def test_a_schedule_reports_a_failed_submit_and_a_dead_master_once(local):
    local.write("rows/a")
    with receiver() as hook:
        flags = "--notify", hook.url, "--data", "rows", "--concurrency-policy", "Forbid", *schedules.BY_HAND
        schedules.create(local, "n", "@every 1s", f"{schedules.NOTE}; {FOREVER}", *flags).ok()
        (name,) = schedules.tick(local)
        until(lambda: schedules.runs(local), "the run")
        (local.folder / "rows/a").unlink()
        (master,) = (each for each in local.processes() if "local_main" in " ".join(each.cmdline()))
        os.kill(master.pid, signal.SIGKILL)
        until(lambda: not local.processes(), "the run's end")
        local.run("cron", "suspend", "n").ok()
        schedules.tick(local, rivals=3)
        assert [message["job"] for message in hook.messages] == [name]
        local.run("cron", "resume", "n", env={"SUBMARINE_CRON_SCHEDULER": "none"}).ok()
        assert schedules.tick(local) == []
        assert (
            events(hook, 2)[1] == ("failure", "FAILED", "launch_failed")
            and "The submit failed" in hook.messages[1]["text"]
        )
    local.run("get", "n").refused(1, "The latest run of n", "has no files")
