"""Two nodes in network namespaces of their own, each with a docker0 that leads nowhere."""

import os

import pytest

from tests.support import frameworks, hadoop
from tests.support.parts import require, shared_cluster
from tests.support.scenarios import FOREVER, ME
from tests.support.tour import take_tour
from tests.support.user import Started, User, processes_with, until

pytestmark = pytest.mark.variation
# A node has 8 GiB, so two such tasks never share one.
APART = ("--memory", "5Gi")


@pytest.fixture(scope="module")
def cluster():
    require(os.geteuid() == 0, "root, for network namespaces")
    with shared_cluster("SUBMARINE_TEST_TWO_NODE_CLUSTER", nodes=2, services_api=False) as started, started.network():
        yield started


@pytest.fixture
def alice(cluster, tmp_path):
    return User(tmp_path, cluster.environment())


def addresses(job):
    return sorted(task["ip"] for task in job.get()["instances"] if "launcher" not in task["name"])


def test_the_tour(alice):
    take_tour(alice)


def test_pytorch_spans_the_nodes(cluster, alice):
    job = frameworks.start_pytorch(alice, "python3", 2, *APART)
    frameworks.assert_equal_weights(job, 2)
    assert addresses(job) == sorted(cluster.node_addresses)


@pytest.mark.parametrize("flavour", frameworks.MPIS)
def test_mpi_spans_the_nodes(cluster, alice, flavour):
    job = frameworks.start_mpi(alice, flavour, *APART)
    frameworks.assert_allreduce(job)
    assert addresses(job) == sorted(cluster.node_addresses)


def test_open_mpi_5_with_workers_that_share_a_node(alice):
    job = frameworks.start_mpi(alice, "openmpi5", "--memory", "512Mi", workers=3)
    assert "sum 21 from" in job.output()
    assert len(set(addresses(job))) < 3


def start_spanning(cluster, user):
    """Returns the job, and the task and the index of the node that does not run its master."""
    impatient = (
        "--conf",
        "submarine.agent.heartbeat-timeout-seconds=10",
        "--conf",
        "submarine.outputs.last-copy-timeout-seconds=5",
    )
    job = Started(user, "spanning", f"echo > $SPOT/{ME}; {FOREVER}", *impatient, workers=2, resources="memory=5G")
    user.await_state(job.name, "RUNNING")
    master = hadoop.applications_named(cluster, job.name)[0]["amHostHttpAddress"].partition(":")[0]
    task = next(task for task in user.get(job.name)["instances"] if task["ip"] != master)
    return job, task["name"].removeprefix(f"{job.name}-"), cluster.node_addresses.index(task["ip"])


def assert_blamed_and_stopped(job, task):
    assert job.result().code == 1
    state, reason, blamed, _ = job.ending()
    assert (state, blamed) == ("FAILED", task)
    assert reason in ("node_lost", "task_lost")
    until(lambda: not processes_with("SUBMARINE_JOB", job.name), "the orphaned task to stop", 120)


def test_a_node_that_is_cut_off_is_blamed_and_its_task_stops(cluster, alice):
    job, task, node = start_spanning(cluster, alice)
    cluster.cut_off(node)
    try:
        assert_blamed_and_stopped(job, task)
    finally:
        cluster.reconnect(node)


def test_a_node_whose_manager_dies_is_blamed_and_its_task_stops(cluster, alice):
    job, task, node = start_spanning(cluster, alice)
    daemon = ("nodemanager", "nodemanager2")[node]
    os.kill(cluster.pid_of(daemon), 9)
    try:
        assert_blamed_and_stopped(job, task)
    finally:
        cluster.start_daemon(daemon)
