"""Kerberised clusters whose settings get in a job's way."""

import re
import time

import psutil
import pytest

from tests.support import schedules
from tests.support.scenarios import FOREVER, ME, after
from tests.support.user import Started, unique, until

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


@pytest.mark.timeout(900)
def test_jobs_save_and_replace_a_container_after_three_token_lifetimes(site):
    token = "dfs.namenode.delegation.token"
    short = {f"{token}.max-lifetime": "120000", f"{token}.renew-interval": "120000"}
    cluster, alice = site(kerberos=True, settings=short)
    keytab = ["--keytab", cluster.keytab("alice"), "--principal", cluster.principal("alice"), "--distribute-keytab"]
    save = f"echo $SUBMARINE_ATTEMPT >> $SUBMARINE_OUTPUT_DIR/{ME}; echo $PPID > $SPOT/$SUBMARINE_JOB.{ME}"
    command = f"{after('late')}; {save}; [ $SUBMARINE_ATTEMPT = 2 ] || {FOREVER}"
    flags = ("--retry", 1, "--conf", "submarine.outputs.interval-seconds=1")
    renewed = Started(alice, "renewed", command, *flags, workers=2)
    by_itself = Started(alice, "keytab", command, *flags, *keytab, workers=2)
    lapsed = Started(alice, "lapsed", f"{after('later')}; {save}", *flags)
    services = Started(alice, "services", after("late"))
    for job in (renewed, by_itself, lapsed, services):
        alice.await_state(job.name, "RUNNING")
    began, first_end = time.time(), alice.get(renewed.name)["tokensEndTimestamp"]
    assert began < first_end <= began + 120
    assert f"Run `submarine renew {renewed.name}` before then" in alice.run("get", renewed.name).ok().err
    assert not alice.run("get", by_itself.name).ok().err
    alice.run("renew", services.name).refused(2, "Hadoop's service master")

    while time.time() < began + 3 * 120:
        said = alice.run("renew", renewed.name, "--verbose").ok()
        assert said.out.startswith(f"The tokens of {renewed.name} last until") and "token=" not in said.err
        time.sleep(40)
    assert "tokens have ended" in alice.run("get", lapsed.name).ok().err
    alice.run("renew", renewed.name).ok()
    alice.write("late")

    def is_saved(job):
        folder = unique("early")
        return alice.run("download", job.name, folder).code == 0 and (alice.folder / folder / "worker-0").exists()

    for job in (renewed, by_itself):
        until(lambda job=job: is_saved(job), "a copy", 60)
        psutil.Process(int(alice.evidence(f"{job.name}.worker-0"))).parent().kill()
    for job in (renewed, by_itself):
        job.result().ok()
        alice.run("download", job.name).ok()
        assert alice.evidence(f"{job.name}/worker-0").split() == ["1", "2"]

    # The channel reaches a master that can no longer read the store.
    assert alice.run("renew", "--all").ok().out.startswith(f"The tokens of {lapsed.name} last until")
    alice.write("later")
    lapsed.result().ok()
    services.result()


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
