"""Where one user's jobs are kept: `submarine/` in the HDFS home, or the local runtime's folder."""

import posixpath
from dataclasses import dataclass

from ..agent.filesystem import FileSystem
from ..agent.formats import Json


@dataclass(frozen=True)
class Store:
    files: FileSystem
    root: str
    uri_prefix: str
    """What makes a path a full URI: `hdfs://namenode:8020`, or nothing on the local disk."""
    description: Json
    """How an agent opens the same file system."""

    @property
    def jobs(self) -> str:
        return posixpath.join(self.root, "jobs")

    @property
    def cache(self) -> str:
        return posixpath.join(self.root, "cache")

    def job_folder(self, name: str) -> str:
        return posixpath.join(self.jobs, name)

    def run_folder(self, name: str, run_id: str) -> str:
        return posixpath.join(self.jobs, name, "runs", run_id)

    def default_checkpoint_path(self, name: str) -> str:
        return posixpath.join(self.jobs, name, "staging", "checkpoint_path")

    def uri(self, path: str) -> str:
        return self.uri_prefix + path
