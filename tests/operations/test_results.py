"""Outputs, resuming, downloading and TensorBoard."""

import signal
import sys

import psutil
import pytest

from submarine_py import Client, Job, Role
from tests.support import events, scenarios
from tests.support.events import OFTEN
from tests.support.parts import conda_env
from tests.support.scenarios import ME, after
from tests.support.user import until

pytestmark = pytest.mark.slow
OUT = "$SUBMARINE_OUTPUT_DIR"


def test_outputs_are_copied_while_the_job_runs_and_at_its_end(local):
    command = f"echo early > {OUT}/{ME}; {after('go')}; mkdir {OUT}/empty; echo {ME} > {OUT}/model"
    waiting = local.start_job(
        "j", command, *OFTEN, "--checkpoint_path", "hdfs://default" + str(local.folder / "out"), workers=2
    )
    assert local.evidence("out/worker-0") == "early"
    local.write("go")
    waiting.result().ok()
    assert local.run("download", "j").ok().out == "j\n"
    assert sorted(path.name for path in (local.folder / "j").iterdir()) == [
        "_conflicts",
        "empty",
        "master-0",
        "model",
        "worker-0",
    ]
    assert local.evidence("j/model") == "master-0"
    local.run("download", "j").refused(2, "not an empty folder")


def test_resume_goes_on_from_a_failed_runs_outputs(local):
    assert local.job("j", f"echo 1 > {OUT}/step; exit 1").code == 1
    local.job("j", f"echo 2 >> {OUT}/step", "--resume").ok()
    assert local.evidence("submarine-home/jobs/j/staging/checkpoint_path/step") == "1\n2"


def test_a_failed_last_copy_fails_the_job(local):
    assert (
        local.job(
            "j", f"rmdir $SPOT/out; touch $SPOT/out; mkdir {OUT}/a; touch {OUT}/a/b", "--checkpoint_path", "out"
        ).code
        == 1
    )
    assert local.ending("j")[:3] == ("FAILED", "outputs_not_saved", "master-0")


def test_a_command_may_write_by_itself_where_we_cannot_and_keeps_its_other_outputs(local):
    result = local.job("j", f"echo %checkpoint_path% > {OUT}/model", "--checkpoint_path", "s3a://bucket/x").ok()
    assert "Its other outputs go to" in result.err
    local.run("download", "j").ok()
    assert local.evidence("j/model") == "s3a://bucket/x"


def test_a_tensorboard_that_cannot_start_is_a_warning(local):
    local.write("bin/tensorboard", "#!/bin/sh\necho no luck >&2; exit 9", 0o755)
    command = "until grep -q 'no luck' $SPOT/submarine-home/jobs/j/runs/*/state.json; do sleep 0.1; done"
    result = local.job("j", command, "--tensorboard", env={"PATH": f"{local.folder}/bin:{local.env['PATH']}"}).ok()
    assert "tensorboard-0 exited with code 9. no luck" in result.err


@pytest.mark.variation
def test_curves_are_served_on_the_client_for_finished_and_live_jobs(local):
    local.write("write.py", events.WRITER)
    write = f"{sys.executable} $SPOT/write.py"
    local.job("done", f"echo 3 | {write}").ok()
    live = local.start_job("live", f"(echo 2; {after('more')}; echo 1; {after('go')}) | {write}", *OFTEN)
    until(lambda: list(local.home.glob("jobs/live/staging/*/*tfevents*")), "the first events")
    board = local.start("tensorboard", "done", "live", "--port", 0, env={"SUBMARINE_OUTPUTS_INTERVAL_SECONDS": "0.5"})
    url = board.process.stdout.readline().decode().strip()
    events.await_scalars(url, {"done": [3], "live": [2]})
    local.write("more")
    events.await_scalars(url, {"live": [2, 1]})
    local.write("go")
    live.result().ok()
    board.process.send_signal(signal.SIGTERM)
    assert board.result().code == 130


@pytest.mark.parametrize("python", ["3.6", "current"])
def test_an_odd_entry_is_saved_or_named_and_costs_no_other(local, python):
    if python == "3.6":
        local.env |= {"PATH": f"{conda_env('python3.6')}/bin:{local.env['PATH']}", "LC_ALL": "xx_XX.UTF-8"}
    scenarios.assert_odd_outputs_are_saved_or_named(local, "j")
    assert not list(local.home.glob("*/j*"))


def test_a_file_that_several_tasks_write_is_named_once_for_each(local):
    for flags in ([], ["--resume"]):
        said = local.job("j", f"echo {ME} | tee {OUT}/{ME} > {OUT}/predictions.txt", *flags, workers=3).ok().err
        assert said.count("Several tasks wrote predictions.txt.") == 2


def test_an_awaited_role_saves_its_outputs_whatever_its_name(local, monkeypatch):
    monkeypatch.setenv("SUBMARINE_HOME", str(local.home))
    client = Client("local")
    role = Role(name="tensorboard", command=f"echo done > {OUT}/report", resources="memory=256M")
    status = client.wait(client.submit(Job(name="j", roles=[role])), timeout=120)
    assert [path.read_text() for path in client.download(status, local.folder / "got")] == ["done\n"]


def test_a_stop_that_outlasts_its_grace_says_what_it_waits_for(local):
    local.job("j", "echo $PPID > $SPOT/$SUBMARINE_ROLE; sleep 600", workers=2, wait=False).ok()
    local.await_state("j", "RUNNING")
    worker = psutil.Process(int(local.evidence("worker")))
    worker.suspend()
    stop = local.start("stop", "j", "--grace", "0.1s")
    assert b"to save its outputs" in stop.process.stderr.readline()
    worker.resume()
    stop.result().ok()


@pytest.mark.parametrize("host", ["127.0.0.1", ""])
def test_a_tasks_port_can_be_bound_with_no_socket_options(local, host):
    bind = f'import os, socket; socket.socket().bind(("{host}", int(os.environ["SUBMARINE_PORT"])))'
    local.job("j", f"python3 -c '{bind}'", workers=2).ok()
