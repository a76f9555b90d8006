"""A Docker engine that keeps all its state in the cluster's folder."""

import hashlib
import json
import os
import stat
import subprocess
from pathlib import Path

from ..errors import ClusterError
from ..processes import Background
from ..tools import java_home, require, run
from ..waiting import wait_for
from .network import BRIDGE

LONGEST_SOCKET_PATH = 104
# Where dockerd and containerd write whatever they are told. Each gets a private, empty stand-in.
SYSTEM_FOLDERS = ("/run", "/etc/docker", "/opt")


class Engine:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.process = Background(folder, "dockerd")
        self.socket = folder / "docker.sock"
        self.host = f"unix://{self.socket}"
        self._home = folder / "docker"

    def check_requirements(self) -> None:
        if os.geteuid() != 0:
            raise ClusterError("The Docker variation needs root, for its namespaces and its Docker engine.")
        for program in ("dockerd", "docker", "runc"):
            require(program, "docker.io")
        if len(str(self.socket)) > LONGEST_SOCKET_PATH:
            raise ClusterError(f"{self.socket} is too long for a socket. Choose a shorter folder.")
        for parent in (*self.folder.parents, *java_home().resolve().parents):
            if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
                raise ClusterError(
                    f"Containers run as nobody, who may not enter {parent}. "
                    "Keep the cluster's folder and Java outside it."
                )

    def launch(self) -> None:
        """Start dockerd in the caller's network, and in a mount namespace that ends with it."""
        self._home.mkdir()
        settings_file = self._home / "daemon.json"
        settings_file.write_text(json.dumps(self._settings(), indent=2))
        hidden = [path for path in SYSTEM_FOLDERS if os.path.isdir(path) and not self.folder.is_relative_to(path)]
        script = "".join(f"mount -t tmpfs tmpfs {path} && " for path in hidden) + 'exec "$@"'
        unshare = [require("unshare", "util-linux"), "--mount", "--propagation=private"]
        dockerd = [require("dockerd", "docker.io"), f"--config-file={settings_file}"]
        self.process.start([*unshare, "sh", "-c", script, "sh", *dockerd])

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: self.socket.exists() and self.call("version").returncode == 0)

    def client(self) -> list[str]:
        """The start of a docker command line."""
        return [require("docker", "docker.io"), f"--host={self.host}"]

    def client_environment(self) -> dict[str, str]:
        # None of the developer's own logins, contexts or credential helpers.
        return {"DOCKER_CONFIG": str(self._home / "client")}

    def call(self, *args: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            [*self.client(), *args],
            env=self.client_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=300,
        )

    def run(self, *args: str | Path) -> str:
        return run(*self.client(), *args, env=self.client_environment(), timeout=300)

    def remove_cgroups(self) -> None:
        """The one thing of the engine's that neither its processes nor its folder take with them."""

        def removed() -> bool:
            root = Path("/sys/fs/cgroup")
            try:
                for top in (*root.glob(self._cgroup), *root.glob(f"*/{self._cgroup}")):
                    for group, _, _ in os.walk(top, topdown=False):
                        os.rmdir(group)
            except OSError:  # Busy until the kernel has finished with the last process.
                return False
            return True

        wait_for(f"the control group {self._cgroup} to empty", removed, 30)

    @property
    def _cgroup(self) -> str:
        return "submarine-py-" + hashlib.sha256(bytes(self.folder)).hexdigest()[:12]

    def _settings(self) -> dict:
        return {
            "hosts": [self.host],
            "group": "root",
            "data-root": str(self._home / "data"),
            "pidfile": str(self._home / "pid"),
            "bridge": BRIDGE,
            "iptables": False,
            "ip-masq": False,
            "cgroup-parent": f"/{self._cgroup}",
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "runtimes": {"nvidia": {"path": require("runc", "docker.io")}},
        }
