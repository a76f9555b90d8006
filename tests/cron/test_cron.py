import re
import signal
import time

import pytest

from submarine_py import Client, Job, JobNotFound, Resources, Role, Schedule
from tests.support import git, schedules
from tests.support.schedules import BY_HAND, NOTE, create, history, runs, tick
from tests.support.user import until

pytestmark = pytest.mark.slow


def test_a_detached_scheduler_fires_on_time_and_leaves_with_the_last_schedule(local):
    with schedules.firing(local, 5):
        assert local.processes()
    until(lambda: not local.processes(), "the scheduler to leave")
    assert b"hunter2" not in b"".join(path.read_bytes() for path in local.home.rglob("*") if path.is_file())


def test_policies(local):
    schedules.assert_policies_hold(local)


def test_suspend_resume_and_a_history_limit_that_spares_outputs(local):
    command = "echo kept > $SUBMARINE_OUTPUT_DIR/model"
    create(local, "s", "@every 1s", command, "--suspend", "--history-limit", 1, *BY_HAND).ok()
    assert tick(local) == []
    for _ in range(2):
        assert (
            local.run("cron", "resume", "s", env={"SUBMARINE_CRON_SCHEDULER": "none"}).out == "cron s resume success\n"
        )
        (name,) = tick(local)
        local.run("wait", name).ok()
    assert local.run("cron", "suspend", "s").out == "cron s suspend success\n"
    assert tick(local) == []
    assert [(run["name"], run["status"]) for run in history(local, "s")] == [(name, "Succeeded")]
    assert [job["name"] for job in local.run("list", "-o", "json").json()] == [name]
    local.run("prune", "--since", "0s").ok()
    assert history(local, "s")[0]["status"] == "Succeeded"
    local.run("cron", "del", "s").ok()
    assert [path.read_text() for path in local.home.rglob("model")] == ["kept\n"] * 2


def test_a_failed_submit_is_in_the_history_and_stops_no_other_schedule(local):
    git.commit(local.folder / "repo", "one")
    create(local, "a", "@every 1s", "true", "--sync-mode", "git", "--sync-source", "repo", *BY_HAND).ok()
    local.write("lib/tool", "#!/bin/sh\necho $SUBMARINE_JOB >> $SPOT/runs", 0o755)
    twice = ["--localization", "lib", "--localization", "lib:again"]
    path = local.env["PATH"]
    local.env["PATH"] = f"again:{path}"
    create(local, "b", "@every 1s", "tool", *twice, *BY_HAND).ok()
    local.env["PATH"] = path
    for folder in ("repo", "lib"):
        (local.folder / folder).rename(local.folder / f"gone-{folder}")
    local.run("prune", "--since", "0s").ok()
    (local.home / "cron/schedules/damaged.json").write_text("{")
    time.sleep(1)  # So that both schedules are due.
    ticked = local.run("cron", "tick")
    assert (ticked.code, "Could not tick damaged" in ticked.err) == (1, True)
    assert until(lambda: runs(local), "the other schedule's run")[0].startswith("b-")
    (failed,) = history(local, "a")
    assert failed["status"] == "Failed" and "Cannot fetch" in failed["message"]
    local.run("cron", "delete", "a", "b", "damaged").ok()
    assert local.run("cron", "list", "-o", "json").json() == []


def test_list_and_get_have_arenas_layout_and_warn_when_nothing_ticks(local):
    flags = ["--timezone", "asia/tokyo", "--deadline", "2999-01-01T13:00:00Z", "--concurrency-policy", "forbid"]
    made = create(local, "n", "0 0 22 * * ?", "true", *flags, "-n", "research", *BY_HAND).ok()
    assert len(re.findall(r"T22:00:00\+09:00\n", made.out)) == 3
    listed = local.run("cron", "list", "-A").ok()
    header, row = (re.split(r"  +", line) for line in listed.out.splitlines())
    assert header[:7] == ["NAMESPACE", "NAME", "TYPE", "SCHEDULE", "SUSPEND", "DEADLINE", "CONCURRENCYPOLICY"]
    assert row[:7] == ["research", "n", "TFJob", "0 0 22 * * ?", "false", "2999-01-01T22:00:00+09:00", "Forbid"]
    assert "Nothing has ticked yet" in listed.err
    assert local.run("cron", "list", "-n", "other", "-o", "json").json() == []
    assert tick(local) == []
    shown = local.run("cron", "get", "n").ok()
    assert (shown.err, "\n\nHistory:\n  NAME" in shown.out) == ("", True)
    for command in ("get", "suspend", "resume", "delete"):
        local.run("cron", command, "../n").refused(4, "no schedule named")


def test_a_killed_scheduler_is_noticed_and_resume_starts_another(local):
    create(local, "y", "@yearly", "true").ok()
    create(local, "z", "@yearly", "true").ok()
    (scheduler,) = local.processes()
    scheduler.kill()
    until(lambda: "cron resume y" in local.run("cron", "list").err, "the warning")
    local.run("cron", "resume", "y").ok()
    assert local.run("cron", "list").err == ""
    local.run("cron", "delete", "y", "z").ok()


def test_serve_and_a_wait_for_the_first_run(local):
    serving = local.start("cron", "serve")
    try:
        waited = create(local, "w", "@every 3s", f"{NOTE}; exit 3", "--wait", *BY_HAND)
        assert (waited.code, "exited with code 3" in waited.out) == (1, True)
    finally:
        serving.process.send_signal(signal.SIGINT)
    assert serving.result().code == 130
    local.run("cron", "delete", "w").ok()


def test_bad_input_stores_nothing(local):
    for name, schedule, flags, words in [
        ("n", "0 22 * *", [], "4 fields"),
        ("n", "0 0 30 2 *", [], "can fire"),
        ("n", "0 0 * 2 1#5 x", [], "can fire"),
        ("n", "@daily", ["--concurrency-policy", "Queue"], "forbid"),
        ("n", "@daily", ["--timezone", "Mars/Olympus"], "Unknown time zone"),
        ("n", "@daily", ["--deadline", "tomorrow"], "is not a time"),
        ("n", "@daily", ["--history-limit", "-1"], "0 or more"),
        ("n", "@daily", ["--localization", "absent"], "does not exist"),
        ("n", "@daily", ["--resume"], "--checkpoint-path"),
        ("n" * 53, "@daily", [], "Shorten it by 1"),
    ]:
        create(local, name, schedule, "true", *flags).refused(2, words)
    assert len(create(local, "n", "@daily", "true", "--dry-run").json()["next_runs"]) == 3
    assert not local.home.exists()
    past = create(local, "n" * 52, "@every 1s", "true", "--deadline", "2020-01-01").ok()
    assert "in the past, so nothing will run" in past.err
    assert (tick(local), local.processes()) == ([], [])
    create(local, "n" * 52, "@daily", "true").refused(2, "exists")


def test_the_python_api(local, monkeypatch):
    monkeypatch.setenv("SUBMARINE_HOME", str(local.home))
    client = Client("local", settings={"submarine.cron.scheduler": "none"})
    job = Job(name="api", roles=[Role(name="worker", command="echo ran", resources=Resources(memory_mb=64))])
    assert len(client.cron.create(Schedule(job=job, expression="@every 1s")).next_runs) == 3
    (name,) = until(client.cron.tick, "a due slot")
    assert client.wait(name, timeout=120).state == "SUCCEEDED"
    assert [run.name for run in client.cron.status("api").history] == [name]
    client.cron.delete("api")
    with pytest.raises(JobNotFound):
        client.status(name)
