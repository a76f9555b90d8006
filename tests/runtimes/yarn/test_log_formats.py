"""Clusters whose logs are kept in other ways, and one that forgets its applications."""

from pathlib import Path

import pytest

from tests.support import hadoop, logs
from tests.support.parts import shared_cluster, write_xml
from tests.support.s3 import s3_server
from tests.support.scenarios import FOREVER, after
from tests.support.user import Started, User, until

pytestmark = pytest.mark.variation
INDEXED = "org.apache.hadoop.yarn.logaggregation.filecontroller.ifile.LogAggregationIndexedFileController"
IFILE = {"yarn.log-aggregation.file-formats": "IFile", "yarn.log-aggregation.file-controller.IFile.class": INDEXED}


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


def node_has_dropped_its_copy(cluster, application_id):
    logs.await_aggregation(cluster, application_id)
    until(lambda: not list(cluster.folder.glob(f"node/logs/{application_id}")), "the node to drop its copy")


@pytest.mark.parametrize("compression", ["none", "gz"])
def test_ifile_logs_are_read_with_no_jvm(tmp_path, compression):
    settings = IFILE | {"yarn.nodemanager.log-aggregation.compression-type": compression}
    # For the daemons, this is another folder than for a client that runs under another name.
    settings["yarn.nodemanager.remote-app-log-dir"] = "${hadoop.tmp.dir}/app-logs"
    with shared_cluster(settings=settings, services_api=False) as cluster:
        alice = User(tmp_path, cluster.environment())
        talkers = logs.start_talkers(alice)
        logs.assert_logs_match_hadoops(cluster, talkers)
        node_has_dropped_its_copy(cluster, alice.get(talkers.name)["applicationId"])
        logs.assert_logs_match_hadoops(cluster, talkers)
        tail = ("logs", talkers.name, "-i", "worker-3", "--stream", "stderr", "-t", 1)
        assert alice.run(*tail, env={"LOGNAME": "someone-else"}).ok().out == "worker-3"


def test_ifile_logs_that_a_node_appends_to_while_the_job_runs(tmp_path):
    rolling = "yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds"
    # A node rolls only an application that asks for it, which the Services API does by this key.
    settings = IFILE | {rolling: 2, f"{rolling}.min": 1, "yarn.service.rolling-log.include-pattern": "prelaunch.out"}
    with shared_cluster(settings=settings) as cluster:
        alice = User(tmp_path, cluster.environment())
        job = Started(alice, "j", f"echo $SUBMARINE_ROLE; [ $SUBMARINE_ROLE = worker ] || {after('go')}", workers=2)
        until(lambda: "localhost_" in cluster.hadoop("fs", "-ls", "-R", "/tmp/logs"), "a first aggregation")
        alice.write("go")
        job.result().ok()
        node_has_dropped_its_copy(cluster, alice.get(job.name)["applicationId"])
        assert alice.run("logs", job.name, "--all").ok().out == "[master-0] master\n[worker-0] worker\n"


def test_logs_on_a_shared_disk_in_a_bucket_and_out_of_reach(tmp_path):
    root = "yarn.nodemanager.remote-app-log-dir"
    # A node would give a folder that it makes to Hadoop's user, who has no account here.
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs").chmod(0o1777)
    with shared_cluster(settings={root: (tmp_path / "logs").as_uri()}, services_api=False) as cluster:
        alice = User(tmp_path, cluster.environment())
        alice.job("j", "echo out; echo err >&2").ok()
        node_has_dropped_its_copy(cluster, alice.get("j")["applicationId"])
        assert alice.run("logs", "j").ok().out == "out\nerr\n"

        with s3_server() as (s3, site):
            for path in filter(Path.is_file, (tmp_path / "logs").rglob("localhost_*")):
                s3.put_object(Bucket="data", Key=str(path.relative_to(tmp_path)), Body=path.read_bytes())
            (tmp_path / "logs").rename(tmp_path / "moved")
            write_xml(alice.home / "submarine.xml", site | {root: "s3a://data/logs"})
            assert alice.run("logs", "j").ok().out == "out\nerr\n"

        (tmp_path / "moved").rename(tmp_path / "logs")
        write_xml(alice.home / "submarine.xml", {root: "ofs://ozone/logs"})
        alice.run("logs", "j").refused(1, "The logs are in ofs://ozone/logs/alice/", "yarn logs -applicationId")
        path = {"PATH": f"{cluster.hadoop_home}/bin:{alice.env['PATH']}"}
        assert alice.run("logs", "j", env=path).ok().out == "out\nerr\n"
