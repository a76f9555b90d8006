"""Where a URL leads, for site files that the comparison with Hadoop does not generate."""

import pytest

from submarine_py import Client, InvalidInput
from submarine_py.settings import Settings
from submarine_py.store import Locations
from tests.support.parts import write_xml

ONE = {"fs.defaultFS": "hdfs://127.0.0.1:8020", "dfs.namenode.http-address": "127.0.0.1:50070"}
PAIR = {
    "dfs.nameservices": "pair",
    "dfs.ha.namenodes.pair": "a,b",
    "dfs.namenode.rpc-address.pair.a": "127.0.0.3:8020",
    "dfs.namenode.rpc-address.pair.b": "127.0.0.4:8020",
}
ROUTERS = {key: value.replace("8020", "8888") for key, value in PAIR.items()}
OVERLOADED = {"fs.hdfs.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme"}
TABLE = "fs.viewfs.mounttable"


@pytest.fixture
def locate(tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "ann")

    def locate(properties, url):
        write_xml(tmp_path / "core-site.xml", properties)
        location = Locations(Settings(tmp_path), tasks_are_local=False).on_hadoop(url)
        return " ".join([*(url.removeprefix("http://") for url in location.description["urls"]), location.path])

    return locate


@pytest.mark.parametrize(
    ("properties", "url", "place"),
    [
        (ONE, "hdfs://127.0.0.2:8020/data/x.txt", "127.0.0.2:9870 /data/x.txt"),
        (ONE, "hdfs://localhost:8020/x", "127.0.0.1:50070 /x"),
        (ONE, "hdfs://127.0.0.1/x", "127.0.0.1:50070 /x"),
        (ONE, "webhdfs://127.0.0.2/x", "127.0.0.2:9870 /x"),
        (ONE | PAIR, "hdfs://pair:8020/x", "127.0.0.3:9870 127.0.0.4:9870 /x"),
        (ONE | PAIR, "webhdfs://127.0.0.4:9870/x", "127.0.0.3:9870 127.0.0.4:9870 /x"),
        (ONE | ROUTERS, "hdfs://pair/x", "127.0.0.3:50071 127.0.0.4:50071 /x"),
        (ONE | {"dfs.federation.router.http-address": "0.0.0.0:1"}, "hdfs://127.0.0.2:8888/x", "127.0.0.2:1 /x"),
        (ONE | {"fs.defaultFS": "hdfs://127.0.0.1:8888"}, "/x", "127.0.0.1:50070 /x"),
        (
            {"fs.defaultFS": "viewfs:///", f"{TABLE}.default.link./user": "hdfs://127.0.0.2/u"},
            "x",
            "127.0.0.2:9870 /u/ann/x",
        ),
        (
            {
                "fs.defaultFS": "viewfs:/",
                f"{TABLE}.default.name.key": "t",
                f"{TABLE}.t.homedir": "/home",
                f"{TABLE}.t.link./home": "hdfs://127.0.0.2/all",
                f"{TABLE}.t.link./home/ann/": "hdfs://127.0.0.3/own/",
                f"{TABLE}.t.linkFallback": "hdfs://127.0.0.4/",
            },
            "x",
            "127.0.0.3:9870 /own/x",
        ),
        (ONE | {f"{TABLE}.default.linkFallback": "hdfs://127.0.0.2/"}, "viewfs:///x", "127.0.0.2:9870 /x"),
        (ONE | OVERLOADED | {f"{TABLE}.127.0.0.1.link./d": "hdfs://127.0.0.2/e"}, "/d/x", "127.0.0.2:9870 /e/x"),
        (ONE | OVERLOADED, "/d/x", "127.0.0.1:50070 /d/x"),
    ],
)
def test_a_url_leads_to_its_own_file_system(locate, properties, url, place):
    assert locate(properties, url) == place


@pytest.mark.parametrize(
    ("properties", "url", "words"),
    [
        ({"fs.defaultFS": "hdfs://127.0.0.1:9000"}, "hdfs://127.0.0.1:9001/x", "none at 127.0.0.1:9001.*webhdfs://"),
        ({"fs.defaultFS": "hdfs://0.0.0.0:9000"}, "/x", "Set fs.defaultFS or dfs.namenode.http-address"),
        (ONE | {"dfs.nameservices": "far"}, "hdfs://far/x", "Set dfs.namenode.rpc-address.far"),
        ({"fs.defaultFS": "hdfs:///"}, "/x", "fs.defaultFS is 'hdfs:///'"),
        (ONE, "viewfs://t/x", f"Set {TABLE}.t.link.PATH"),
        (ONE | OVERLOADED | {f"{TABLE}.path": "hdfs:///tables"}, "/x", "Copy the table from hdfs:///tables"),
        (
            ONE
            | {
                f"{TABLE}.t.linkRegex.^/(?&lt;n>\\w+)": "hdfs://127.0.0.2/$n",
                f"{TABLE}.t.linkFallback": "hdfs://127.0.0.1/",
            },
            "viewfs://t/x",
            "does not follow",
        ),
    ],
)
def test_where_no_host_is_known_the_key_is_named(locate, properties, url, words):
    with pytest.raises(InvalidInput, match=words):
        locate(properties, url)


@pytest.mark.parametrize("variable", ["HADOOP_CONF_DIR", "YARN_CONF_DIR", "HADOOP_HOME", "HADOOP_PREFIX"])
def test_each_of_hadoops_variables_leads_to_yarn(tmp_path, monkeypatch, variable):
    folder = write_xml(tmp_path / "etc/hadoop/core-site.xml", ONE).parent
    yarn = {"yarn.resourcemanager.address": "127.0.0.2:8032", "yarn.resourcemanager.webapp.address": "0.0.0.0:8088"}
    write_xml(folder / "yarn-site.xml", yarn)
    monkeypatch.delenv("HADOOP_CONF_DIR")
    monkeypatch.setenv(variable, str(folder if variable.endswith("DIR") else tmp_path))
    assert Client().location == "YARN at http://127.0.0.2:8088"


def test_a_site_with_no_resource_manager_is_not_taken_for_localhost(tmp_path):
    write_xml(tmp_path / "core-site.xml", ONE)
    write_xml(tmp_path / "yarn-site.xml", {})
    with pytest.raises(InvalidInput, match=r"Set yarn\.resourcemanager\.hostname"):
        Client(hadoop_conf_dir=tmp_path)
