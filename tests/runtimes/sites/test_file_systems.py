"""Two HDFS clusters, an encrypted home, and HttpFS, with and without Kerberos."""

import re
from unittest import mock

import pytest

from submarine_py import Client
from submarine_py.common.files import tokens
from tests.cluster import web
from tests.support import hadoop
from tests.support.parts import shared_cluster, write_xml
from tests.support.relay import unused_port
from tests.support.scenarios import FOREVER, after
from tests.support.tour import take_tour
from tests.support.user import Started, User, unique, until

pytestmark = pytest.mark.variation
JAVA = "$JAVA_HOME/bin/java -Xmx200m -XX:TieredStopAtLevel=1 org.apache.hadoop.fs.FsShell"
DIRECT = ("--conf", "submarine.yarn.submit=direct")


@pytest.fixture(scope="module")
def secure():
    with shared_cluster("SUBMARINE_TEST_KMS_CLUSTER", kerberos=True, kms=True, httpfs=True) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def second_secure(secure):
    variation = {"kerberos": True, "hdfs_only": True, "realm_of": str(secure.folder)}
    with shared_cluster("SUBMARINE_TEST_SECOND_CLUSTER", **variation) as cluster:
        yield cluster


@pytest.fixture(params=["simple", "kerberos"])
def two(request):
    if request.param == "kerberos":
        yield request.getfixturevalue("secure"), request.getfixturevalue("second_secure")
    else:
        with shared_cluster(hdfs_only=True) as second:
            yield request.getfixturevalue("cluster"), second


def describe(user, second, **more):
    keys = {"rpc-address": second.namenode_address, "http-address": hadoop.address(second.namenode_url)}
    site = {"dfs.nameservices": "second"} | {f"dfs.namenode.{key}.second": value for key, value in keys.items()}
    write_xml(user.home / "submarine.xml", site | more)
    return f"hdfs://{second.namenode_address}/user/alice"


def put(cluster, user, path, text):
    cluster.hadoop("fs", "-put", str(user.write(unique("put"), text)), path)


def test_a_job_reads_one_hdfs_and_writes_another(two, tmp_path):
    first, second = two
    alice, name = User(tmp_path, first.environment()), unique("in")
    for cluster, text in ((first, "first\n"), (second, "second\n")):
        put(cluster, alice, f"/user/alice/{name}", text)
    by_web = Started(
        alice,
        "web",
        "cp x $SUBMARINE_OUTPUT_DIR",
        *("--localization", f"hdfs:///user/alice/{name}:x"),
        *("--checkpoint_path", f"webhdfs://{hadoop.address(second.namenode_url)}/user/alice/{name}-web"),
    )
    by_web.result().ok()
    there, read = describe(alice, second), f"{JAVA} -cat %input_path% > $SUBMARINE_OUTPUT_DIR/x"
    flags = ("--input_path", f"/user/alice/{name}", "--checkpoint_path", f"{there}/{name}-out")
    writes = Started(alice, "writes", read, *flags, resources="memory=1G")
    flags = ("--input_path", f"{there}/{name}", "--localization", f"{there}/{name}:y")
    reads = Started(alice, "reads", f"{read}; cat y >> $SUBMARINE_OUTPUT_DIR/x", *flags, resources="memory=1G")
    for job in (writes, reads):
        assert ("Route: direct" in job.result().ok().err) == first.variation.kerberos
    assert second.hadoop("fs", "-cat", f"{name}-out/x", f"{name}-web/x") == "first\nfirst\n"
    for job, text in ((writes, "first"), (reads, "second\nsecond")):
        alice.run("download", job.name).ok()
        assert alice.evidence(f"{job.name}/x") == text


def test_a_url_of_the_second_hdfs_never_reaches_the_first(cluster, tmp_path, client_of):
    alice, path = User(tmp_path, cluster.environment()), f"/user/alice/{unique('same')}"
    with shared_cluster(hdfs_only=True) as second:
        there = describe(alice, second).removesuffix("/user/alice") + path
        files = client_of(alice).data.file_system()
        files.pipe({f"{path}/a": b"first", f"{there}/a": b"second"})
        with files.open(f"{there}/a") as file:
            assert (file.read(), files.cat_file(f"{there}/a")) == (b"second", b"second")
        files.mv(f"{there}/a", f"{there}/b")
        assert files.glob(f"{there}/*") == [f"{there}/b"]
        files.rm(there, recursive=True)
        assert not files.exists(there) and files.cat(f"{path}/*") == {f"{path}/a": b"first"}


