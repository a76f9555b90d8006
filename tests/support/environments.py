"""What a shipped conda environment must do on every runtime."""

import contextlib
import http.server
import json
import ssl
import subprocess
import threading

LOOK_AROUND = "python $SPOT/probe.py > $SPOT/probed"
PROBE = """
import json, os, ssl, subprocess, sys, sysconfig, zoneinfo
print(json.dumps({
    "prefix": os.path.realpath(sys.base_prefix),
    "authorities": len(ssl.create_default_context().get_ca_certs()),
    "zone": zoneinfo.ZoneInfo("Europe/Paris").key,
    "paths": [os.path.realpath(path) for path in (
        zoneinfo.TZPATH[0],
        ssl.get_default_verify_paths().openssl_cafile,
        sysconfig.get_config_var("LIBDIR"),
    )],
    "runs_own_pip": subprocess.check_output(["pip", "-V"], text=True).split()[3].startswith(sys.prefix),
}))
"""


def write_probe(user):
    user.write("probe.py", PROBE)


def assert_it_worked_as_at_home(user):
    seen = json.loads(user.evidence("probed"))
    assert seen["authorities"] > 100 and seen["zone"] == "Europe/Paris"
    assert "/python3.13" not in seen["prefix"] and seen["runs_own_pip"]
    assert [path for path in seen["paths"] if not path.startswith(seen["prefix"])] == []


@contextlib.contextmanager
def home_made_https_server(folder):
    """Yields its URL and its authority's file. Neither certificate has the extensions that Python 3.13 demands."""
    (folder / "bare.cnf").write_text(
        "[req]\ndistinguished_name=n\n[n]\n[ca]\nbasicConstraints=CA:TRUE\n"
        "[server]\nsubjectAltName=DNS:localhost\nauthorityKeyIdentifier=none\n"
    )
    issue = "req -x509 -config bare.cnf -newkey rsa:2048 -noenc -days 1"
    for arguments in (
        f"{issue} -extensions ca -subj /CN=site -keyout ca.key -out ca.pem",
        f"{issue} -extensions server -subj /CN=localhost -keyout key.pem -out server.pem -CA ca.pem -CAkey ca.key",
    ):
        subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True, timeout=60)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "key.pem")

    class Hello(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "5")
            self.end_headers()
            self.wfile.write(b"hello")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hello) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://localhost:{server.server_port}", folder / "ca.pem"
        finally:
            server.shutdown()
