"""Where one user's jobs are kept: `submarine/` in the HDFS home, or the local runtime's folder."""

import posixpath
from dataclasses import replace

from ..common.protocol.formats import DEFAULT_CHECKPOINT_PATH
from .locations import Location


class Store:
    def __init__(self, root: Location) -> None:
        self._root = root
        self.files = root.files
        self.root = root.path
        self.description = root.description
        self.jobs = posixpath.join(self.root, "jobs")
        self.spare_python = posixpath.join(self.root, "spare-python.tar.gz")
        self.cache = posixpath.join(self.root, "cache")
        self.manifests = posixpath.join(self.root, "manifests")
        self.cron = posixpath.join(self.root, "cron")

    def job_folder(self, name: str) -> str:
        return posixpath.join(self.jobs, name)

    def run_folder(self, name: str, run_id: str) -> str:
        return posixpath.join(self.jobs, name, "runs", run_id)

    def default_checkpoint_path(self, name: str) -> str:
        return posixpath.join(self.jobs, name, DEFAULT_CHECKPOINT_PATH)

    def uri(self, path: str) -> str:
        return self._root.uri_prefix + path

    def location(self, path: str) -> Location:
        return replace(self._root, path=path)
