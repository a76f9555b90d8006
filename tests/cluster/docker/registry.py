"""A Docker registry that wants a password, inside the cluster's network."""

import base64
import contextlib
import json
import socket
from collections.abc import Iterator
from pathlib import Path

from ..errors import ClusterError
from ..processes import Background
from ..tools import require
from .engine import Engine
from .images import ensure_image
from .network import PrivateNetwork

PORT = 5000
REGISTRY = f"localhost:{PORT}"
USER = "alice"
PASSWORD = "test-password"
# The registry reads only bcrypt, which the standard library cannot make.
PASSWORD_HASH = "$2b$04$UliS6qDh.RLout7FSlET2O4ZVxUxW3dbI6f57G2L5s/CAcvbPyXx6"


@contextlib.contextmanager
def private_registry(engine: Engine) -> Iterator[tuple[str, Path]]:
    program = require("docker-registry", "docker-registry")
    server = Background(engine.folder, "registry")
    if server.pid:
        raise ClusterError("This cluster's private registry is already in use.")
    home = engine.folder / "registry"
    settings_file, login_file = _write_files(home)
    source, name = ensure_image(engine, "python"), f"{REGISTRY}/private/python:latest"
    try:
        with PrivateNetwork(engine.folder).inside():
            server.start([program, "serve", settings_file])
            server.wait_until(_listens, 30)
        engine.run("tag", source, name)
        engine.run(f"--config={login_file.parent}", "push", name)
        engine.run("rmi", name)
        yield name, login_file
    finally:
        server.stop()
        engine.call("rmi", "--force", name)  # A job may have pulled it; the next one must log in again.


def _write_files(home: Path) -> tuple[Path, Path]:
    home.mkdir(exist_ok=True)
    (home / "passwords").write_text(f"{USER}:{PASSWORD_HASH}\n")
    settings = {
        "version": "0.1",
        "http": {"addr": f"127.0.0.1:{PORT}"},
        "storage": {"filesystem": {"rootdirectory": str(home / "data")}},
        "auth": {"htpasswd": {"realm": "test", "path": str(home / "passwords")}},
    }
    settings_file, login_file = home / "registry.yml", home / "config.json"
    settings_file.write_text(json.dumps(settings))  # JSON is YAML too.
    login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    login_file.write_text(json.dumps({"auths": {REGISTRY: {"auth": login}}}))
    return settings_file, login_file


def _listens() -> bool:
    with socket.socket() as probe:
        probe.settimeout(5)
        return probe.connect_ex(("127.0.0.1", PORT)) == 0