def test_each_token_is_renewed_and_goes_only_to_its_issuer(secure, second_secure, tmp_path):
    alice = User(tmp_path, secure.environment())
    out = ("--checkpoint_path", f"{describe(alice, second_secure)}/{unique('out')}")
    services = ("--conf", "submarine.yarn.submit=services")
    alice.job("j", "true", *out, *services).refused(2, "no token for a checkpoint path or data on a second HDFS")
    keytab = ("--keytab", secure.keytab("alice"), "--principal", secure.principal("alice"), "--distribute_keytab")
    job = Started(
        alice, "tokens", f"cp $HADOOP_TOKEN_FILE_LOCATION $SPOT/held; echo > $SPOT/up; {after('go')}", *out, *keytab
    )
    alice.evidence("up")
    held = {token.service.decode(): token for _, token in tokens.parse_file((tmp_path / "held").read_bytes())}
    assert sorted(token.kind for token in held.values()) == [tokens.HDFS_KIND, tokens.HDFS_KIND, tokens.KMS_KIND]
    alice.await_state(job.name, "RUNNING")
    assert alice.run("renew", job.name).ok().err == ""
    alice.write("go")
    assert "Cannot get tokens" not in job.result().ok().err
    for cluster in (secure, second_secure):
        assert "can't be found in cache" not in (cluster.folder / "logs/namenode.log").read_text()


def test_a_file_system_that_yarn_cannot_renew_or_the_client_cannot_reach(secure, second_secure, tmp_path):
    alice = User(tmp_path, secure.environment())
    pair = {"dfs.ha.namenodes.far": "a,b", "dfs.nameservices": "far"}
    for each in "ab":
        pair[f"dfs.namenode.rpc-address.far.{each}"] = second_secure.namenode_address
        pair[f"dfs.namenode.http-address.far.{each}"] = hadoop.address(second_secure.namenode_url)
    write_xml(alice.home / "submarine.xml", pair)
    flags = ("--checkpoint_path", f"hdfs://far:8020/user/alice/{unique('far')}")
    flags += ("--input_path", f"webhdfs://localhost:{unused_port()}/data")
    said = alice.job(unique("far"), "touch $SUBMARINE_OUTPUT_DIR/x", *flags).ok().err
    assert "will not renew the token for ha-hdfs:far" in said and "gets no token for 127.0.0.1:" in said


def token_counts(cluster):
    """How many the NameNode has ever made, counting one for this, and how many are live."""
    url = f"{cluster.namenode_url}/webhdfs/v1/?op=GETDELEGATIONTOKEN"
    live = web.json_or_empty(cluster._plan, f"{cluster.namenode_url}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystem")
    token = tokens.from_url_form(web.json_or_empty(cluster._plan, url)["Token"]["urlString"])
    reader = tokens._Reader(token.identifier[1:])
    *_, number = reader.field(), reader.field(), reader.field(), reader.number(), reader.number(), reader.number()
    return number, live["beans"][0]["CurrentTokensCount"]


def test_a_client_that_waits_takes_one_token_and_gives_it_back(secure, tmp_path):
    alice = User(tmp_path, secure.environment())
    job = Started(alice, "long", FOREVER, *DIRECT, wait=False)
    job.result().ok()
    alice.await_state(job.name, "RUNNING")
    made, live = token_counts(secure)
    said = alice.run("wait", job.name, "--timeout", "5s", "--verbose").err
    made_since, live_since = token_counts(secure)
    assert (made_since - made, live_since - live <= 1) == (2, True)
    # An open is the one request that goes on to a DataNode.
    opened = [line for line in said.splitlines() if "/webhdfs/" in line and secure.namenode_url not in line]
    assert len(opened) > 1 and sum("/state.json" in line for line in opened) <= 2

    with mock.patch.dict("os.environ", alice.env):
        client = Client()
        files = client._runtime.store.files
        client.status(job.name)
        files.ask("PUT", "/", "CANCELDELEGATIONTOKEN", token=files._token)
        assert client.stop(job.name).state == "KILLED"


