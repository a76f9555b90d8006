"""The site's defaults and bounds, its umask, and how much a waiting client asks of the NameNode."""

import re
import shutil
import signal
import threading
import time

import fsspec
import pytest

from submarine_py import SubmarineError
from submarine_py.common.protocol import channel
from tests.support import hadoop
from tests.support.frameworks import Submitted
from tests.support.parts import write_xml
from tests.support.scenarios import FOREVER, after
from tests.support.user import unique

pytestmark = pytest.mark.cluster


def with_site_file(cluster, user, properties, final=()):
    shutil.copytree(cluster.conf_dir, user.folder / "conf")
    write_xml(user.folder / "conf/submarine.xml", properties, final)
    user.env["HADOOP_CONF_DIR"] = str(user.folder / "conf")


def modes_below(user, path):
    listed = user.run("data", "ls", "-R", path, "-o", "json").json()
    return {each["path"].partition(f"{path}/")[2]: each["permissions"] for each in listed}


def test_the_site_gives_a_queue_and_bounds_the_running_time(cluster, alice):
    bound = "submarine.job.max-running-seconds"
    with_site_file(cluster, alice, {"submarine.job.default-queue": "research", bound: 2, "submarine.x": 1}, [bound])
    job = Submitted(alice, "plain", "--memory", "256Mi", FOREVER)
    alice.job("j", "true", "--running_timeout", "1h").refused(2, "run for 2 s", "--resume")
    alice.job("j", "true", "--conf", f"{bound}=0").refused(2, "final")
    assert "submarine.x in" in job.result().err
    assert alice.ending(job.name)[1] == "run_deadline"
    assert hadoop.applications_named(cluster, job.name)[0]["queue"].endswith("research")


def test_the_sites_image_is_for_a_job_that_names_no_environment(cluster, alice):
    with_site_file(cluster, alice, {"submarine.job.default-image": "site:1"})

    def image(*flags):
        return (
            alice.job("j", "true", "--dry-run", *flags).json()["service"]["components"][0].get("artifact", {}).get("id")
        )

    assert (image(), image("--docker_image", "own:1")) == ("site:1", "own:1")
    assert not image("--conf", "submarine.job.default-image=")


@pytest.mark.parametrize(
    ("umask", "file", "folder"), [("027", "-rw-r-----", "drwxr-x---"), ("u=rwx,g=rwx,o=", "-rw-rw----", "drwxrwx---")]
)
def test_files_follow_the_sites_umask(cluster, alice, client_of, umask, file, folder):
    with_site_file(cluster, alice, {"fs.permissions.umask-mode": umask})
    root, save = f"/tmp/{unique('umask')}", "cd $SUBMARINE_OUTPUT_DIR; mkdir step; echo > step/model"
    job = Submitted(alice, "plain", "--memory", "256Mi", "--checkpoint-path", f"{root}/outputs", save)
    alice.write("public/tree/deep/a"), alice.write("public/tree/key", mode=0o600)
    alice.write("public/tree/patients/b").parent.chmod(0o700)
    alice.run("data", "put", "public/tree", f"{root}/put").ok()
    alice.run("data", "put", "public/tree/patients/b", f"{root}/b").ok()
    client = client_of(alice)
    client.data.file_system().pipe_file(f"{root}/fsspec", b"")
    client.data.hdfs().write(f"{root}/hdfscli", b"")
    job.result().ok()
    expected = dict.fromkeys(["outputs/step/model", "put/deep/a", "fsspec", "hdfscli"], file)
    expected |= dict.fromkeys(["outputs", "outputs/step", "put", "put/deep"], folder)
    expected |= dict.fromkeys(["put/key", "put/patients/b", "b"], "-rw-------") | {"put/patients": "drwx------"}
    assert modes_below(alice, root) == expected


