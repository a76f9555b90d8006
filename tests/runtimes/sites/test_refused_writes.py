"""Sites whose ResourceManager takes no submits on its web port."""

import http.server
import re
import threading
import time

import pytest
import requests

from tests.support import hadoop
from tests.support.parts import write_xml
from tests.support.relay import unused_port
from tests.support.scenarios import FOREVER, after
from tests.support.tour import take_tour
from tests.support.user import Started, User, until

STATIC_USER = "org.apache.hadoop.http.lib.StaticUserWebFilter"
FILTERS = "hadoop.http.filter.initializers"


def route_by_check(user):
    return re.search(r"(\w+) +submit route: +(.*)", user.run("check").out).groups()


def assert_killed_over_rpc(cluster, user):
    """A job whose master never starts has nobody to ask, so `stop` must kill its application."""
    holder = Started(user, "holder", FOREVER, "--queue", "tiny", resources="memory=1920M")
    user.await_state(holder.name, "RUNNING")
    queued = Started(user, "queued", "true", "--queue", "tiny", wait=False)
    queued.result().ok()
    assert "KILLED: Stopped by alice" in user.run("stop", queued.name).ok().out
    assert hadoop.applications_named(cluster, queued.name)[0]["finalStatus"] == "KILLED"
    user.run("delete", holder.name).ok()


@pytest.mark.cluster
def test_a_read_only_web_port(cluster, tmp_path):
    class ReadOnly(http.server.BaseHTTPRequestHandler):
        """As a server that allows only GET and HEAD, which stock Hadoop has no setting for."""

        def do_GET(self):
            reply = requests.get(cluster.rm_url + self.path, headers={"Accept": "application/json"}, timeout=60)
            self.send_response(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

        def do_POST(self):
            self.send_error(405)

        do_PUT = do_DELETE = do_POST

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), ReadOnly) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = {hadoop.address(cluster.rm_url): f"localhost:{server.server_port}"}
        alice = User(tmp_path, cluster.environment() | hadoop.configuration_with(cluster, tmp_path / "conf", address))
        good = Started(alice, "good", "true", "--queue", "research")
        assert "Route: direct" in good.result().ok().err
        (application,) = hadoop.applications_named(cluster, good.name)
        assert (application["user"], application["queue"]) == ("alice", "root.research")
        assert route_by_check(alice)[0] == "OK" and "HTTP 405" in route_by_check(alice)[1]
        alice.job("j", "true", resources="memory=1G,gpu=1").refused(2, "no resource type yarn.io/gpu")
        assert_killed_over_rpc(cluster, alice)

        write_xml(
            alice.home / "submarine.xml", {"yarn.resourcemanager.address": (closed := f"localhost:{unused_port()}")}
        )
        alice.job("j", "true").refused(3, "HTTP 405", closed, "as alice", "yarn.resourcemanager.address")
        assert route_by_check(alice)[0] == "FAIL"
        server.shutdown()


@pytest.mark.variation
def test_submissions_turned_off_with_signed_rpc_and_keys_that_roll_over(site):
    roll_over = "master-key-rolling-interval-secs"
    settings = {
        "yarn.webapp.enable-rest-app-submissions": False,
        "hadoop.rpc.protection": "integrity",
        # A new key replaces the old after 1.5 times the expiry, and may come at most every 3 times that.
        "yarn.am.liveness-monitor.expiry-interval-ms": 10_000,
        f"yarn.resourcemanager.am-rm-tokens.{roll_over}": 31,
        "yarn.nm.liveness-monitor.expiry-interval-ms": 10_000,
        f"yarn.resourcemanager.nm-tokens.{roll_over}": 31,
        f"yarn.resourcemanager.container-tokens.{roll_over}": 31,
        "yarn.resourcemanager.recovery.enabled": True,
        "yarn.resourcemanager.store.class": "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore",
        "hadoop.zk.address": "${hadoop.registry.zk.quorum}",
    }
    cluster, alice = site(settings=settings)
    holder = Started(alice, "holder", f"echo > $SPOT/up; {after('go')}", "--queue", "tiny", resources="memory=1G")
    alice.evidence("up")
    began = time.monotonic()
    waiter = Started(alice, "waiter", "true", "--queue", "tiny", workers=2, resources="memory=512M")
    take_tour(alice)
    assert "yarn.webapp.enable-rest-app-submissions" in route_by_check(alice)[1]
    services = Started(alice, "services", "true", "--conf", "submarine.yarn.submit=services")
    assert "Route: services" in services.result().ok().err

    # A connection outlives its token, so only a new one shows that the master has taken the next.
    until(lambda: time.monotonic() > began + 80, "the first keys to be given up")
    cluster.restart("resourcemanager")
    alice.write("go")
    for job in (holder, waiter):
        job.result().ok()
        assert hadoop.final_status(cluster, job.name) == "SUCCEEDED"


@pytest.mark.variation
def test_a_web_port_that_takes_everyone_for_dr_who(site):
    cors = "org.apache.hadoop.security.HttpCrossOriginFilterInitializer"
    acl = {"hadoop.security.authorization": True, "security.applicationclient.protocol.acl": "alice"}
    cluster, alice = site(settings={FILTERS: f"{STATIC_USER},{cors}", **acl})
    name = take_tour(alice)
    assert {application["user"] for application in hadoop.applications_named(cluster, name)} == {"alice"}
    assert "takes every caller for dr.who" in route_by_check(alice)[1]
    assert re.search(f"WARN +caller: .*dr.who.*{FILTERS}", alice.run("check").out)
    alice.job("j", "true", env=cluster.environment("bob")).refused(
        3, FILTERS, "localhost:", "simple login of bob", "security.applicationclient.protocol.acl"
    )


@pytest.mark.variation
def test_kerberos_with_no_web_login(site):
    settings = {FILTERS: STATIC_USER, "hadoop.rpc.protection": "integrity"}
    cluster, alice = site(kerberos=True, services_api=False, settings=settings)
    assert hadoop.rm(cluster, "/ws/v1/cluster/apps/new-application", "POST").status_code == 403
    take_tour(alice)
    assert "takes every caller for dr.who" in route_by_check(alice)[1]
    assert_killed_over_rpc(cluster, alice)
    keytab = ("--keytab", cluster.keytab("bob"), "--principal", cluster.principal("bob"))
    alice.job("by-keytab", "true", *keytab, env={"KRB5CCNAME": "FILE:/nonexistent"}).ok()

    write_xml(alice.home / "submarine.xml", {"yarn.resourcemanager.principal": cluster.principal("hdfs")})
    alice.job("j", "true").refused(3, "Kerberos login of alice", "calls itself yarn/", "yarn.resourcemanager.principal")
