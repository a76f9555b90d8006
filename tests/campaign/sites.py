"""Where the jobs run, and what is there, seen past the code under test."""

import base64
import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from unittest import mock
from urllib.parse import quote, urlsplit

import requests

from tests.cluster import Cluster, Variation

from . import trainer
from .processes import Process, ProcessTable

NODE_EXPIRY_SECONDS = 24
# This is longer than a job has to let go, so that YARN does not do our masters' work for them.
MASTER_EXPIRY_SECONDS = 240
BORROWING_QUEUE = "research"
_PREEMPTION = "yarn.resourcemanager.monitor.capacity.preemption"
_ENDED = ("FINISHED", "FAILED", "KILLED")


def _settings(heartbeat: float, start: float) -> dict[str, str]:
    return {
        "submarine.agent.heartbeat-timeout-seconds": str(heartbeat),
        "submarine.job.start-timeout-seconds": str(start),
        "submarine.job.stop-grace-seconds": "10",
        "submarine.job.resize-interval-seconds": "1",
        "submarine.outputs.last-copy-timeout-seconds": "60",
    }


class LocalSite:
    runtime = "local"
    heartbeat_seconds = 8
    launch_seconds = 1
    patience_seconds = 90
    at_once = 12
    most_jobs_for_a_name = 12
    reaches_packages = True
    image = shared_folder = None

    def __init__(self, home: Path) -> None:
        """`home` must be this process's $SUBMARINE_HOME."""
        self._home = home
        self.read_cache_entries: set[str] = set()
        self._table = ProcessTable(f"SUBMARINE_HOME={home}\0")

    def client_options(self, has_our_master: bool) -> dict:
        return {"runtime": "local", "settings": _settings(self.heartbeat_seconds, start=60)}

    def processes(self, name: str) -> list[Process]:
        return self._table.with_any([f"{self._home}/jobs/{name}/"])

    def is_master(self, process: Process) -> bool:
        return any(word.endswith("main(sys.argv[2], int(sys.argv[3]))") for word in process.words)

    def holdings(self, name: str) -> list[str]:
        return []

    def awaits_master(self, name: str) -> bool:
        return False

    def claims_success(self, name: str) -> bool:
        # A run's id begins with its time.
        latest = sorted(self._home.glob(f"jobs/{name}/runs/*"))[-1:]
        return any("SUCCEEDED" in path.read_text() for run in latest for path in run.glob("result.json"))

    def names_in(self, folder: str) -> list[str]:
        return [path.name for path in (self._home / folder).glob("*")]

    def read(self, path: str) -> bytes:
        return (self._home / path).read_bytes()

    def tree(self, folder: str) -> dict[str, bytes]:
        return trainer.tree(str(self._home / folder))

    def left_on_nodes(self, name: str) -> list[str]:
        return [str(path) for path in self._home.glob(f"jobs/{name}/runs/*/work/*")]

    def data_folder(self, name: str) -> str:
        return f"{self._home}-data/{name}"

    def put_data(self, name: str, file: str, content: bytes) -> None:
        Path(self.data_folder(name)).mkdir(parents=True, exist_ok=True)
        Path(self.data_folder(name), file).write_bytes(content)

    def data_on_disk(self, name: str, file: str, content: bytes) -> Path:
        return Path(self.data_folder(name), file)


