"""The spec for YARN, through a dry run on a site whose cluster is down."""

import re

import pytest

from tests.support.parts import write_xml
from tests.support.relay import unused_port


@pytest.fixture
def spec_of(local):
    def make(*flags, **site):
        address = f"127.0.0.1:{unused_port()}"
        site = {"fs.defaultFS": f"hdfs://{address}", "dfs.namenode.http-address": address, **site}
        write_xml(local.folder / "conf/core-site.xml", site)
        write_xml(local.folder / "conf/yarn-site.xml", {"yarn.resourcemanager.webapp.address": address})
        env = {
            "HADOOP_CONF_DIR": str(local.folder / "conf"),
            "HADOOP_USER_NAME": "Al_ice",
            "SUBMARINE_RUNTIME_CLASS": JAVA,
        }
        result = local.job("j", "true", "--dry-run", *flags, env=env, resources="memory=1G,gpu=2")
        assert "not checked against the cluster" in result.err
        return result.json()["service"]

    return make


JAVA = "org.apache.hadoop.yarn.submarine.runtimes.yarnservice.YarnServiceRuntimeFactory"
MOUNTS = "YARN_CONTAINER_RUNTIME_DOCKER_MOUNTS"


def test_images_mounts_and_gpus(spec_of):
    mounts = ["--env", f"{MOUNTS}=/etc/passwd:/etc/passwd:ro", "--env", f"{MOUNTS}=/a:/b"]
    master, board = spec_of("--docker_image", "a:1", "--tensorboard", "--tensorboard_docker_image", "b:2", *mounts)[
        "components"
    ]
    assert (master["artifact"], board["artifact"]["id"]) == ({"type": "DOCKER", "id": "a:1"}, "b:2")
    assert master["resource"] == {"cpus": 1, "memory": "1024", "additional": {"yarn.io/gpu": {"value": 2}}}
    ours = r"__submarine_hosts:/etc/hosts:rw,__submarine_fixed:/tmp/submarine-\w{12}:rw"
    assert re.fullmatch(f"/etc/passwd:/etc/passwd:ro,/a:/b:rw,{ours}", master["configuration"]["env"][MOUNTS])
    assert board["configuration"]["properties"] == {}


def test_quicklinks_are_given_only_where_registry_dns_makes_them_work(spec_of):
    flags = ["--tensorboard", "--quicklink", "UI=https://master-0:8443"]
    assert "quicklinks" not in spec_of(*flags)
    assert spec_of(*flags, **{"hadoop.registry.dns.domain-name": "example"})["quicklinks"] == {
        "UI": "https://master-0.j.al-ice.example:8443",
        "Tensorboard": "http://tensorboard-0.j.al-ice.example:6006",
    }


def test_under_viewfs_files_are_named_as_the_default_file_system_names_them(spec_of):
    site = {"fs.defaultFS": "viewfs://all", "fs.viewfs.mounttable.all.link./user": "hdfs://127.0.0.1:1/homes"}
    files = spec_of(**site)["components"][0]["configuration"]["files"]
    assert {file["src_file"].partition("/submarine/")[0] for file in files} == {"/user/Al_ice"}
