"""Clusters whose logs are kept in other ways, and one that forgets its applications."""

import pytest

from tests.support import hadoop, logs
from tests.support.parts import shared_cluster
from tests.support.scenarios import FOREVER
from tests.support.user import Started, User, until

pytestmark = pytest.mark.variation
INDEXED = "org.apache.hadoop.yarn.logaggregation.filecontroller.ifile.LogAggregationIndexedFileController"


def test_compressed_logs_and_outcomes_outlive_the_resource_managers_memory(tmp_path):
    with shared_cluster(settings={"yarn.nodemanager.log-aggregation.compression-type": "gz"}) as cluster:
        alice = User(tmp_path, cluster.environment())
        killed, failed = Started(alice, "killed", f"echo > $SPOT/up; {FOREVER}"), Started(alice, "failed", "exit 3")
        talkers = logs.start_talkers(alice)
        logs.assert_logs_match_hadoops(cluster, talkers)
        alice.evidence("up")
        hadoop.kill(cluster, alice.get(killed.name)["applicationId"])
        assert killed.result().code == failed.result().code == 1

        cluster.restart("resourcemanager")
        assert not hadoop.applications_named(cluster, talkers.name)
        listed = alice.run("list", "-o", "json", env={"SUBMARINE_HOME": str(tmp_path / "another")}).json()
        assert {job["name"]: job["status"] for job in listed} == {
            killed.name: "KILLED",
            failed.name: "FAILED",
            talkers.name: "SUCCEEDED",
        }
        assert alice.run("logs", talkers.name, "-i", "worker-3", "--stream", "stderr", "-t", 1).ok().out == "worker-3"


def test_another_format_is_read_through_hadoops_command(tmp_path):
    settings = {
        "yarn.log-aggregation.file-formats": "IFile",
        "yarn.log-aggregation.file-controller.IFile.class": INDEXED,
    }
    with shared_cluster(settings=settings) as cluster:
        alice = User(tmp_path, cluster.environment())
        alice.job("j", "echo out; echo err >&2").ok()
        logs.await_aggregation(cluster, alice.get("j")["applicationId"])
        until(lambda: alice.run("logs", "j").code, "the node to drop its copy")
        alice.run("logs", "j").refused(1, "not in the TFile format", "yarn logs -applicationId")
        path = {"PATH": f"{cluster.hadoop_home}/bin:{alice.env['PATH']}"}
        assert alice.run("logs", "j", env=path).ok().out == "out\nerr\n"
