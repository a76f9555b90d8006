"""A package index on loopback, with small packages that the tests make."""

import base64
import contextlib
import hashlib
import http.server
import io
import json
import select
import socket
import tarfile
import threading
import zipfile

from tests.cluster.docker.network import PrivateNetwork

COMPILING_SETUP = (
    "from setuptools import *; setup(name={name!r}, version={version!r}, ext_modules=[Extension('c', ['c.c'])])"
)


class Index:
    def __init__(self, url):
        self.url = url
        self.files = {}
        self.login = None
        self.is_down = False

    def add_wheel(self, name, version, files=None, needs=(), tag="py3-none-any", entry_points=""):
        """With no files, it has a module that knows its version. Returns the wheel's SHA-256."""
        info, data = f"{name}-{version}.dist-info", io.BytesIO()
        requirements = "".join(f"Requires-Dist: {each}\n" for each in needs)
        files = (files or {f"{name}.py": f"VERSION = {version!r}\n"}) | {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}",
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
            f"{info}/entry_points.txt": entry_points,
        }
        with zipfile.ZipFile(data, "w") as wheel:
            for path, content in files.items():
                wheel.writestr(path, content)
            wheel.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"]))
        self.files[f"{name}-{version}-{tag}.whl"] = data.getvalue()
        return hashlib.sha256(data.getvalue()).hexdigest()

    def add_source(self, name, version, files):
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w:gz") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"{name}-{version}/{path}")
                member.size, member.mtime = len(text), 10**9
                archive.addfile(member, io.BytesIO(text.encode()))
        self.files[f"{name}-{version}.tar.gz"] = data.getvalue()

    def page_of(self, project):
        listed = [
            {"filename": name, "url": f"/files/{name}", "size": len(data)}
            | {"hashes": {"sha256": hashlib.sha256(data).hexdigest()}}
            for name, data in self.files.items()
            if name.partition("-")[0] == project.replace("-", "_")
        ]
        return listed and json.dumps({"meta": {"api-version": "1.1"}, "name": project, "files": listed}).encode()


@contextlib.contextmanager
def package_index():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            kind, name = self.path.strip("/").split("/")[-2:]
            body = index.page_of(name) if kind == "simple" else index.files.get(name)
            wanted = index.login and f"Basic {base64.b64encode(index.login.encode()).decode()}"
            is_refused = wanted and self.headers["Authorization"] != wanted
            status = 503 if index.is_down else 401 if is_refused else 200 if body else 404
            self.send_response(status)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.send_header("Content-Length", str(len(body) if status == 200 else 0))
            self.end_headers()
            if status == 200 and self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        index = Index(f"http://127.0.0.1:{server.server_port}/simple")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield index
        finally:
            server.shutdown()


@contextlib.contextmanager
def proxy_to_the_caches(cluster):
    """Lets a client in a cluster's own network fetch packages and models. Yields that client's variables."""

    class Tunnel(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            with socket.create_connection((self.path.rpartition(":")[0], 443), 60) as cache:
                self.send_response(200)
                self.end_headers()
                other_end = {cache: self.connection, self.connection: cache}
                with contextlib.suppress(OSError):
                    while (ready := select.select(list(other_end), [], [], 300)[0]) and (data := ready[0].recv(2**20)):
                        other_end[ready[0]].sendall(data)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as server:
        # A thread stays in the network in which it was started, and so do those that it starts.
        with PrivateNetwork(cluster.folder).outside():
            threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {"HTTPS_PROXY": f"http://127.0.0.1:{server.server_port}"}
        finally:
            server.shutdown()
