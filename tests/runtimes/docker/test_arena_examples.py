"""Arena's own examples, in Docker on the real cluster."""

import pytest

from tests.support import events
from tests.support.frameworks import Submitted
from tests.support.parts import conda_env
from tests.support.scenarios import after
from tests.support.user import until

pytestmark = [pytest.mark.docker, pytest.mark.variation]
CONFIG = b'{"key": "caf\xc3\xa9\xff"}\r\n\n\n'


def test_an_mpi_job_with_a_config_file_on_an_image_with_no_python(cluster, new_user):
    bob = new_user("bob")
    bob.run("install-python", "--from", conda_env("python3.6")).ok()
    bob.write("test-config.json", CONFIG)
    flags = ["--gpus=1", "--workers=1", f"--image={cluster.image('bare')}", "--tensorboard"]
    flags += [
        "--config-file",
        "test-config.json:/etc/config/config.json",
        "--config-file",
        "test-config.json:/etc/apt/x",
    ]
    bob.run("submit", "mpi", "--name=mpi-dist", *flags, "sleep 600").ok()
    try:
        until(
            lambda: "tensorboard-0 exited with code 127" in bob.run("get", "mpi-dist", "-e").out,
            "TensorBoard's failure",
        )
        job = bob.get("mpi-dist")
        assert (job["status"], job["allocatedGPUs"]) == ("RUNNING", 1)
        assert [task["status"] for task in job["instances"]] == ["Running", "Running", "Error"]
        for task in ("launcher-0", "worker-0"):
            assert bob.run("attach", "mpi-dist", "-i", task, "--", "cat", "/etc/config/config.json").ok().raw == CONFIG
        bob.run("attach", "mpi-dist", "--", "sh", "-c", "test -e /etc/apt/sources.list && ! command -v python3").ok()
        assert "there is no mpirun" in bob.run("attach", "mpi-dist", "mpirun", "true").err
    finally:
        bob.run("delete", "mpi-dist").ok()


def test_code_lands_in_arenas_home_and_the_logdir_reaches_tensorboard(cluster, new_user):
    user = new_user()
    user.write("project/write.py", events.WRITER)
    write = "SUBMARINE_OUTPUT_DIR=/training_logs python3 /root/code/project/write.py"
    command = f"touch /root/x && (echo 4; {after('go')}) | {write}"
    job = Submitted(
        user,
        "tf",
        *("--image", cluster.image("tensorboard"), "--data-dir", user.folder, "--tensorboard", *events.OFTEN),
        *("--sync-mode", "rsync", "--sync-source", "project", "--conf", "submarine.yarn.submit=direct", command),
    )
    events.await_scalars(events.tensorboard_url(user, job.name), {"training_logs": [4]})
    user.write("go")
    job.result().ok()
