"""A secret reaches the task, and nothing that is printed or kept in a record."""

import base64
import http.server
import socket
import threading

import pytest

from submarine_py import Client, Job, Role, State
from submarine_py.agent import command

SECRET = "hunter2hunter2"
SUBMIT = ["submit", "pytorch", "--name", "j", "--memory", "256Mi"]
JOB_RUN = ["job", "run", "-name", "j", "-worker_resources", "memory=256M"]
COMPLAIN = '#!/bin/sh\necho "refused $*" >&2\nexit 3\n'


def said(result):
    return result.out + result.err


def public_files(user):
    return "".join(path.read_text() for name in ("record-*.json", "state.json") for path in user.home.rglob(name))


@pytest.mark.parametrize(
    "words",
    [
        [*SUBMIT, "--", "true", "--api-key", SECRET],
        [*SUBMIT, "--", "true", "--api-key", f"a {SECRET}"],
        [*SUBMIT, "--", "true", f"--api-key=a;{SECRET}"],
        [*SUBMIT, f"-eHF_TOKEN=a {SECRET}", "true"],
        [*SUBMIT, f"-eARGS=--token {SECRET}", "true"],
        [*SUBMIT, f"bash -c \"true -password 'a {SECRET}'\""],
        [*JOB_RUN, f"-worker_launch_cmd=true -api_key {SECRET}"],
        [*JOB_RUN, "-worker_launch_cmd", "true", "-env", f"DB=postgres://ann:{SECRET}@db/x"],
        [*JOB_RUN, "-worker_launch_cmd", "true", "-env", f"TOKEN={SECRET}", "-env", f"COPY={SECRET}"],
    ],
    ids=lambda words: " ".join(words[6:]),
)
def test_no_spelling_is_shown_by_a_dry_run_or_kept_in_the_record(in_process, words):
    shown = said(in_process.run(*words[:2], "--dry-run" if words[0] == "submit" else "--dry_run", *words[2:]).ok())
    shown += said(in_process.run(*words).ok()) + said(in_process.run("wait", "j"))
    assert "***" in public_files(in_process)
    assert SECRET not in shown + public_files(in_process)


def test_a_secret_that_the_program_repeats_is_blanked(in_process):
    program = in_process.write("complain", COMPLAIN, 0o755)
    in_process.run(*SUBMIT, "--", program, "--api-key", SECRET).ok()
    waited = in_process.run("wait", "j")
    assert "refused --api-key ***" in waited.err
    views = [("job", "show", "--name", "j"), ("get", "j"), ("get", "j", "-o", "json")]
    assert SECRET not in said(waited) + "".join(said(in_process.run(*view).ok()) for view in views) + public_files(
        in_process
    )
    assert SECRET in in_process.run("logs", "j").out


def test_a_secret_in_a_list_of_words_is_blanked(local, monkeypatch):
    monkeypatch.setenv("SUBMARINE_HOME", str(local.home))
    command = [local.write("complain", COMPLAIN, 0o755), f"--api-key=it's {SECRET}"]
    client, job = Client("local"), Job(name="j", roles=[Role(name="w", command=command, resources="memory=256M")])
    assert SECRET not in repr((job, client.dry_run(job)))
    assert client.wait(client.submit(job), timeout=60).state == State.FAILED
    assert "refused --api-key=***" in public_files(local)
    assert SECRET not in public_files(local)


def test_a_schedule_shows_no_secret(in_process):
    create = ["cron", "pytorchjob", "--name", "j", "--schedule", "@daily", "--conf", "submarine.cron.scheduler=none"]
    command = ["--memory", "256Mi", "--", "true", "--api-key", SECRET]
    shown = said(in_process.run(*create, "--dry-run", *command).ok()) + said(in_process.run(*create, *command).ok())
    shown += said(in_process.run("cron", "get", "j", "-o", "json").ok())
    assert "--api-key ***" in shown
    assert SECRET not in shown


@pytest.mark.parametrize(
    ("written", "secrets", "stored"),
    [
        (b"a\0b abcd", ["abcd"], "a\\x00b ***"),
        (b"<abcdef>", ["abcd", "cdef"], "<***>"),
        (b"abcdefgh" + b"." * 4092, ["abcdefgh"], "***" + "." * 4092),
    ],
    ids=["a NUL", "overlapping", "on the edge"],
)
def test_the_end_of_stderr(tmp_path, monkeypatch, written, secrets, stored):
    monkeypatch.setenv("LOG_DIR", str(tmp_path))
    (tmp_path / "stderr.txt").write_bytes(written)
    assert command.read(secrets) == stored


@pytest.fixture
def unserved():
    """A loopback address that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def through_gateway(in_process, unserved):
    def site_file(name, values):
        properties = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in values.items())
        return in_process.write(f"conf/{name}-site.xml", f"<configuration>{properties}</configuration>")

    site_file("core", {"fs.defaultFS": f"hdfs://{unserved}", "dfs.namenode.http-address": unserved})
    folder = site_file("yarn", {"yarn.resourcemanager.webapp.address": unserved}).parent
    env = {"HADOOP_CONF_DIR": str(folder), "SUBMARINE_RUNTIME_CLASS": "yarn"}
    return lambda address: said(
        in_process.run("check", "--verbose", env=env | {"SUBMARINE_HDFS_HTTPFS_ADDRESS": address})
    )


def test_a_gateway_that_is_down_is_named_without_its_login(through_gateway, unserved):
    shown = through_gateway(f"http://ann:{SECRET}@{unserved}")
    assert f"http://{unserved}/webhdfs/v1" in shown
    assert f"NameNode at {unserved}" in shown
    assert SECRET not in shown


def test_a_gateway_gets_the_login_that_no_line_shows(through_gateway):
    logins = set()

    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            logins.add(self.headers["Authorization"])
            self.send_error(401)

        do_PUT = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            shown = through_gateway(f"http://ann:{SECRET}@127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
    assert logins == {"Basic " + base64.b64encode(f"ann:{SECRET}".encode()).decode()}
    assert "asks for a login" in shown
    assert SECRET not in shown


@pytest.mark.parametrize("start", ["ann:{}", "ftp://ann:{}", "http://ann:{}/x", "http://ann:{} x", "http://ann:{}#"])
def test_a_bad_gateway_address_is_refused_without_its_login(through_gateway, unserved, start):
    shown = through_gateway(f"{start.format(SECRET)}@{unserved}")
    assert f"***@{unserved}' in the variable SUBMARINE_HDFS_HTTPFS_ADDRESS" in shown
    assert SECRET not in shown
