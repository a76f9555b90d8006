import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.parts import require, shared_cluster
from tests.support.user import User


@pytest.fixture(scope="package")
def cluster():
    require(os.geteuid() == 0 and shutil.which("dockerd"), "root and Debian's docker.io, to run a Docker engine")
    with shared_cluster("SUBMARINE_TEST_DOCKER_CLUSTER", docker=True) as started, started.network():
        yield started


@pytest.fixture(scope="package")
def new_user(cluster):
    """Each user's folder is one that containers may mount."""

    def make(name="alice", **env):
        folder = Path(tempfile.mkdtemp(dir=cluster.shared_dir))
        folder.chmod(0o777)
        user = User(folder, cluster.environment(name) | {"SUBMARINE_YARN_SUBMIT": "direct"} | env)
        user.in_docker = lambda kind: ["--docker_image", cluster.image(kind), "--mount", f"{folder}:{folder}"]
        return user

    return make
