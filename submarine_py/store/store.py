"""Where one user's jobs are kept: `submarine/` in the HDFS home, or the local runtime's folder."""

import contextlib
import posixpath
from dataclasses import replace

from ..common.files import temporary_beside
from ..common.protocol.formats import DEFAULT_CHECKPOINT_PATH
from ..common.protocol.run_folder import UNPACKED_SUFFIX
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

    def schedule_file(self, name: str) -> str:
        return posixpath.join(self.cron, "schedules", f"{name}.json")

    def job_folder(self, name: str) -> str:
        return posixpath.join(self.jobs, name)

    def run_folder(self, name: str, run_id: str) -> str:
        return posixpath.join(self.jobs, name, "runs", run_id)

    def default_checkpoint_path(self, name: str) -> str:
        return posixpath.join(self.jobs, name, DEFAULT_CHECKPOINT_PATH)

    def delete_upload(self, name: str) -> None:
        """Deletes an entry of the cache, with the local runtime's unpacked copy."""
        path = posixpath.join(self.cache, name)
        self.files.delete(path)
        if not self.description:
            # The rename keeps a half-deleted copy from passing for a whole one.
            with contextlib.suppress(FileNotFoundError):
                self.files.rename(path + UNPACKED_SUFFIX, aside := temporary_beside(path), replace=False)
                self.files.delete(aside)

    def uri(self, path: str) -> str:
        return self._root.uri_prefix + path

    def location(self, path: str) -> Location:
        return replace(self._root, path=path)
