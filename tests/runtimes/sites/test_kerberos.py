"""A cluster as most are: Kerberos and encrypted RPC, with no Services API, Services jars or ZooKeeper."""

import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import data, events, pipelines, schedules
from tests.support.parts import conda_env, shared_cluster
from tests.support.scenarios import after
from tests.support.tour import take_tour
from tests.support.user import Started, User, unique, until

pytestmark = pytest.mark.cluster
NO_TICKET = {"KRB5CCNAME": "FILE:/nonexistent"}


@pytest.fixture(scope="module")
def cluster():
    variation = {"kerberos": True, "services_api": False, "settings": {"hadoop.rpc.protection": "privacy"}}
    with shared_cluster("SUBMARINE_TEST_KERBEROS_CLUSTER", **variation) as started:
        yield started


@pytest.fixture
def alice(cluster, tmp_path):
    return User(tmp_path, cluster.environment() | {"HADOOP_USER_NAME": "not-the-principal"})


def test_a_ticket_is_enough(cluster, alice):
    name = take_tour(alice)
    said = alice.job("told", "true").ok().err
    assert "HDFS token lasts until" in said and "submarine renew" in said
    assert name.encode() in cluster.yarn("app", "-list", "-appStates", "ALL").stdout
    first_run = re.search(
        rf"(application_\S+)\s+{name}", cluster.yarn("app", "-list", "-appStates", "FINISHED").stdout.decode()
    )
    until(lambda: b"stdout.txt" in cluster.yarn("logs", "-applicationId", first_run[1]).stdout, "yarn logs")


def test_a_keytab_is_enough_and_leaves_no_trace(cluster, alice):
    alice.env |= NO_TICKET
    login = ["--keytab", cluster.keytab("bob"), "--principal", cluster.principal("bob")]
    alice.write("write.py", events.WRITER)
    command = f"cmp $KRB5_CLIENT_KTNAME {login[1]} && (echo 5; {after('go')}) | {sys.executable} $SPOT/write.py"
    board = ["--tensorboard", "--env", f"PATH={sys.prefix}/bin:/usr/bin:/bin", *events.OFTEN]
    job = Started(alice, "keytab", command, *login, "--distribute_keytab", "--verbose", *board, resources="memory=1G")
    url = until(lambda: re.search(r"http://\S+/$", alice.run("get", job.name, *login).out, re.MULTILINE), "TensorBoard")
    events.await_scalars(url[0], {".": [5]})

    def stored():
        folder = f"/user/bob/submarine/jobs/{job.name}"
        words = [cluster.hadoop_home / "bin/hadoop", "fs", "-ls", "-R", folder]
        return subprocess.check_output(words, env=alice.env | cluster.environment("bob"), text=True, timeout=120)

    assert re.search(r"-rw------- .*/keytab\n", stored())
    alice.write("go")
    assert "HDFS token lasts until" not in job.result().ok().err, "it renews its tokens by itself"
    assert not re.search(r"delegation=|Negotiate|BEGIN .*KEY", job.result().err)
    assert "keytab\n" not in stored()
    assert alice.get(job.name, *login)["user"] == "bob"


@pytest.mark.variation
def test_a_scheduler_needs_a_keytab_and_takes_it_away_when_it_leaves(cluster, alice):
    unhosted = schedules.create(alice, "unhosted", "@yearly", "true").ok()
    assert all(word in unhosted.err for word in ("needs --keytab", "cron tick", "cron serve"))
    alice.run("cron", "delete", "unhosted").ok()
    with schedules.firing(alice, 20, "--keytab", cluster.keytab("alice"), "--principal", cluster.principal("alice")):
        pass

    def stored():
        words = [cluster.hadoop_home / "bin/hadoop", "fs", "-ls", "-R", "/user/alice/submarine/cron"]
        return subprocess.check_output(words, env=alice.env | {"HADOOP_USER_NAME": "alice"}, text=True, timeout=120)

    until(lambda: "/submarine_site" not in stored(), "the scheduler to remove its keytab")


