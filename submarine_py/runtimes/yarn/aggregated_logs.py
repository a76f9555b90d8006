"""An application's logs after the nodes have moved them to HDFS, a bucket or a shared disk."""

import contextlib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from subprocess import DEVNULL, PIPE, TimeoutExpired, run
from typing import NamedTuple

from ...common.files import CHUNK_BYTES, Entry, FileSystem, LocalFileSystem
from ...errors import SubmarineError
from ...hadoop import ifile
from ...hadoop.node_manager import read_log_header
from ...hadoop.resource_manager import LIVE_STATES, ResourceManager
from ...hadoop.tfile import AggregatedLogs, Damaged, Stream, Unsupported
from ...store import HADOOP_SCHEMES, Locations, split_url
from ...store.cloud import CLOUD_SCHEMES, Bucket, BucketUnreadable
from ..base import LogFile

_YARN_LOGS_SECONDS = 3600
_Reader = AggregatedLogs | ifile.IndexedLogs


class _Folder(NamedTuple):
    files: FileSystem | Bucket
    path: str


def log_roots(setting: Callable[[str], str | None]) -> dict[str, str]:
    """The root folder of aggregated logs, for each format that the site has used."""
    common = setting("yarn.nodemanager.remote-app-log-dir") or "/tmp/logs"
    kinds = map(str.strip, (setting("yarn.log-aggregation.file-formats") or "TFile").split(","))
    return {kind: setting(f"yarn.log-aggregation.{kind}.remote-app-log-dir") or common for kind in kinds}


class Aggregated:
    def __init__(self, locations: Locations, resource_manager: ResourceManager, user: str, application_id: str) -> None:
        self._locations = locations
        self._resource_manager = resource_manager
        self._user = user
        self._application_id = application_id
        self._folder: _Folder | None = None
        self._readers: dict[tuple[str, int], _Reader] = {}

    def find(self, host: str | None, container: str, name: str) -> LogFile | None:
        try:
            for folder in [self._folder] if self._folder else self._candidates():
                for reader in self._readers_in(folder, host):
                    self._folder = folder
                    if (size := reader.size_of(container, name)) is not None:
                        return LogFile(size, partial(reader.read, container, name))
        except (Unsupported, BucketUnreadable) as fault:
            # The nodes have the logs of a live application, so this one is only not there yet.
            if (self._resource_manager.application(self._application_id) or {}).get("state") in LIVE_STATES:
                return None
            return self._through_yarn_logs(container, name, fault)
        return None

    def _readers_in(self, folder: _Folder, host: str | None) -> Iterator[_Reader]:
        files = folder.files
        # A node writes HOST_PORT.tmp and renames it. On a plain disk, Hadoop adds hidden files with checksums.
        entries = [e for _, e in files.walk(folder.path) if not e.name.endswith(".tmp") and not e.name.startswith(".")]
        sizes = {entry.name: entry.size for entry in entries if not entry.name.endswith(ifile.CHECKSUM_SUFFIX)}
        for entry in entries:
            with contextlib.suppress(FileNotFoundError, Damaged):  # It comes and goes with each append.
                if entry.name not in sizes:
                    name, size = ifile.whole_part(b"".join(files.read(posixpath.join(folder.path, entry.name))))
                    sizes[name] = size

        def likeliest_first(entry: Entry) -> tuple[bool, float]:
            return not entry.name.startswith(f"{host}_"), -entry.modified

        for entry in sorted(entries, key=likeliest_first):
            if size := sizes.get(entry.name, 0):
                path = posixpath.join(folder.path, entry.name)
                if (path, size) not in self._readers:
                    self._readers[path, size] = self._open(partial(files.read, path), size)
                yield self._readers[path, size]

    def _open(self, read: ifile.Read, size: int) -> _Reader:
        try:
            return AggregatedLogs(read, size)
        except Unsupported:
            if not ifile.is_ifile(read, size, self._application_id):
                raise
        return ifile.IndexedLogs(read, size, self._application_id)

    def _candidates(self) -> Iterator[_Folder]:
        yield from self._clients_candidates
        yield from self._resource_managers_candidates

    @cached_property
    def _clients_candidates(self) -> list[_Folder]:
        return self._folders_under(log_roots(self._resource_manager.setting))

    @cached_property
    def _resource_managers_candidates(self) -> list[_Folder]:
        """The folders by the ResourceManager's settings, which differ from ours where they have ${user.name}."""
        theirs = log_roots(self._resource_manager.own_setting)
        return self._folders_under(theirs) if theirs != log_roots(self._resource_manager.setting) else []

    def _folders_under(self, roots: dict[str, str]) -> list[_Folder]:
        """The application's folders in the layouts of Hadoop 3.3 and later, of 3.2, and of older ones."""
        setting, application = self._resource_manager.setting, self._application_id
        bucket = f"{int(application.rpartition('_')[2]) % 10000:04d}"
        common_suffix = setting("yarn.nodemanager.remote-app-log-dir-suffix") or "logs"
        urls = []
        for kind, root in roots.items():
            own_suffix = setting(f"yarn.log-aggregation.{kind}.remote-app-log-dir-suffix")
            suffix = own_suffix or f"{common_suffix}-{kind.lower()}"
            below = (f"bucket-{suffix}/{bucket}", suffix, common_suffix)
            urls += [f"{root.rstrip('/')}/{self._user}/{folder}/{application}" for folder in below]
        return list(map(self._folder_at, dict.fromkeys(urls)))

    def _folder_at(self, url: str) -> _Folder:
        scheme, _, path = split_url(url)
        if scheme in ("", *HADOOP_SCHEMES):
            location = self._locations.on_hadoop(url)
            return _Folder(location.files, location.path)
        if scheme == "file":
            return _Folder(LocalFileSystem(), path)
        if scheme in CLOUD_SCHEMES:
            return _Folder(Bucket(url, self._locations.site.configuration), path)
        raise Unsupported(f"The logs are in {url}, which this client cannot read.")

    def _through_yarn_logs(self, container: str, name: str, why: SubmarineError) -> LogFile | None:
        words = ["yarn", "logs", "-applicationId", self._application_id, "-containerId", container, "-log_files", name]
        if not shutil.which("yarn"):
            raise SubmarineError(f"{why} Put Hadoop's yarn command on the PATH, or run elsewhere: {' '.join(words)}")
        words += ["-appOwner", self._user, "-size_limit_mb", "-1"]
        env = os.environ | {"HADOOP_CONF_DIR": str(self._locations.site.folder)}
        # It lives as long as the reader below does.
        output = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            done = run(words, env=env, stdin=DEVNULL, stdout=output, stderr=PIPE, timeout=_YARN_LOGS_SECONDS)
        except TimeoutExpired:
            raise SubmarineError(f"`yarn logs` did not finish within {_YARN_LOGS_SECONDS} s.") from None

        def from_start() -> Stream:
            output.seek(0)
            return Stream(iter(lambda: output.read(CHUNK_BYTES), b""))

        size = read_log_header(from_start())
        if size is None and done.returncode and b"an not find any log file" not in done.stderr:
            raise SubmarineError(f"`yarn logs` failed: {done.stderr.decode(errors='replace').strip()[-500:]}")

        def read(offset: int) -> Iterator[bytes]:
            stream = from_start()
            length = read_log_header(stream) or 0
            stream.skip(offset)
            yield from stream.take(length - offset)

        return None if size is None else LogFile(size, read)
