"""Outputs, resuming, downloading and TensorBoard."""

import signal
import sys

import pytest

from tests.support import events
from tests.support.events import OFTEN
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
    assert sorted(path.name for path in (local.folder / "j").iterdir()) == ["empty", "master-0", "model", "worker-0"]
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


@pytest.mark.parametrize(("command", "reason"), [("true", "completed"), (f"touch {OUT}/model", "outputs_not_saved")])
def test_a_checkpoint_path_that_we_cannot_write_is_named_at_submit(local, command, reason):
    result = local.job("j", command, "--checkpoint_path", "s3a://bucket/x")
    assert "Cannot use the checkpoint path s3a://bucket/x" in result.err
    assert local.show("j")["reason"] == reason
    local.run("download", "j").refused(1, "no checkpoint path that this client can read")


def test_a_tensorboard_that_cannot_start_is_a_warning(local):
    local.write("bin/tensorboard", "#!/bin/sh\necho no luck >&2; exit 9", 0o755)
    command = "until grep -q 'no luck' $SPOT/submarine-home/jobs/j/runs/*/state.json; do sleep 0.1; done"
    result = local.job("j", command, "--tensorboard", env={"PATH": f"{local.folder}/bin:{local.env['PATH']}"}).ok()
    assert "tensorboard-0 exited with code 9. no luck" in result.err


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
