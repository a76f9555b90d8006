"""Faults that a real DataNode cannot be made to show."""

import http.server
import json
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.parts import write_xml
from tests.support.user import until

pytestmark = pytest.mark.slow
MIB = 2**20
CONTENT = b"".join(bytes([number]) * MIB for number in range(12))


class Hdfs(http.server.BaseHTTPRequestHandler):
    """It holds one file."""

    def do_GET(self):
        query = {name: value for name, (value,) in parse_qs(urlsplit(self.path).query).items()}
        if query["op"] == "GETFILESTATUS":
            status = {"type": "FILE", "length": len(CONTENT), "modificationTime": 1, "permission": "644"}
            return self.answer(json.dumps({"FileStatus": status}).encode(), "application/json")
        data, fault = CONTENT[int(query["offset"]) :][: int(query["length"])], self.server.fault
        if data and fault == "page":
            return self.answer(b"<" * len(data), "text/html; charset=utf-8")
        if data and fault == "error":
            return self.answer(b"<html>Internal error</html>", "text/html", 500)
        sent = {"breaks": data[: 3 * MIB + 1], "short": data[: MIB * (query["offset"] == "0")]}.get(fault, data)
        self.answer(sent, "application/octet-stream", length=len(data))

    def answer(self, body, kind, status=200, length=None):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", length or len(body))
        self.end_headers()
        for start in range(0, len(body), MIB):
            time.sleep(0.9 * (self.server.fault == "slow" and bool(length)))
            self.wfile.write(body[start : start + MIB])

    def log_message(self, *_):
        pass


@pytest.fixture
def start(local):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hdfs) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        write_xml(local.folder / "conf/core-site.xml", {})
        local.env["HADOOP_CONF_DIR"] = str(local.folder / "conf")

        def start(fault, seconds=8):
            server.fault, source = fault, f"webhdfs://127.0.0.1:{server.server_port}/set/part"
            return local.start_job("j", "cp part $SPOT", "--data", source, "--start_timeout", seconds)

        yield start
        server.shutdown()


def test_a_broken_read_goes_on_where_it_stopped(local, start):
    start("breaks", 60).result().ok()
    assert (local.folder / "part").read_bytes() == CONTENT


@pytest.mark.parametrize("fault", ["short", "page", "error"])
def test_a_short_read_or_an_error_page_is_never_data(local, start, fault):
    result = start(fault, 16).result()
    assert result.code == 1 and "could not fetch its data: /set/part: " in result.out
    assert not (local.folder / "part").exists()


def test_get_shows_the_progress_and_the_start_deadline_waits(local, start):
    job = start("slow")
    until(lambda: " MiB of 12.0 MiB" in local.run("get", "j").out, "the progress")
    assert job.result().ok().err.count("Fetching data: ") <= 2
    shown = local.get("j")
    assert shown["creationTimestamp"] - shown["submitTimestamp"] > 8


def test_a_stop_ends_a_fetch(local, start):
    job = start("slow", 60)
    until(lambda: " MiB of 12.0 MiB" in local.run("get", "j").out, "the progress")
    local.run("stop", "j").ok()
    assert "KILLED" in job.result().out and not (local.folder / "part").exists()
