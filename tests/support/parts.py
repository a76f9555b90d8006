"""The real parts that tests run on."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.cluster import Cluster, Variation

REPOSITORY = Path(__file__).parents[2]


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def conda_env(name):
    """One that scripts/test has installed."""
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "submarine-py", name)
    require((prefix / "bin/python3").exists(), f"the conda environment {name}, which scripts/test installs")
    return prefix


@contextmanager
def shared_cluster(variable="", **variation):
    """A new cluster or, to save its start while developing, the one in the folder that `variable` names."""
    if os.environ.get(variable):
        yield Cluster.load(Path(os.environ[variable]))
        return
    cluster = Cluster.start(Path(tempfile.mkdtemp(prefix="submarine-test-")), Variation(**variation))
    try:
        yield cluster
    finally:
        cluster.stop()


def write_xml(path, properties, final=()):
    items = "".join(
        f"<property><name>{name}</name><value>{value}</value><final>{str(name in final).lower()}</final></property>"
        for name, value in properties.items()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<configuration>{items}</configuration>")
    return path


# For a test that takes the fixture `anywhere`.
on_yarn_only_with_all = pytest.mark.parametrize(
    "anywhere", ["local", pytest.param("yarn", marks=pytest.mark.variation)], indirect=True
)
