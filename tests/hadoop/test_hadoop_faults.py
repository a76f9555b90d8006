"""What the clients of YARN and HDFS make of a fault, against a server on loopback."""

import errno
import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest import mock

import pytest

from submarine_py import ClusterUnavailable, InvalidInput
from submarine_py.common.files.filesystem import Content, LocalFileSystem, content_of
from submarine_py.common.files.web_service import standard_library_transport
from submarine_py.common.files.webhdfs import WebHdfs
from submarine_py.hadoop.configuration import Configuration
from submarine_py.hadoop.errors import NoAnswer, NotConnected
from submarine_py.hadoop.http import Access, Session
from submarine_py.hadoop.resource_manager import ResourceManager
from submarine_py.store import hdfs


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_GET(self):
        status, body, *headers = self.server.answers.pop(0)
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.startswith("/webhdfs"):
            self.send_response(307)
            self.send_header("Location", f"{self.server.url}/data?op=CREATE")
            self.end_headers()
        else:
            self.rfile.read(0 if "Content-Length" in self.headers else None)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.site = SimpleNamespace(
            umask=0o022, folder=tmp_path, configuration=Configuration(), resource_manager_urls=lambda: [server.url]
        )
        server.access = Access(timeout=30, verify=True, login=None, memory=tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("fault", [(503, "<html>"), (500, '{"message": "busy"}'), (401, ""), (200, "{}")])
def test_a_setting_is_asked_for_again_after_a_fault_and_kept_after_an_answer(server, fault):
    server.answers = [fault, (200, json.dumps({"property": {"value": "5"}})), (404, "<html>"), (500, "never asked")]
    manager = ResourceManager(server.site, server.access, "ann")
    assert [manager.setting(key) for key in ("a", "a", "a", "absent", "absent")] == ["", "5", "5", "", ""]
    assert len(server.answers) == 1


@pytest.fixture(params=["agent", "client"])
def files(request, server):
    if request.param == "agent":
        return WebHdfs([server.url], {}, partial(standard_library_transport, None))
    return hdfs.connect(server.site, server.access, [server.url], "ann")


@pytest.mark.parametrize("size", [None, 10])
def test_a_local_file_that_cannot_be_read_is_named(files, tmp_path, size):
    with pytest.raises((FileNotFoundError, InvalidInput), match=str(tmp_path / "gone")):
        files.write("/a", Content(partial(LocalFileSystem().read, str(tmp_path / "gone")), size))


def test_a_read_that_fails_halfway_keeps_its_own_error(files):
    def chunks():
        yield b"half"
        raise OSError(errno.EIO, "Input/output error")

    with pytest.raises(OSError) as caught:
        files.write("/a", Content(chunks, 8))
    assert caught.value.errno == errno.EIO


def test_a_redirect_to_a_sign_on_page_is_named_without_its_query(server, files):
    server.answers = [(302, "", ("Location", "https://sso.invalid/login?originalUrl=secret"))]
    with pytest.raises(ConnectionError, match=r"sends this caller to https://sso\.invalid/login, as to a sign-on"):
        files.stat("/a")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((307, "", ("Location", "http://other.invalid/ws?user.name=a")), r"other\.invalid/ws\. .*ha\.rm-ids"),
        ((401, "", ("WWW-Authenticate", 'BASIC realm="application"')), "a name and a password"),
    ],
)
def test_what_stands_before_the_resource_manager_is_named(server, answer, words):
    server.answers = [answer]
    with pytest.raises(ClusterUnavailable, match=words):
        ResourceManager(server.site, server.access, "ann").nodes()


def test_a_server_that_hangs_up_is_still_called_unreachable(files):
    with pytest.raises(ConnectionError, match="annot reach"):
        files.write("/a", content_of(b"whole"))


@pytest.mark.parametrize(("fault", "requests"), [(NoAnswer, 1), (NotConnected, 2)])
def test_a_change_goes_to_the_second_resource_manager_only_if_it_cannot_have_arrived(server, fault, requests):
    server.site.resource_manager_urls = lambda: [f"{server.url}/one", f"{server.url}/two"]
    with mock.patch.object(Session, "request", side_effect=fault("down")) as request, pytest.raises(fault):
        ResourceManager(server.site, server.access, "alice").create_service({})
    assert request.call_count == requests
