"""Faults that are not the job's: each has its own message."""

import re
import subprocess

import pytest

from tests.support import hadoop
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


def test_check_says_what_to_change(new_user):
    result = new_user("carol").run("check", "-n", "nope")
    assert result.code == 1
    assert re.search(r"WARN +login: +carol, with no Kerberos", result.out)
    assert re.search(r"OK +submit route: +direct, and the Services API for `job run`", result.out)
    assert re.search(r"FAIL +queue: .*Use one of", result.out)
    assert re.search(r"FAIL +store: .*home folder", result.out)