def test_hdfs_urls_never_replace_a_file_by_half_of_one(alice, client_of):
    files, root = client_of(alice).data.file_system(), f"/user/alice/{unique('half')}"
    files.pipe_file(f"{root}/model", b"old")
    for opened in (fsspec.core.OpenFile(files, f"{root}/model", "wt"), files.open(f"{root}/model", "w")):
        with pytest.raises(MemoryError), opened as file:
            file.write("half")
            raise MemoryError
        assert files.cat([f"{root}/model", f"{root}/_unfinished.model"]) == {
            f"{root}/model": b"old",
            f"{root}/_unfinished.model": b"half",
        }
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        files.pipe_file(f"{root}/model", b"saved in a handler")
    assert files.cat_file(f"{root}/model") == b"saved in a handler"
    for call, error in (
        (lambda: files.open(f"{root}/model", "xb"), FileExistsError),
        (lambda: files.open(root, "wb"), IsADirectoryError),
        (lambda: files.rmdir(f"{root}/model"), NotADirectoryError),
    ):
        with pytest.raises(error):
            call()


def test_a_file_that_is_replaced_after_its_listing_is_not_cut(cluster, alice, client_of):
    client, path = client_of(alice), f"/user/alice/{unique('swap')}"
    hadoop.put(cluster, path, b"old")
    chunks = client.data.cat(path)
    hadoop.hdfs(cluster, path, "APPEND", "POST", data=b" and more").raise_for_status()
    assert b"".join(chunks) == b"old", "a log that grows is read as it was listed"
    chunks = client.data.cat(path)
    hadoop.put(cluster, path, b"a new and much longer file")
    with pytest.raises(SubmarineError, match="has changed since it was listed"):
        b"".join(chunks)


@pytest.mark.parametrize("line", ["new-application", "record-1.json", "/cluster/apps/application_", "Submitted"])
def test_ctrl_c_stops_a_run_at_any_moment_even_if_it_is_pressed_twice(cluster, alice, line):
    name = unique("interrupted")
    run = alice.start("run", "--verbose", "--name", name, "--memory", "256Mi", FOREVER)
    assert any(line.encode() in said for said in iter(run.process.stderr.readline, b""))
    run.process.send_signal(signal.SIGINT)
    if line == "Submitted":
        assert any(b"Stopping" in said for said in iter(run.process.stderr.readline, b""))
        run.process.send_signal(signal.SIGINT)
    assert run.result().code == 130
    assert not [each for each in hadoop.applications_named(cluster, name) if each["finalStatus"] == "UNDEFINED"]


@pytest.mark.variation
def test_a_waiting_client_makes_at_most_30_requests_to_the_namenode_in_a_minute(cluster, alice, client_of, monkeypatch):
    async def behind_a_firewall(*_):
        raise ConnectionRefusedError

    monkeypatch.setattr(channel, "connect", behind_a_firewall)
    client, audit = client_of(alice), cluster.folder / "logs/namenode.log"
    ways = {
        "wait": lambda name: alice.run("wait", name).ok(),
        "logs": lambda name: alice.run("logs", "-f", name).ok(),
        "blind-wait": client.wait,
        "blind-logs": lambda name: list(client.logs(name, follow=True)),
    }
    names = {way: unique(way) for way in ways}
    for name in names.values():
        alice.run(
            "submit", "plain", "--name", name, "--memory", "256Mi", "-e", f"SPOT={alice.folder}", after("go")
        ).ok()
    for name in names.values():
        alice.await_state(name, "RUNNING")
    start, waiters = audit.stat().st_size, [threading.Thread(target=ways[way], args=[names[way]]) for way in ways]
    for waiter in waiters:
        waiter.start()
    time.sleep(60)
    lines = [line for line in audit.read_bytes()[start:].decode().splitlines() if "cmd=" in line]
    # The job's master looks for a request to stop, and writes its state.
    lines = [line for line in lines if not re.search(r"stop\.json|cmd=rename", line)]
    alice.write("go")
    for waiter in waiters:
        waiter.join(120)
    counts = {way: sum(f"/{name}" in line for line in lines) for way, name in names.items()}
    print(counts)
    assert all(0 < count <= 30 for count in counts.values()), counts
    assert not [line for line in lines if "/tmp/logs" in line and "ugi=alice" in line]
    assert not any(waiter.is_alive() for waiter in waiters)