def add_settings(path, settings):
    added = "".join(f"<property><name>{key}</name><value>{value}</value></property>" for key, value in settings.items())
    path.write_text(path.read_text().replace("</configuration>", f"{added}</configuration>"))


def test_an_encrypted_home(secure, tmp_path):
    secure.hadoop("key", "create", "homes", user=secure.superuser)
    secure.hadoop("crypto", "-createZone", "-keyName", "homes", "-path", "/user/bob", user=secure.superuser)
    bob = User(tmp_path, secure.environment("bob"))
    assert re.search(r"OK +submit route: +direct.*\nOK +tokens: .*kms://", bob.run("check").ok().out)
    bob.write("data", "secret\n")
    copy = ("cp data $SUBMARINE_OUTPUT_DIR", "--localization", "data")
    # The NameNode names the KMS to a client whose files do not.
    unaware = hadoop.configuration_with(secure, tmp_path / "conf", {"hadoop.security.key.provider.path": "not.set"})
    for job in (
        Started(bob, "inside", *copy, env=unaware),
        Started(bob, "outside", *copy, "--checkpoint_path", unique("/tmp/out")),
    ):
        job.result().ok()
        bob.run("download", job.name).ok()
        assert bob.evidence(f"{job.name}/data") == "secret"

    services = {"SUBMARINE_YARN_SUBMIT": "services"}
    assert re.search(r"WARN +submit route: .*hadoop.kms.proxyuser", bob.run("check", env=services).ok().out)
    bob.job("j", "true", env=services).refused(3, "hadoop.kms.proxyuser", "submarine.yarn.submit=auto")
    for user, is_enough in (("yarn", False), ("hdfs", True)):
        keys = {f"hadoop.kms.proxyuser.{user}.{key}": "*" for key in ("hosts", "users")}
        add_settings(secure.conf_dir / "kms-site.xml", keys)
        secure.restart("kms")
        result = bob.job("j", *copy, env=services)
        assert (result.code == 0) == is_enough
        assert is_enough or re.search("cannot use its store: .*hadoop.kms.proxyuser", result.out + result.err)
    # The KMS reads this file again within a second or two.
    add_settings(secure.conf_dir / "kms-acls.xml", {"hadoop.kms.blacklist.DECRYPT_EEK": "hdfs"})
    found = until(lambda: re.search(r"FAIL +store: .*", bob.run("check").out), "the ban", 60)
    assert "hadoop.kms.blacklist.DECRYPT_EEK" in found[0]


def test_httpfs_under_kerberos(secure, tmp_path):
    alice = User(tmp_path, secure.environment() | {"SUBMARINE_HDFS_HTTPFS_ADDRESS": secure.httpfs_url})
    take_tour(alice, *DIRECT)
    closed = {hadoop.address(secure.namenode_url): f"localhost:{unused_port()}"}
    alice.env |= hadoop.configuration_with(secure, tmp_path / "conf", closed)
    alice.job("j", "true", *DIRECT).refused(3, "token from the NameNode itself", "submit=services")
    assert re.search(r"WARN +tokens: .*NameNode itself", alice.run("check").ok().out)


def test_viewfs_as_the_default_file_system_with_logs_on_the_second(secure, second_secure, tmp_path):
    with shared_cluster(
        kerberos=True,
        realm_of=str(secure.folder),
        services_api=False,
        settings={
            "yarn.nodemanager.remote-app-log-dir": f"hdfs://{second_secure.namenode_address}/tmp/logs",
        },
    ) as cluster:
        alice = User(tmp_path, cluster.environment())
        table = {
            "fs.defaultFS": "viewfs:///",
            "fs.viewfs.mounttable.default.link./user": f"hdfs://{cluster.namenode_address}/user",
        }
        describe(alice, second_secure, **table, **{"dfs.namenode.rpc-address": cluster.namenode_address})
        alice.job("j", "echo out").ok()
        application = alice.get("j")["applicationId"]
        until(lambda: not list(cluster.folder.glob(f"node/logs/{application}")), "the node to drop its copy")
        assert application in second_secure.hadoop("fs", "-ls", "-R", "/tmp/logs/alice")
        assert alice.run("logs", "j").ok().out == "out\n"
