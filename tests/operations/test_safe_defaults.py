"""Defaults that once lost, leaked or swapped something, on the local runtime."""

import concurrent.futures
import http.server
import socket
import sys
import threading

import pytest
import requests

from submarine_py import ExecutorBroken
from tests.support import events
from tests.support.scenarios import FOREVER
from tests.support.user import until

SERVER = """#!{python} {flags}
import http.server, os
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200), self.end_headers(), self.wfile.write(self.path.encode())
http.server.HTTPServer(("127.0.0.1", int(os.environ["SUBMARINE_PORT"])), Page).serve_forever()
"""


def test_a_job_that_names_a_queue_runs_here_only_on_request(local):
    local.env |= {"SUBMARINE_RUNTIME_CLASS": "", "HADOOP_CONF_DIR": ""}
    words = ["submit", "plain", "--name", "j", "--dry-run"]
    for flags in (["--queue", "research"], ["--selector", "partition=gpu"]):
        local.run(*words, *flags, "true").refused(2, "HADOOP_CONF_DIR", "--runtime local")
    local.run(*words, "--queue", "research", "--runtime", "local", "true").ok()
    local.run(*words, "--priority=medium", "true").refused(2, "no priority classes", "number")


def test_rerun_tells_apart_two_downloads_that_differ_only_in_a_secret(local):
    class Echo(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200), self.end_headers(), self.wfile.write(self.path[-5:].upper().encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        items = [f"--localization=http://127.0.0.1:{server.server_port}/?token={n}:{n[0]}" for n in ("first", "other")]
        local.job("j", "cat f o", *items).ok()
        server.shutdown()
    for _ in range(2):
        local.run("rerun", "j", "--wait").ok()
        assert local.run("logs", "j").out == "FIRSTOTHER"
    assert not [path for path in local.home.rglob("*.json") if "=first" in path.read_text()]


def test_purge_removes_the_uploads_that_only_its_job_used(local):
    local.write("own", "own"), local.write("shared", "shared")
    local.job("a", "true", "--localization", "own", "--localization", "shared").ok()
    local.job("b", "true", "--localization", "shared").ok()
    local.run("delete", "a", "--purge").ok()
    assert {path.read_bytes() for path in local.home.glob("cache/*")} & {b"own", b"shared"} == {b"shared"}


def test_prune_leaves_only_outputs_and_a_later_purge_still_knows_them(local):
    save = "echo > $SUBMARINE_OUTPUT_DIR/model"
    for name, flags in {"usual": [], "chosen": ["--checkpoint_path", "elsewhere"]}.items():
        local.job(name, save, *flags).ok()
    local.job("idle", "true").ok()
    until(
        lambda: local.run("list").ok() and "usual" in "".join(p.read_text() for p in local.home.glob("finished/*")),
        "a cache",
    )
    local.run("prune", "--since", "0s").ok()
    left = [
        path
        for path in local.home.glob("*/**/*")
        if path.is_file() and path.parent.name not in ("hashes", "submitting")
    ]
    outside = [path for path in left if not path.is_relative_to(local.home / "jobs/usual/staging")]
    assert [path.parent.name for path in outside] == ["finished"] and "usual" not in outside[0].read_text()
    own = local.write("submarine-home/jobs/usual/staging/checkpoint_path/notes")
    local.run("delete", "usual", "--purge").ok()
    assert list(own.parent.iterdir()) == [own] and (local.folder / "elsewhere/model").exists()


def test_a_forwarded_port_reaches_a_server_on_ipv6(local):
    serve = "import socket; s = socket.create_server(('::1', 0), family=socket.AF_INET6)"
    serve += "; print(s.getsockname()[1], flush=True); s.accept()[0].sendall(b'hello')"
    local.write("serve.py", serve)
    local.job("j", f"python3 $SPOT/serve.py > $SPOT/port; {FOREVER}", wait=False).ok()
    forward = local.start("port-forward", "j", local.evidence("port"))
    host, _, port = forward.process.stdout.readline().decode().partition(":")
    with socket.create_connection((host, int(port)), 60) as connection:
        assert connection.recv(5) == b"hello"
    local.run("stop", "j").ok()
    forward.result().ok()


@pytest.mark.parametrize("python_flags", ["-s", "-I"])
def test_tensorboard_wants_its_token_or_is_stopped(local, python_flags):
    local.write("bin/tensorboard", SERVER.format(python=sys.executable, flags=python_flags), 0o755)
    local.job("j", FOREVER, "--tensorboard", "--env", f"PATH={local.folder}/bin:/usr/bin:/bin", wait=False).ok()
    if python_flags == "-I":
        until(lambda: "since it would serve anyone" in local.run("get", "j", "-e").out, "the agent to notice")
    else:
        address, token, _ = events.tensorboard_url(local, "j").rsplit("/", 2)
        until(lambda: not socket.socket().connect_ex(("127.0.0.1", int(address.rpartition(":")[2]))), "the server")
        assert requests.get(f"{address}/{token}/data?a=1", timeout=60).text == "/data?a=1"
        assert {requests.get(f"{address}/{path}", timeout=60).status_code for path in ("", "0" * 32 + "/")} == {403}
        assert token not in local.run("logs", "j", "--all", "--diagnose").out
    local.run("stop", "j").ok()


def test_a_broken_executor_raises_the_standard_error():
    assert issubclass(ExecutorBroken, concurrent.futures.BrokenExecutor)


def test_a_trial_does_not_find_what_the_last_one_left_in_the_code_folder(local):
    local.write("p/conf/base", "base\n")
    command = "cat conf/base && mkdir runs && echo %x% | tee runs/model >> conf/base"
    local.run("sweep", "--name", "s", "--code", "p", "--param", "x=a,b", "--memory", "256Mi", "--wait", command).ok()
    assert local.run("logs", "s", "--trial", 2).out == "base\n"
    local.run("download", "s").ok()
    assert [local.evidence(f"s/trial-{n}/_working-dir/runs/model") for n in (1, 2)] == ["a", "b"]
