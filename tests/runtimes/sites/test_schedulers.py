"""Hadoop's stock values, and the Fair Scheduler."""

import re

import pytest

from tests.support import hadoop, schedules
from tests.support.parts import REPOSITORY, shared_cluster
from tests.support.scenarios import FOREVER
from tests.support.user import Started, User, until

pytestmark = pytest.mark.variation


@pytest.fixture(scope="module", params=["stock", "fair"])
def cluster(request):
    with shared_cluster(f"SUBMARINE_TEST_{request.param.upper()}_CLUSTER", **{request.param: True}) as started:
        yield started


@pytest.fixture
def alice(cluster, tmp_path):
    return User(tmp_path, cluster.environment())


@pytest.mark.parametrize("route", ["services", "direct"])
def test_the_quickstarts_job(cluster, alice, route):
    script = (REPOSITORY / "scripts/quickstart").read_text()
    resources, train = re.search(r"--worker_resources (\S+)", script)[1], f"{alice.program[0]} train.py"
    flags = ("--localization", REPOSITORY / "examples/tensorflow/train.py", "--finish_grace", 1)
    job = Started(
        alice,
        "quickstart",
        train,
        *flags,
        "--conf",
        f"submarine.yarn.submit={route}",
        workers=2,
        ps=train,
        resources=resources,
    )
    job.result().ok()
    assert hadoop.final_status(cluster, job.name) == "SUCCEEDED"
    assert "loss" in alice.run("logs", job.name).ok().out
    alice.run("download", job.name, "got").ok()
    assert (alice.folder / "got/checkpoint").exists()


def test_top_logs_and_a_queue_with_no_room(cluster, alice):
    tiny = ("--queue", "tiny", "--conf", "submarine.yarn.submit=direct")
    holder = Started(alice, "holder", f"echo hello; {FOREVER}", *tiny, resources="memory=1G")
    alice.await_state(holder.name, "RUNNING")
    until(lambda: alice.run("logs", holder.name).out == "hello\n", "its log")
    assert holder.name in alice.run("top", "node", "-d").ok().out
    assert "master-0" in alice.run("top", "job", holder.name).ok().out
    key = "maxAMShare" if cluster.variation.fair else "maximum-am-resource-percent"
    checked = alice.run("check", "-n", "tiny").ok().out
    assert re.search(rf"WARN +queue: +tiny has no room for a job's master now.*{key}", checked)
    assert (
        bool(re.search(r"WARN +virtual memory: .*2\.1 times.*vmem-check-enabled", checked)) == cluster.variation.stock
    )
    waiter = Started(alice, "waiter", "true", *tiny, wait=False)
    waiter.result().ok()
    until(
        lambda: re.search(
            r"is full: .*(maxAMShare|maxResources|maximum-am-resource)", alice.run("get", waiter.name).out
        ),
        "why it waits",
        60,
    )
    alice.run("stop", holder.name).ok()
    alice.run("wait", waiter.name).ok()


def test_cron(alice):
    with schedules.firing(alice, 25):
        pass
