"""Hadoop's jars, fetched by Maven."""

import re
import sys
import tempfile
from pathlib import Path

from .cache import cached_folder
from .errors import ClusterError
from .tools import require, run

ARTIFACTS = (
    "hadoop-common",
    "hadoop-hdfs",
    "hadoop-hdfs-client",
    "hadoop-yarn-client",
    "hadoop-yarn-server-nodemanager",
    "hadoop-yarn-server-resourcemanager",
    "hadoop-yarn-server-timelineservice",
    "hadoop-yarn-services-api",
    "hadoop-yarn-services-core",
)


def hadoop_jars(version: str) -> list[Path]:
    return _cached_jars("hadoop", version, ARTIFACTS)


def httpfs_jars(version: str) -> list[Path]:
    """Those that HttpFS needs besides Hadoop's."""
    jars = _cached_jars("httpfs", version, ("hadoop-hdfs-httpfs",))
    return [jar for jar in jars if jar.name.startswith(("hadoop-hdfs-httpfs", "json-simple"))]


def kms_jars(version: str) -> list[Path]:
    """Those that the KMS needs besides Hadoop's."""
    return [
        jar for jar in _cached_jars("kms", version, ("hadoop-kms",)) if jar.name.startswith(("hadoop-kms", "jul-to"))
    ]


def _cached_jars(name: str, version: str, artifacts: tuple[str, ...]) -> list[Path]:
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise ClusterError(f"{version!r} is not a Hadoop version such as 3.4.2.")
    folder = cached_folder(f"{name}-{version}", lambda draft: _download(version, artifacts, draft))
    return sorted(folder.glob("*.jar"))


def _download(version: str, artifacts: tuple[str, ...], target: Path) -> None:
    maven = require("mvn", "maven")
    print(f"Fetching jars of Hadoop {version} (up to 100 MB, once)...", file=sys.stderr)
    with tempfile.TemporaryDirectory() as project:
        Path(project, "pom.xml").write_text(_pom(version, artifacts))
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={target}"]
        run(maven, "--batch-mode", "--quiet", *goal, cwd=project, timeout=900)
    for jar in target.iterdir():
        jar.chmod(0o644)


def _pom(version: str, artifacts: tuple[str, ...]) -> str:
    def dependency(artifact: str, extra: str = "") -> str:
        return (
            f"<dependency><groupId>org.apache.hadoop</groupId><artifactId>{artifact}</artifactId>"
            f"<version>{version}</version>{extra}</dependency>"
        )

    # Importing hadoop-project gives every library the version that Hadoop's own release has.
    return f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>submarine-py</groupId><artifactId>test-cluster</artifactId><version>0</version>
  <packaging>pom</packaging>
  <dependencyManagement>
    <dependencies>{dependency("hadoop-project", "<type>pom</type><scope>import</scope>")}</dependencies>
  </dependencyManagement>
  <dependencies>{"".join(map(dependency, artifacts))}</dependencies>
</project>
"""
