"""Kerberised clusters whose settings get in a job's way."""

import re
import time

import pytest

from tests.support import schedules
from tests.support.scenarios import after
from tests.support.user import Started, until

pytestmark = pytest.mark.variation


def test_jobs_that_outlive_their_token_report_their_true_end(site):
    token = "dfs.namenode.delegation.token"
    _, alice = site(kerberos=True, settings={f"{token}.max-lifetime": "120000", f"{token}.renew-interval": "120000"})
    rarely = ("--conf", "submarine.outputs.interval-seconds=3600")
    late = after("expired")
    jobs = [
        Started(alice, "early", f"sleep 30; echo weights > $SUBMARINE_OUTPUT_DIR/model; {late}", *rarely, workers=2),
        Started(alice, "unsaved", f"{late}; echo weights > $SUBMARINE_OUTPUT_DIR/model"),
        Started(alice, "crash", f"{late}; exit $((SUBMARINE_INDEX * 3))", workers=3),
    ]
    for job in jobs:
        alice.await_state(job.name, "RUNNING")
    time.sleep(125)
    alice.write("expired")
    assert [job.result().code for job in jobs] == [0, 1, 1]
    assert [job.ending() for job in jobs[1:]] == [
        ("FAILED", "outputs_not_saved", "master-0", None),
        ("FAILED", "task_failed", "worker-1", 3),
    ]
    assert "delegation token has expired" in alice.run("get", jobs[1].name).out
    alice.run("download", jobs[0].name, "got").ok()
    assert alice.evidence("got/model") == "weights"


def test_a_scheduler_hands_over_before_its_token_expires(site):
    token = "dfs.namenode.delegation.token"
    short = {f"{token}.max-lifetime": "120000", f"{token}.renew-interval": "120000"}
    cluster, alice = site(kerberos=True, services_api=False, settings=short)
    login = ["--keytab", cluster.keytab("alice"), "--principal", cluster.principal("alice")]
    schedules.create(alice, "late", "@every 130s", schedules.NOTE, *login).ok()
    assert len(until(lambda: schedules.runs(alice), "a run after the first token's end")) == 1
    ended = cluster.yarn("app", "-list", "-appStates", "FINISHED").stdout.decode()
    assert re.search(r"submarine-scheduler-1\s.*SUCCEEDED", ended)


def test_a_missing_proxy_user_is_explained_and_can_be_done_without(site):
    _, alice = site(kerberos=True, settings={"hadoop.proxyuser.yarn.groups": "nobody"})
    alice.job("j", "true").refused(3, "not allowed to impersonate", "submarine.yarn.submit=direct")
    alice.job("j", "true", "--conf", "submarine.yarn.submit=direct").ok()
