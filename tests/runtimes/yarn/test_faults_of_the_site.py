"""Faults that are not the job's: each has its own message."""

import re
import subprocess

import pytest

from tests.support import hadoop
from tests.support.parts import write_xml
from tests.support.relay import unused_port
from tests.support.user import unique

pytestmark = pytest.mark.cluster


def test_a_full_quota(cluster, new_user):
    name = unique("full")
    hadoop.make_home(cluster, name)
    hadoop.hdfs(cluster, f"/user/{name}", "SETQUOTA", "PUT", cluster.superuser, storagespacequota=1).raise_for_status()
    new_user(name).job("j", "true").refused(1, "quota", "Delete files")
    assert hadoop.names_in(cluster, f"/user/{name}/submarine/cache", user=name) == []


def test_safe_mode(cluster, alice):
    def set_safe_mode(action):
        words = [cluster.hadoop_home / "bin/hadoop", "dfsadmin", "-safemode", action]
        subprocess.run(words, env=alice.env | cluster.environment(cluster.superuser), check=True, timeout=120)

    set_safe_mode("enter")
    try:
        alice.job("j", "true").refused(3, "safe mode")
        alice.run("list").ok()
    finally:
        set_safe_mode("leave")


def test_a_broken_proxy_variable_is_named(alice):
    alice.run("list", env={"http_proxy": f"http://127.0.0.1:{unused_port()}"}).refused(3, "proxy in http_proxy")


def test_a_class_path_without_the_master_names_the_setting_that_mends_it(cluster, alice):
    jars = [
        f"{cluster.hadoop_home}/share/hadoop/{part}"
        for part in ("common/*", "common/lib/*", "hdfs/*", "hdfs/lib/*", "yarn/lib/*")
    ]
    *_, core = cluster.hadoop_home.glob("share/hadoop/yarn/hadoop-yarn-services-core*")
    jars += [str(jar) for jar in core.parent.glob("*.jar") if jar != core]
    write_xml(
        alice.home / "submarine.xml",
        {
            "yarn.application.classpath": ",".join(["$HADOOP_CONF_DIR", *jars]),
            "yarn.service.classpath": "none",
            # With registry DNS, the direct route starts Hadoop's master.
            "hadoop.registry.dns.domain-name": "cluster.invalid",
        },
    )
    mended = alice.start_job(unique("mended"), "true", "--conf", f"submarine.yarn.services-jar={core}")
    assert "Set submarine.yarn.services-jar" in alice.job(unique("lacking"), "true").err
    mended.result().ok()


def test_check_says_what_to_change(new_user):
    result = new_user("carol", "auto").run("check", "-n", "nope")
    assert result.code == 1
    assert re.search(r"WARN +login: +carol, with no Kerberos", result.out)
    assert re.search(r"OK +submit route: +the Services API", result.out)
    assert re.search(r"FAIL +queue: .*Use one of", result.out)
    assert re.search(r"FAIL +store: .*home folder", result.out)
