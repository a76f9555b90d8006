"""A cluster with a nearly full disk, opportunistic containers, Hadoop's default calculator and one faulty node."""

import os
import shutil
import tempfile

import pytest

from tests.support import hadoop
from tests.support.frameworks import Submitted
from tests.support.parts import require

pytestmark = pytest.mark.variation
DATA_BYTES, ROOM_BYTES = 1000 << 20, 600 << 20


def test_jobs_run_or_are_refused_clearly_and_no_node_is_lost(site):
    require(os.geteuid() == 0, "root, for network namespaces")
    disk = shutil.disk_usage(tempfile.gettempdir())
    # The data is stored on HDFS, which is on the same disk.
    limit = 100 * (1 - (disk.free - DATA_BYTES - ROOM_BYTES) / disk.total)
    settings = {
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": f"{limit:.4f}",
        "yarn.nodemanager.disk-health-checker.interval-ms": 500,
        "yarn.resourcemanager.opportunistic-container-allocation.enabled": True,
        "yarn.nodemanager.opportunistic-containers-max-queue-length": 10,
        "yarn.scheduler.capacity.resource-calculator": "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator",
        # By default YARN avoids a fifth of the nodes at most for a master, which of two is none.
        "yarn.resourcemanager.am-scheduling.node-blacklisting-disable-threshold": 0.6,
    }
    cluster, alice = site(nodes=2, services_api=False, settings=settings)
    good, bad = sorted(cluster.folder.glob("**/local/usercache"))
    (bad / "alice").touch()

    jobs = [Submitted(alice, "plain", "--workers", 4, "--cpu", 2, "--memory", "256Mi", "true") for _ in range(3)]
    said = "".join(job.result().ok().err for job in jobs)
    assert "could not launch" in said and "Not able to initialize user directories" in said
    assert len({task["node"] for job in jobs for task in job.get()["instances"]}) == 1
    assert "YARN granted 1 of the 2 vcores" in alice.run("get", jobs[0].name, "-e").out

    with open(alice.folder / "large", "wb") as sparse:
        sparse.truncate(DATA_BYTES)
    alice.run("data", "put", "large").ok()
    refused = Submitted(alice, "plain", "--memory", "256Mi", "--data", "large", "true").result()
    assert refused.code == 1 and "it needs 1000.0 MiB" in refused.err and "YARN lets it be" in refused.err

    shutil.rmtree(good / "alice")
    (good / "alice").touch()
    nowhere = Submitted(alice, "plain", "--memory", "256Mi", "true").result()
    assert nowhere.code == 1 and "Not able to initialize user directories" in nowhere.err
    assert [node["state"] for node in hadoop.rm(cluster, "/ws/v1/cluster/nodes").json()["nodes"]["node"]] == [
        "RUNNING"
    ] * 2
