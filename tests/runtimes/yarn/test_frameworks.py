"""PyTorch, MPI and JAX on the real cluster. Open MPI 5 refuses loopback, so it runs on the two-node one."""

import os
import signal

import pytest

from tests.support import frameworks, hadoop
from tests.support.frameworks import Submitted
from tests.support.scenarios import FOREVER, ME, after, by_role
from tests.support.user import unique

pytestmark = pytest.mark.cluster
OUT = "$SUBMARINE_OUTPUT_DIR"


def test_pytorch_as_a_plain_script_and_under_torchrun(alice):
    plain = frameworks.start_pytorch(alice, "python3", 3)
    torchrun = frameworks.start_pytorch(alice, "torchrun", 3, "--nproc-per-node", 2, "--memory", "2Gi")
    frameworks.assert_equal_weights(plain, 3)
    frameworks.assert_equal_weights(torchrun, 6)


@pytest.fixture(scope="module")
def jobs(cluster, new_user):
    code = f"/user/alice/{unique('code')}"
    hadoop.put(cluster, f"{code}/project/name", "synced")
    evaluate = f"until [ -e {OUT}/ckpt ]; do sleep 0.1; done; cat {OUT}/ckpt; {FOREVER}"
    chief = f"cp code/project/name {OUT}/ckpt"
    crash_once = (
        f"echo $CONTAINER_ID >> $SPOT/{ME}; [ $SUBMARINE_ATTEMPT = 1 ] || exec python3 train.py; "
        "sed -i 's/^EPOCHS = 5/EPOCHS = 2/' train.py; python3 train.py; sed -i 's/^EPOCHS = 2/EPOCHS = 5/' train.py; "
        f"[ $RANK = 0 ] && echo > $SPOT/saved || {{ {after('saved')}; sleep 1; exit 1; }}; test -e"
    )
    return {
        **{flavour: frameworks.start_mpi(new_user(), flavour) for flavour in ("openmpi4", "mpich")},
        "jax": frameworks.start_jax(new_user()),
        "evaluator": Submitted(
            new_user(),
            "tf",
            *(
                "--chief",
                "--evaluator",
                "--finish-grace",
                15,
                "--sync-mode",
                "hdfs",
                "--sync-source",
                f"{code}/project",
            ),
            by_role(chief=chief, evaluator=evaluate),
        ),
        "retry": frameworks.start_pytorch(new_user(), crash_once, 2, "--retry", 1),
        "victim": Submitted(new_user(), "pytorch", "--workers", 3, f"echo $$ > $SPOT/{ME}; {FOREVER}"),
    }


def test_killing_one_rank_frees_every_container(cluster, jobs):
    job = jobs["victim"]
    os.kill(int(job.user.evidence("worker-1")), signal.SIGKILL)
    assert job.result().code == 1
    assert job.get()["failedInstance"] == f"{job.name}-worker-1"
    assert hadoop.final_status(cluster, job.name) == "FAILED"


@pytest.mark.parametrize("flavour", ["openmpi4", "mpich"])
def test_mpi(jobs, flavour):
    frameworks.assert_allreduce(jobs[flavour])


def test_jax(jobs):
    assert jobs["jax"].output().count("sum 3 over 2 tasks") == 2


def test_an_evaluator_reads_the_chiefs_checkpoint_and_the_job_ends(cluster, jobs):
    assert jobs["evaluator"].output() == "[evaluator-0] synced\n"
    assert hadoop.final_status(cluster, jobs["evaluator"].name) == "SUCCEEDED"


def test_a_retry_resumes_in_the_same_containers(cluster, jobs):
    job = jobs["retry"]
    epochs = [line.split()[2] for line in job.output().splitlines() if " epoch " in line]
    assert epochs == ["1:", "2:", "3:", "4:", "5:"]
    for task in job.get()["instances"]:
        assert job.user.evidence(task["name"].removeprefix(f"{job.name}-")).split() == [task["containerId"]] * 2
    assert hadoop.final_status(cluster, job.name) == "SUCCEEDED"
