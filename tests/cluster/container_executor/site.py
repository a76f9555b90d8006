"""What an administrator would write in container-executor.cfg."""

import json
import subprocess
from pathlib import Path
from typing import NamedTuple

DOCKER_TIMEOUT = 300


class Site(NamedTuple):
    docker: list[str]
    docker_environment: dict[str, str]
    pretend_cgroups: str
    node_folders: list[str]
    ro_mounts: list[str]
    rw_mounts: list[str]
    trusted_registries: list[str]
    networks: list[str]
    runtimes: list[str]

    @classmethod
    def load(cls, path: str) -> "Site":
        return cls(**json.loads(Path(path).read_text()))

    def docker_call(self, *args: str, timeout: float | None = DOCKER_TIMEOUT, **streams) -> int:
        return subprocess.call([*self.docker, *args], env=self.docker_environment, timeout=timeout, **streams)

    def docker_output(self, *args: str, timeout: float | None = DOCKER_TIMEOUT) -> str:
        return subprocess.check_output([*self.docker, *args], env=self.docker_environment, timeout=timeout, text=True)
