"""Real git repositories, and a web server that wants a login for them."""

import base64
import contextlib
import http.server
import subprocess
import threading
from functools import partial

LOGIN = ["--env", "GIT_SYNC_USERNAME=robot7", "--env", "GIT_SYNC_PASSWORD=hunter2!"]


def git(folder, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@t.example"]
    return subprocess.check_output(["git", "-C", folder, *identity, *words], text=True).strip()


def commit(folder, version):
    folder.mkdir(exist_ok=True)
    (folder / "version").write_text(version)
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", version], ["update-server-info"]):
        git(folder, *words)


class _Guarded(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == "Basic " + base64.b64encode(b"robot7:hunter2!").decode():
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="code"')
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def private_server(folder):
    """Yields its host and port."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(_Guarded, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
