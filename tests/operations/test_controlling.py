"""stop, delete and prune, and the same through the Python API."""

import asyncio
import io
import json
import os
import threading

import click
import pytest

import submarine_py
from submarine_py import Job, JobNotFound, NameInUse, Reason, Resources, Role, State, WaitTimeout
from submarine_py.cli.groups import submarine
from tests.support.relay import unused_port
from tests.support.scenarios import FOREVER

pytestmark = pytest.mark.slow
SAVE = "echo model > $SUBMARINE_OUTPUT_DIR/model"


def test_with_the_channel_blocked_attach_names_the_port_and_stop_still_works(local):
    local.job("j", FOREVER, wait=False).ok()
    local.await_state("j", "RUNNING")
    path, port = next(local.home.glob("jobs/j/runs/*/state.json")), unused_port()
    state = json.loads(path.read_text())
    state["tasks"]["master-0"]["agent_port"] = state["master"]["port"] = port
    path.write_text(json.dumps(state))
    local.run("attach", "j", "true").refused(3, f"127.0.0.1:{port}")
    assert "Asking through the store instead" in local.run("job", "stop", "--name", "j").ok().err
    assert local.ending("j")[:2] == ("KILLED", "stopped")


def test_attach_and_port_forward_reach_a_task_that_the_stored_state_does_not_show_running_yet(local, client_of):
    local.job("j", FOREVER, wait=False).ok()
    local.await_state("j", "RUNNING")
    client, path = client_of(local), next(local.home.glob("jobs/j/runs/*/state.json"))
    current, earlier = path.read_text(), json.loads(path.read_text())
    earlier["tasks"]["master-0"]["phase"] = "Waiting"

    def lag():
        path.write_text(json.dumps(earlier))
        threading.Timer(0.5, local.write("state", current).replace, [path]).start()

    lag()
    assert client.exec("j", ["sh", "-c", "exit 7"], stdout=io.BytesIO(), stderr=io.BytesIO()) == 7
    lag()
    assert client.port_forward("j", "main", on_start=lambda _: local.run("stop", "j").ok()).state == State.KILLED


def test_stop_ends_a_command_that_ignores_sigterm(local):
    local.job(
        "j", f"trap '' TERM; echo > $SPOT/up; {FOREVER}", "--conf", "submarine.job.stop-grace-seconds=900", wait=False
    ).ok()
    local.evidence("up")
    local.run("stop", "j", "--grace", "0.2s").ok()
    assert not local.processes()


def test_delete_keeps_outputs_until_purge_and_goes_past_an_unknown_name(local):
    local.job("kept", SAVE).ok()
    local.job("live", FOREVER, wait=False).ok()
    local.write("submarine-home/jobs/bent/record-1.json", "{")
    result = local.run("delete", "kept", "nope", "live", "bent")
    assert (result.code, result.out) == (4, "Deleted kept\nDeleted live\nDeleted bent\n")
    assert local.run("list", "-o", "json").json() == []
    assert [str(p.relative_to(local.home)) for p in local.home.glob("jobs/**/*") if p.is_file()] == [
        "jobs/kept/staging/checkpoint_path/model"
    ]
    local.run("job", "delete", "--name", "kept", "--purge").ok()
    assert not list(local.home.glob("jobs/*"))


def test_purge_takes_only_the_jobs_own_files_from_a_chosen_path(local):
    local.write("precious/thesis.tex")
    paths = {"own": "own", "guest": "precious", "first": "both", "second": "both/more"}
    for name, path in paths.items():
        local.job(name, SAVE, "--checkpoint_path", path).ok()
    result = local.run("delete", "own", "guest", "first", "--purge").ok()
    assert "Leaving thesis.tex in" in result.err and "Leaving more/model in" in result.err
    assert [path.parent.name for path in local.folder.glob("[pb]*/**/model")] == ["more"]
    assert [(local.folder / path).exists() for path in paths.values()] == [False, True, True, True]


def test_prune_spares_live_jobs_their_files_and_all_outputs(local):
    for name in ("old", "needed"):
        local.write(name, name)
    local.job("old", SAVE, "--localization", "old", "--localization", "needed").ok()
    local.job("live", "true").ok()
    local.job("live", FOREVER, "--localization", "needed", wait=False).ok()
    assert "Nothing to prune" in local.run("prune", "--since", "1h").ok().err
    planned = local.run("prune", "-s", "0s", "--dry-run", "-o", "json").json()
    assert [(item["type"], item["bytes"]) for item in planned] == [("run", None), ("job", None), ("cache", 3)]
    assert [item["name"] for item in local.run("prune", "-s", "0s", "-o", "json").json()] == [
        item["name"] for item in planned
    ]
    assert [job["name"] for job in local.run("list", "-o", "json").json()] == ["live"]
    assert b"needed" in [path.read_bytes() for path in local.home.glob("cache/*")]
    assert (local.home / "jobs/old/staging/checkpoint_path/model").exists()
    local.run("stop", "live").ok()


def test_list_reads_a_finished_job_only_once_and_sees_its_rerun(local):
    local.job("j", "true").ok()
    os.utime(local.home / "jobs/j", (1e9, 1e9))
    first = local.run("list", "-o", "json").json()
    record = local.home / "jobs/j/record-1.json"
    whole = record.read_bytes()
    record.write_text("unreadable")
    assert local.run("list", "-o", "json").json() == first
    record.write_bytes(whole)
    local.job("j", "false")
    assert local.run("list", "-o", "json").json()[0]["status"] == "FAILED"


def test_the_python_api_also_inside_an_event_loop(local, monkeypatch):
    monkeypatch.setenv("SUBMARINE_HOME", str(local.home))
    client = submarine_py.Client("local")
    job = Job(name="api", roles=[Role(name="worker", command="echo hi; sleep 600", resources=Resources(memory_mb=256))])

    async def as_in_a_notebook():
        first = client.submit(job)
        with pytest.raises(NameInUse):
            client.submit(job)
        assert next(client.logs("api", follow=True)).data == b"hi\n"
        client.wait(first, until=lambda status: status.state == State.RUNNING, timeout=60)
        with pytest.raises(WaitTimeout):
            client.wait("api", timeout=0)
        out = io.BytesIO()
        assert client.exec("api", ["rev"], stdin=io.BytesIO(b"abc\n"), stdout=out, stderr=out) == 0
        assert out.getvalue() == b"cba\n"
        assert client.stop("api").reason == Reason.STOPPED
        second = client.submit(job)
        assert client.status(first).state == State.KILLED
        assert [status.run_id for status in client.list()] == [second.run_id]
        client.delete("api")
        with pytest.raises(JobNotFound):
            client.status("api")

    asyncio.run(as_in_a_notebook())


def test_every_command_has_an_example(local):
    def commands(group):
        context = click.Context(group)
        for command in (group.get_command(context, name) for name in group.list_commands(context)):
            yield command
            yield from commands(command) if isinstance(command, click.Group) else ()

    assert [command.name for command in commands(submarine) if "Example" not in command.help] == []
    assert local.run("--version").ok().out == f"submarine-py {submarine_py.__version__}\n"