class YarnSite:
    """The runtime `yarn` has two nodes, and `kerberos` and `docker` have one."""

    heartbeat_seconds = 12
    launch_seconds = 6
    patience_seconds = 180
    at_once = 8
    most_jobs_for_a_name = 1
    _STORE = "/user/alice/submarine"

    def __init__(self, runtime: str, cluster: Cluster) -> None:
        self.runtime, self.cluster = runtime, cluster
        self.reaches_packages = not cluster.variation.has_own_network
        self.image = cluster.image("python") if cluster.variation.docker else None
        self.shared_folder = cluster.shared_dir if self.image else None
        self.read_cache_entries: set[str] = set()
        self._table = ProcessTable(f"={cluster.folder}/")
        # Kept here, since a ResourceManager may forget them.
        self._application_ids: dict[str, set[str]] = defaultdict(set)

    @classmethod
    @contextlib.contextmanager
    def started(cls, runtime: str, folder: Path) -> Iterator["YarnSite"]:
        settings = {
            "yarn.resourcemanager.recovery.enabled": "true",
            "yarn.resourcemanager.fs.state-store.uri": (folder / "rm-state").as_uri(),
            "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": "2000",
            "yarn.nodemanager.recovery.enabled": "true",
            "yarn.nodemanager.recovery.supervised": "true",
            "yarn.nodemanager.recovery.dir": f"{folder}/nm-state/${{yarn.nodemanager.hostname}}",
            "yarn.nm.liveness-monitor.expiry-interval-ms": str(NODE_EXPIRY_SECONDS * 1000),
            "yarn.am.liveness-monitor.expiry-interval-ms": str(MASTER_EXPIRY_SECONDS * 1000),
            # The tests' quicker pace takes CPU that the jobs need.
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "500",
            "yarn.nodemanager.container-monitor.interval-ms": "3000",
            "yarn.resourcemanager.scheduler.monitor.enable": "true",
            f"{_PREEMPTION}.monitoring_interval": "1000",
            f"{_PREEMPTION}.max_wait_before_kill": "6000",
            f"{_PREEMPTION}.total_preemption_per_round": "1",
            f"{_PREEMPTION}.natural_termination_factor": "1",
            "yarn.scheduler.capacity.root.default.capacity": "93.75",
            f"yarn.scheduler.capacity.root.{BORROWING_QUEUE}.capacity": "2",
        }
        own = {"nodes": 2} if runtime == "yarn" else {runtime: True, "services_api": False}
        cluster = Cluster.start(folder, Variation(settings=settings, **own))
        try:
            login = {name: value for name, value in cluster.environment().items() if name != "HADOOP_CONF_DIR"}
            with cluster.network(), mock.patch.dict(os.environ, login):
                yield cls(runtime, cluster)
        finally:
            cluster.stop()

    def client_options(self, has_our_master: bool) -> dict:
        route = {"submarine.yarn.submit": "direct" if has_our_master else "services"}
        settings = _settings(self.heartbeat_seconds, start=120) | route
        return {"runtime": "yarn", "hadoop_conf_dir": str(self.cluster.conf_dir), "settings": settings}

    def processes(self, name: str) -> list[Process]:
        if not self._application_ids[name]:
            with contextlib.suppress(requests.RequestException):
                self._applications(name)
        return self._table.with_any(list(self._application_ids[name]))

    def is_master(self, process: Process) -> bool:
        return "org.apache.hadoop.yarn.service.ServiceMaster" in process.words or process.words[-1:] == ["--master"]

    def holdings(self, name: str) -> list[str]:
        """The name's live applications, and its containers on every node."""
        if live := [
            application["id"] for application in self._applications(name) if application["state"] not in _ENDED
        ]:
            return live
        numbers = [identity.removeprefix("application") + "_" for identity in self._application_ids[name]]
        containers = []
        for node in self.nodes("RUNNING"):
            answer = self._ask(f"http://{node['nodeHTTPAddress']}/ws/v1/node/containers").json()
            containers += [c["id"] for c in (answer["containers"] or {}).get("container", []) if c["state"] != "DONE"]
        return [container for container in containers if any(number in container for number in numbers)]

    def awaits_master(self, name: str) -> bool:
        """Whether YARN believes that it has launched the job's master, and has not heard from it."""
        return any(each["state"] == "ACCEPTED" and each.get("amContainerLogs") for each in self._applications(name))

    def claims_success(self, name: str) -> bool:
        return any(application["finalStatus"] == "SUCCEEDED" for application in self._applications(name))

    def nodes(self, state: str) -> list[dict]:
        answer = self._ask(f"{self.cluster.rm_url}/ws/v1/cluster/nodes", states=state).json()
        return (answer["nodes"] or {}).get("node", [])

    def names_in(self, folder: str) -> list[str]:
        return [entry["pathSuffix"] for entry in self._list(folder)]

    def read(self, path: str) -> bytes:
        answer = self._hdfs(f"{self._STORE}/{path}", op="OPEN")
        answer.raise_for_status()
        return answer.content

    def tree(self, folder: str) -> dict[str, bytes]:
        files = {}
        for entry in self._list(folder):
            name = entry["pathSuffix"]
            if entry["type"] == "FILE":
                files[name] = self.read(f"{folder}/{name}")
            else:
                files |= {f"{name}/{path}": content for path, content in self.tree(f"{folder}/{name}").items()}
        return files

    def left_on_nodes(self, name: str) -> list[str]:
        """YARN removes the tasks' folders, but a Docker engine may keep a container that YARN has forgotten."""
        running = self.cluster.docker("ps", "--format", "{{.Names}}").stdout.decode().split() if self.image else []
        numbers = [identity.removeprefix("application") + "_" for identity in self._application_ids[name]]
        return [container for container in running if any(number in container for number in numbers)]

    def data_folder(self, name: str) -> str:
        return f"/user/alice/data/{name}"

    def put_data(self, name: str, file: str, content: bytes) -> None:
        path = f"{self.data_folder(name)}/{file}"
        self._hdfs(path, "PUT", content, op="CREATE", overwrite="true").raise_for_status()

    def data_on_disk(self, name: str, file: str, content: bytes) -> Path:
        """The DataNode's file of its one block."""
        for block in self.cluster.folder.glob("*/datanode/current/*/current/finalized/*/*/blk_*[0-9]"):
            with contextlib.suppress(FileNotFoundError):
                if block.stat().st_size == len(content) and block.read_bytes() == content:
                    return block
        raise FileNotFoundError(f"no block holds {file} of {name}")

    def _list(self, folder: str) -> list[dict]:
        answer = self._hdfs(f"{self._STORE}/{folder}", op="LISTSTATUS")
        return [] if answer.status_code == 404 else answer.json()["FileStatuses"]["FileStatus"]

    def _hdfs(self, path: str, method: str = "GET", data: bytes | None = None, **query: str) -> requests.Response:
        return self._ask(f"{self.cluster.namenode_url}/webhdfs/v1{quote(path)}", method, data, **query)

    def _ask(self, url: str, method: str = "GET", data: bytes | None = None, **query: str) -> requests.Response:
        if not self.cluster.variation.kerberos:
            return requests.request(method, url, params=query | {"user.name": "alice"}, data=data, timeout=60)
        import gssapi

        server = gssapi.Name(f"HTTP@{urlsplit(url).hostname}", gssapi.NameType.hostbased_service)
        token = base64.b64encode(gssapi.SecurityContext(name=server, usage="initiate").step()).decode()
        return requests.request(
            method, url, params=query, data=data, headers={"Authorization": f"Negotiate {token}"}, timeout=60
        )

    def _applications(self, name: str) -> list[dict]:
        answer = self._ask(f"{self.cluster.rm_url}/ws/v1/cluster/apps", applicationTags=f"name: {name}").json()
        applications = (answer["apps"] or {}).get("app", [])
        self._application_ids[name] |= {application["id"] for application in applications}
        return applications


Site = LocalSite | YarnSite
