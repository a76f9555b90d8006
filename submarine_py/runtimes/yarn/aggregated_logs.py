"""An application's logs after the nodes have moved them to HDFS."""

import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from subprocess import DEVNULL, PIPE, TimeoutExpired, run

from ...agent.files import CHUNK_BYTES
from ...errors import SubmarineError
from ...hadoop.node_manager import read_log_header
from ...hadoop.tfile import AggregatedLogs, Stream, Unsupported
from ...store import Location, Locations
from ..log_files import LogFile

_YARN_LOGS_SECONDS = 3600


class Aggregated:
    def __init__(self, locations: Locations, setting: Callable[[str], str], user: str, application_id: str) -> None:
        self._locations = locations
        self._setting = setting
        self._user = user
        self._application_id = application_id
        self._folder: Location | None = None
        self._readers: dict[str, AggregatedLogs] = {}

    def find(self, host: str | None, container: str, name: str) -> LogFile | None:
        for folder in [self._folder] if self._folder else self._candidates:
            # Each node writes HOST_PORT.tmp, and renames it when it is whole.
            entries = [entry for entry in folder.files.list(folder.path) if not entry.name.endswith(".tmp")]
            for entry in sorted(entries, key=lambda entry: not entry.name.startswith(f"{host}_")):
                self._folder, path = folder, posixpath.join(folder.path, entry.name)
                try:
                    if path not in self._readers:
                        self._readers[path] = AggregatedLogs(partial(folder.files.read, path), entry.size)
                    size = self._readers[path].size_of(container, name)
                except Unsupported as unsupported:
                    return self._through_yarn_logs(container, name, unsupported)
                if size is not None:
                    return LogFile(size, partial(self._readers[path].read, container, name))
        return None

    @cached_property
    def _candidates(self) -> list[Location]:
        """Hadoop 3.3 and later, 3.2, and older layouts, for each format that the site has used."""
        setting, application = self._setting, self._application_id
        bucket = f"{int(application.rpartition('_')[2]) % 10000:04d}"
        common_root = setting("yarn.nodemanager.remote-app-log-dir") or "/tmp/logs"
        common_suffix = setting("yarn.nodemanager.remote-app-log-dir-suffix") or "logs"
        paths = []
        for kind in map(str.strip, (setting("yarn.log-aggregation.file-formats") or "TFile").split(",")):
            root = (setting(f"yarn.log-aggregation.{kind}.remote-app-log-dir") or common_root).rstrip("/")
            own_suffix = setting(f"yarn.log-aggregation.{kind}.remote-app-log-dir-suffix")
            suffix = own_suffix or f"{common_suffix}-{kind.lower()}"
            below = (f"bucket-{suffix}/{bucket}", suffix, common_suffix)
            paths += [f"{root}/{self._user}/{folder}/{application}" for folder in below]
        return [self._locations.on_hadoop(path) for path in dict.fromkeys(paths)]

    def _through_yarn_logs(self, container: str, name: str, why: Unsupported) -> LogFile | None:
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
