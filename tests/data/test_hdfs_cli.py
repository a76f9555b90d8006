"""What `client.data.hdfs()` refuses, and what it keeps secret. tests/runtimes/sites runs it on real clusters."""

import base64
import contextlib
import http.server
import logging
import threading

import pytest

from submarine_py import ClusterUnavailable, InvalidInput
from tests.support.parts import write_xml


@pytest.fixture
def data_of(local, client_of):
    def make(default_fs, **settings):
        write_xml(local.folder / "conf/core-site.xml", {"fs.defaultFS": default_fs} if default_fs else {})
        local.env["HADOOP_CONF_DIR"] = str(local.folder / "conf")
        return client_of(local, **settings).data

    return make


@contextlib.contextmanager
def serving(status, headers, body=b""):
    """Yields the server's address, and the Authorization header of each request that it has had."""
    logins = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            logins.append(self.headers["Authorization"])
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", logins
        finally:
            server.shutdown()


@pytest.mark.parametrize("default_fs", ["", "file:///", "s3a://bucket", "viewfs://all"])
def test_a_default_file_system_that_is_not_hdfs_is_refused(data_of, default_fs):
    with pytest.raises(InvalidInput, match=f"HdfsCLI needs one HDFS, .* is {default_fs or 'file:///'}"):
        data_of(default_fs).hdfs()


@pytest.mark.parametrize("url", ["/data", "s3://bucket/x", "hdfs://default/x"])
def test_a_url_that_is_not_on_hdfs_is_refused(data_of, url):
    with pytest.raises(InvalidInput, match="is not on HDFS"):
        data_of("").hdfs(url)


def test_a_gateways_password_goes_only_to_the_gateway(data_of, caplog):
    caplog.set_level(logging.DEBUG)
    with (
        serving(200, {"Content-Type": "application/octet-stream"}, b"content") as (data_node, at_data_node),
        serving(307, {"Location": f"http://{data_node}/webhdfs/v1/a?op=OPEN"}) as (gateway, at_gateway),
    ):
        settings = {"submarine.hdfs.httpfs-address": f"http://ann:hunter2@{gateway}"}
        files = data_of("hdfs://127.0.0.1:8020", **settings).hdfs()
        with files.read("/a") as reader:
            assert reader.read() == b"content"
    assert (at_gateway, at_data_node) == ([f"Basic {base64.b64encode(b'ann:hunter2').decode()}"], [None])
    assert "hunter2" not in repr(files) + caplog.text


def test_a_web_page_is_never_a_files_content(data_of):
    with serving(200, {"Content-Type": "text/html"}, b"<html>Sign in</html>") as (address, _):
        files = data_of("").hdfs(f"webhdfs://{address}")
        with pytest.raises(ClusterUnavailable, match="WebHDFS is not at that address"), files.read("/a"):
            pass
