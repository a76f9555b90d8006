"""An older Hadoop, HttpFS, and node labels and priorities."""

import pytest

from tests.support import data, hadoop, logs
from tests.support.frameworks import Submitted
from tests.support.parts import shared_cluster
from tests.support.scenarios import FOREVER
from tests.support.tour import take_tour
from tests.support.user import Started, User

pytestmark = pytest.mark.variation


def test_hadoop_3_2_by_both_routes(site):
    cluster, alice = site(version="3.2.1")
    assert hadoop.final_status(cluster, take_tour(alice, "--conf", "submarine.yarn.submit=direct")) == "SUCCEEDED"
    name = take_tour(alice)
    assert hadoop.final_status(cluster, name) == "SUCCEEDED"
    logs.await_aggregation(cluster, alice.get(name)["applicationId"])
    alice.run("logs", name).ok()
    # With no container for its sidecar, nothing on 3.2.1 would end this application.
    stuck = ["--queue", "tiny", "--tensorboard", "--tensorboard_resources", "memory=2G"]
    direct = ["--conf", "submarine.yarn.submit=direct"]
    crowded, failing = (
        Started(alice, "crowded", "echo hi", *stuck),
        Started(alice, "direct", FOREVER, *direct, workers=2, ps="exit 3"),
    )
    crowded.result().ok()
    hadoop.final_status(cluster, crowded.name)
    assert alice.run("logs", crowded.name).ok().out == "hi\n"
    assert failing.result().code == 1
    assert hadoop.final_status(cluster, failing.name) == "FAILED"


def test_httpfs_in_place_of_webhdfs(site):
    cluster, alice = site(httpfs=True)
    alice.env["SUBMARINE_HDFS_HTTPFS_ADDRESS"] = cluster.httpfs_url
    take_tour(alice)
    assert cluster.namenode_url not in alice.run("list", "--verbose").ok().err


def test_a_priority_and_a_node_label(site, tmp_path):
    capacity = "yarn.scheduler.capacity.root"
    settings = {
        "yarn.cluster.max-application-priority": "5",
        "yarn.node-labels.enabled": "true",
        "yarn.node-labels.fs-store.root-dir": (tmp_path / "labels").as_uri(),
        f"{capacity}.accessible-node-labels.gpu.capacity": "100",
        f"{capacity}.default.accessible-node-labels": "gpu",
        f"{capacity}.default.accessible-node-labels.gpu.capacity": "100",
    }
    cluster, alice = site(settings=settings)
    admin = {"method": "POST", "user": cluster.superuser}
    label = {"nodeLabelInfo": [{"name": "gpu", "exclusivity": "true"}]}
    hadoop.rm(cluster, "/ws/v1/cluster/add-node-labels", json=label, **admin).raise_for_status()
    node = hadoop.rm(cluster, "/ws/v1/cluster/nodes").json()["nodes"]["node"][0]["id"]
    hadoop.rm(
        cluster, f"/ws/v1/cluster/nodes/{node}/replace-labels", params={"labels": "gpu"}, **admin
    ).raise_for_status()

    Submitted(alice, "jax", "--selector", "partition=tpu", "true").result().refused(2, "no node label tpu. It has: gpu")
    Submitted(alice, "jax", "-p", 6, "true").result().refused(2, "highest priority is 5")
    # The only node now takes nothing but jobs with its label.
    job = Submitted(alice, "jax", "--workers", 2, "--selector", "partition=gpu", "-p", 4, "true")
    job.result().ok()
    assert hadoop.applications_named(cluster, job.name)[0]["priority"] == 4


def test_hadoop_3_1_1_which_decodes_paths_twice_keeps_plus_and_percent(tmp_path):
    with shared_cluster(version="3.1.1", hdfs_only=True, services_api=False) as cluster:
        alice, files = User(tmp_path, cluster.environment()), {f"d+%41/{name}": name for name in data.AWKWARD}
        there = data.store(alice, files)
        listed = cluster.hadoop("fs", "-ls", "-R", there)
        assert "/d+%41/a+b=c.txt" in listed and "/d+%41/%2F" in listed
        alice.run("data", "get", there, "back").ok()
        assert data.tree(tmp_path / "back") == files
