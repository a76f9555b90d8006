"""How jobs end on the real cluster, in our status and in YARN's. Each user's jobs run side by side."""

import shlex
import sys

import pytest

from tests.support import hadoop
from tests.support.parts import REPOSITORY
from tests.support.scenarios import FOREVER, after, by_role
from tests.support.user import Started

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module", params=[("alice", "direct"), ("bob", "services")], ids="-".join)
def jobs(request, new_user):
    def start(name, *arguments, **options):
        return Started(new_user(*request.param), name, *arguments, **options)

    train = f"{shlex.quote(sys.executable)} train.py > $SPOT/$SUBMARINE_ROLE"
    script = ("--localization", f"{REPOSITORY}/examples/tensorflow/train.py:.")
    late = by_role(master="touch $SPOT/done", worker=f"{after('done')}; sleep 2; exit 5")
    detached = f"(setsid sleep 600 &); echo > $SPOT/$SUBMARINE_ROLE; {FOREVER}"
    return {
        "all-reduce": start("all-reduce", train, *script, workers=2, resources="memory=2G"),
        "worker": start("worker", by_role(master=FOREVER, worker="echo boom >&2; exit 3"), workers=2),
        "ps": start("ps", FOREVER, workers=2, ps="kill -SEGV $$"),
        "late": start("late", late, workers=2, ps=FOREVER),
        "killed": start("killed", detached, workers=2),
    }


def test_a_job_killed_from_outside_makes_the_wait_exit_1(cluster, jobs):
    job = jobs["killed"]
    job.user.evidence("master")
    job.user.evidence("worker")
    hadoop.kill(cluster, job.user.show(job.name)["applicationId"], job.user.env["HADOOP_USER_NAME"])
    assert job.result().code == 1
    assert job.ending()[:2] == ("KILLED", "killed")
    assert hadoop.final_status(cluster, job.name) == "KILLED"


@pytest.mark.parametrize(
    ("name", "task", "code"), [("worker", "worker-0", 3), ("ps", "ps-0", 139), ("late", "worker-0", 5)]
)
def test_a_failed_task_fails_the_job(cluster, jobs, name, task, code):
    job = jobs[name]
    assert job.result().code == 1
    assert f"{task} exited with code {code}" in job.result().err
    assert ("  boom" in job.result().err) == (name == "worker")
    assert job.ending() == ("FAILED", "task_failed", task, code)
    assert hadoop.final_status(cluster, job.name) == "FAILED"


def test_workers_with_no_ps_train_together(cluster, jobs):
    job = jobs["all-reduce"]
    job.result().ok()
    replicas, *epochs = job.user.evidence("master").splitlines()
    assert replicas == "replicas in sync: 2"
    assert float(epochs[-1].split()[-1]) < float(epochs[0].split()[-1])
    assert job.user.evidence("worker") == job.user.evidence("master")
    assert hadoop.final_status(cluster, job.name) == "SUCCEEDED"
