"""Kerberised clusters whose settings get in a job's way."""

import re
import time

import psutil
import pytest

from tests.support import schedules
from tests.support.scenarios import FOREVER, ME, after
from tests.support.user import Started, unique, until

pytestmark = pytest.mark.variation


def test_a_job_saves_and_stops_before_its_tokens_end_unless_a_client_waits_on_it(site):
    token = "dfs.namenode.delegation.token"
    cluster, alice = site(
        kerberos=True, settings={f"{token}.max-lifetime": "120000", f"{token}.renew-interval": "120000"}
    )
    save = "echo weights | tee $SUBMARINE_OUTPUT_DIR/model"
    routes = {route: ("--conf", f"submarine.yarn.submit={route}") for route in ("direct", "services")}
    at_sigterm = f"trap '{save}; exit' TERM; {FOREVER}"
    alone = [Started(alice, "alone", at_sigterm, *flags, workers=2, wait=False) for flags in routes.values()]
    watched = [Started(alice, "watched", f"{after('expired')}; {save}", *flags) for flags in routes.values()]
    keytab = ["--keytab", cluster.keytab("alice"), "--principal", cluster.principal("alice"), "--distribute-keytab"]
    watched += [Started(alice, "keytab", f"{after('expired')}; {save}", *routes["services"], *keytab, wait=False)]
    for job in alone + watched:
        alice.await_state(job.name, "RUNNING")
    time.sleep(125)
    alice.write("expired")
    assert [job.ending()[:2] for job in alone] == [("FAILED", "tokens_ended")] * 2
    for job in watched:
        alice.run("wait", job.name).ok()
    for job in alone + watched:
        job.result().ok()
        alice.run("download", job.name).ok()
        assert alice.evidence(f"{job.name}/model") == "weights"
    for job in watched:
        # YARN cannot aggregate these logs, and deletes them from the node all the same.
        number = alice.show(job.name)["applicationId"]
        until(lambda number=number: not list(cluster.folder.glob(f"node/logs/{number}")), "the node's logs to go")
        assert alice.run("logs", job.name).ok().out == "weights\n"


@pytest.mark.timeout(900)
def test_jobs_save_and_replace_a_container_after_three_token_lifetimes(site):
    token = "dfs.namenode.delegation.token"
    short = {f"{token}.max-lifetime": "120000", f"{token}.renew-interval": "120000"}
    cluster, alice = site(kerberos=True, settings=short)
    keytab = ["--keytab", cluster.keytab("alice"), "--principal", cluster.principal("alice"), "--distribute-keytab"]
    save = f"echo $SUBMARINE_ATTEMPT >> $SUBMARINE_OUTPUT_DIR/{ME}; echo $PPID > $SPOT/$SUBMARINE_JOB.{ME}"
    command = f"{after('late')}; {save}; [ $SUBMARINE_ATTEMPT = 2 ] || {FOREVER}"
    flags = ("--retry", 1, "--conf", "submarine.outputs.interval-seconds=1")
    renewed = Started(alice, "renewed", command, *flags, workers=2, wait=False)
    by_itself = Started(alice, "keytab", command, *flags, *keytab, workers=2)
    for job in (renewed, by_itself):
        alice.await_state(job.name, "RUNNING")
    began, first_end = time.time(), alice.get(renewed.name)["tokensEndTimestamp"]
    assert began < first_end <= began + 120
    assert f"Run `submarine renew {renewed.name}` before then" in alice.run("get", renewed.name).ok().err
    assert not alice.run("get", by_itself.name).ok().err

    while time.time() < began + 3 * 120:
        said = alice.run("renew", renewed.name, "--verbose").ok()
        assert said.out.startswith(f"The tokens of {renewed.name} last until") and "token=" not in said.err
        time.sleep(40)
    assert f"The tokens of {renewed.name} last until" in alice.run("renew", "--all").ok().out
    alice.write("late")

    def is_saved(job):
        folder = unique("early")
        return alice.run("download", job.name, folder).code == 0 and (alice.folder / folder / "worker-0").exists()

    for job in (renewed, by_itself):
        until(lambda job=job: is_saved(job), "a copy", 60)
        psutil.Process(int(alice.evidence(f"{job.name}.worker-0"))).parent().kill()
    for job in (renewed, by_itself):
        alice.run("wait", job.name).ok()
        alice.run("download", job.name).ok()
        assert alice.evidence(f"{job.name}/worker-0").split() == ["1", "2"]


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
