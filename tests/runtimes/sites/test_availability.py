"""Two ResourceManagers and two NameNodes, with Kerberos, TLS and encrypted RPC.

The standby of each is listed first.
"""

import os
import threading
from unittest import mock

import pytest

from submarine_py import Client, Job, Localization, Resources, Role, State
from tests.support.parts import shared_cluster
from tests.support.scenarios import ME, after
from tests.support.tour import take_tour
from tests.support.user import Started, User, unique, until

pytestmark = pytest.mark.variation
DAEMONS = ["resourcemanager", "namenode"]


@pytest.fixture(scope="module")
def cluster():
    # The pair also turns REST submissions off, so the direct route submits over RPC.
    settings = {"hadoop.rpc.protection": "privacy", "yarn.webapp.enable-rest-app-submissions": False}
    with shared_cluster("SUBMARINE_TEST_HA_CLUSTER", ha=True, kerberos=True, tls=True, settings=settings) as started:
        yield started


@pytest.fixture
def alice(cluster, tmp_path):
    return User(tmp_path, cluster.environment() | {"SUBMARINE_HTTP_CA_BUNDLE": str(cluster.ca_bundle)})


def test_the_tour(alice):
    take_tour(alice)


def test_the_active_daemon_is_remembered(alice):
    first, second = (alice.run("top", "node", "--verbose").ok().err.count("/ws/v1/cluster/nodes") for _ in range(2))
    assert (first, second) == (2, 1)


def test_an_untrusted_certificate_is_refused_unless_the_user_says_otherwise(alice):
    alice.env["SUBMARINE_HTTP_CA_BUNDLE"] = ""
    alice.run("list").refused(3, "is not trusted", "submarine.http.ca-bundle")
    assert alice.run("list", env={"SUBMARINE_HTTP_VERIFY_CERTIFICATES": "false"}).ok().err == ""


def test_a_wait_the_logs_and_the_agents_follow_failovers(cluster, alice):
    command = f"echo $CONTAINER_ID >> $SPOT/$SUBMARINE_JOB-{ME}; echo before; {after('go')}; "
    command += "echo after | tee $SUBMARINE_OUTPUT_DIR/x"
    jobs = [
        Started(alice, route, command, "--conf", f"submarine.yarn.submit={route}", workers=2)
        for route in ("services", "direct")
    ]
    for job in jobs:
        alice.await_state(job.name, "RUNNING")
    following = alice.start("logs", jobs[0].name, "-f")
    for daemon in DAEMONS:
        cluster.fail_over(daemon)
    alice.write("go")
    assert following.result().ok().out == "before\nafter\n"
    for job in jobs:
        job.result().ok()
        assert [len(alice.evidence(f"{job.name}-{task}").split()) for task in ("master-0", "worker-0")] == [1, 1]
        alice.run("download", job.name).ok()
        assert alice.evidence(f"{job.name}/x") == "after"


def test_a_master_that_waits_for_a_container_gets_it_after_a_failover(cluster, alice):
    small_queue = ("--queue", "tiny")
    holder = Started(alice, "holder", f"echo > $SPOT/up; {after('go')}", *small_queue, resources="memory=1G")
    alice.evidence("up")
    waiter = Started(alice, "waiter", f"echo {ME} >> $SPOT/ran", *small_queue, workers=2, resources="memory=512M")
    until(lambda: "Waiting for worker-0 to start" in alice.run("get", waiter.name).out, "the first of two containers")
    cluster.fail_over("resourcemanager")
    alice.write("go")
    holder.result().ok()
    waiter.result().ok()
    assert sorted(alice.evidence("ran").split()) == ["master-0", "worker-0"]


@pytest.mark.parametrize("daemon", DAEMONS)
def test_a_submit_follows_a_failover_in_the_middle_of_its_upload(cluster, alice, daemon):
    data = alice.write("data", os.urandom(32 << 20))
    failover = threading.Thread(target=cluster.fail_over, args=[daemon])

    def on_progress(_name, sent, total):
        if total > sent > 8 << 20 and not failover.ident:
            failover.start()
            # The rest of the submit then meets a pair with no active daemon, or a new one.
            failover.join(4)

    role = Role(
        name="worker", command=f"cmp data {data} && echo ran >> {alice.folder}/runs", resources=Resources(memory_mb=256)
    )
    with mock.patch.dict(os.environ, alice.env):
        client = Client()
        status = client.submit(
            Job(name=unique("upload"), roles=[role], files=[Localization(str(data))]), on_progress=on_progress
        )
        failover.join()
        assert client.wait(status, timeout=300).state == State.SUCCEEDED
    assert alice.evidence("runs") == "ran"