def test_each_fault_of_the_login_has_its_own_message(cluster, alice):
    cluster.kinit("alice", alice.folder / "short", lifetime="1s")
    alice.run("list", env=NO_TICKET).refused(3, "no Kerberos ticket", "kinit")
    alice.run("list", "--keytab", cluster.keytab("bob"), "--principal", "eve").refused(3, "Cannot log in as eve")
    alice.run("list", "--keytab", "x").refused(2, "go together")
    alice.write("broken/requests_gssapi.py", "raise ImportError")
    alice.run("list", env={"PYTHONPATH": f"{alice.folder}/broken"}).refused(3, "`kerberos` extra")
    time.sleep(2)
    alice.run("list", env={"KRB5CCNAME": f"FILE:{alice.folder}/short"}).refused(3, "has expired")
    assert re.match(r"FAIL +login: +You have no Kerberos ticket", alice.run("check", env=NO_TICKET).out)
    alice.job("j", "true", "--conf", "submarine.yarn.submit=services").refused(1, "Services API off")


def test_a_ticket_is_enough_for_a_chain_and_no_client_has_to_stay(alice):
    pipelines.assert_three_jobs_chain(alice)


@pytest.mark.variation
def test_three_schedules_chain(cluster, alice):
    login = "--keytab", cluster.keytab("alice"), "--principal", cluster.principal("alice")
    pipelines.assert_three_schedules_chain(alice, *login)


def test_a_token_file_is_enough_as_under_oozie(cluster, alice):
    """The tokens are those of a launcher: one for HDFS and one for YARN, both renewed by the ResourceManager."""
    fetch = """if True:
        import sys
        from submarine_py import Client
        from submarine_py.common.files import tokens
        issuer = Client()._runtime._tokens
        held = {**issuer.fetch([], None), **(issuer.for_resource_manager() if sys.argv[2:] else {})}
        by_alias = {service.encode(): tokens.from_url_form(token) for service, token in held.items()}
        open(sys.argv[1], "wb").write(tokens.encode_file(by_alias))"""
    for words in (["hdfs-only"], ["tokens", "and YARN's"]):
        subprocess.run([sys.executable, "-c", fetch, *words], env=alice.env, cwd=alice.folder, check=True, timeout=120)
    with_ticket = dict(alice.env)
    alice.env |= NO_TICKET | {"HADOOP_TOKEN_FILE_LOCATION": f"{alice.folder}/tokens"}
    first, second = unique("first"), unique("second")
    pipelines.step(alice, first, f"{after('go')}; echo rows > $SUBMARINE_OUTPUT_DIR/rows").ok()
    words = (
        "run",
        "--name",
        second,
        "--key",
        "k",
        *pipelines.small(alice),
        "--data",
        f"job:{first}:in",
        "cat in/rows; exit 5",
    )
    waiting = alice.start(*words)
    until(lambda: "Waiting for the end" in alice.run("get", second).out, "the second job's master")
    alice.write("go")
    assert (waiting.result().code, waiting.result().out) == (5, "rows\n")
    assert alice.run("get", first, "-o", "json", env=with_ticket).json()["user"] == alice.get(first)["user"] == "alice"
    alice.run(*words, env={"HADOOP_TOKEN_FILE_LOCATION": "hdfs-only"}).refused(3, "has no RM_DELEGATION_TOKEN", "kinit")
    alice.run("list", env={"HADOOP_TOKEN_FILE_LOCATION": "missing"}).refused(3, "Cannot read the token file missing")


def test_check(alice):
    findings = {f["name"]: f for f in alice.run("check", "--run", "-o", "json").json()}
    assert [name for name, finding in findings.items() if finding["level"] != "ok"] == ["long jobs", "Docker"]
    assert "yarn.resourcemanager.proxy-user-privileges.enabled" in findings["long jobs"]["message"]
    assert "direct" in findings["submit route"]["message"]
    assert "attach and logs work" in findings["test job"]["message"]


def test_data_comes_with_the_jobs_token(alice):
    data.start_sharded(alice)()


@pytest.mark.variation
def test_libraries_read_and_write_hdfs_with_no_java(alice):
    root = data.store(alice, {"rows.csv": "x,y\n1,2\n2,4\n3,6\n"})
    command = f"env -u JAVA_HOME PATH={conda_env('data')}/bin python libraries_on_hdfs.py {root}"
    script = Path(__file__).with_name("libraries_on_hdfs.py")
    # Its offline mode would refuse hdfs:// too, so each call that it makes by itself is turned off.
    quiet = "HF_UPDATE_DOWNLOAD_COUNTS=0", "HF_HUB_DISABLE_TELEMETRY=1", "HF_ENDPOINT=http://127.0.0.1:9"
    offline = [f"--env={each}" for each in quiet]
    job = Started(alice, "libraries", command, "--localization", script, *offline, resources="memory=2G")
    job.result().ok()
    assert re.findall("step . after .", alice.run("logs", job.name).out) == [f"step {n} after 1" for n in (1, 2, 3)]
