"""Where a cluster's parts are: its folders, address and ports."""

import json
import random
import re
import socket
from dataclasses import asdict, dataclass
from pathlib import Path

from .errors import ClusterError
from .variation import Variation

PLAN_FILE = "cluster.json"
SUPERUSER = "hadoop"
USERS = ("alice", "bob")
# Where there are several nodes, next to the masters' address.
NODE_ADDRESSES = {"nodemanager": "198.51.100.11", "nodemanager2": "198.51.100.12", "nodemanager3": "198.51.100.13"}
PORT_NAMES = (
    "namenode",
    "namenode-web",
    "datanode",
    "datanode-ipc",
    "datanode-web",
    "resourcemanager",
    "resourcemanager-admin",
    "resourcemanager-scheduler",
    "resourcemanager-tracker",
    "resourcemanager-web",
    "nodemanager",
    "nodemanager-localizer",
    "nodemanager-web",
    "zookeeper",
    "kdc",
    "httpfs-web",
    "kms-web",
)
# The second daemon of a kind has a 2 after its name.
PORT_NAMES += tuple(
    re.sub(r"^\w+", r"\g<0>2", name) for name in PORT_NAMES if re.match("namenode|resourcemanager|nodemanager", name)
)
PORT_NAMES += ("nodemanager3", "nodemanager3-localizer", "nodemanager3-web")


@dataclass(frozen=True)
class Plan:
    folder: Path
    variation: Variation
    host: str
    ports: dict[str, int]

    @classmethod
    def load(cls, folder: Path) -> "Plan":
        try:
            saved = json.loads((folder / PLAN_FILE).read_text())
            return cls(folder, Variation(**saved["variation"]), saved["host"], saved["ports"])
        except (OSError, ValueError, KeyError, TypeError):
            raise ClusterError(f"No cluster is up in {folder}. Run `scripts/cluster up`.") from None

    def save(self) -> None:
        saved = {"variation": asdict(self.variation), "host": self.host, "ports": self.ports}
        (self.folder / PLAN_FILE).write_text(json.dumps(saved, indent=2) + "\n")

    def host_of(self, port_name: str) -> str:
        daemon = port_name.partition("-")[0]
        return NODE_ADDRESSES.get(daemon, self.host) if self.variation.nodes > 1 else self.host

    def address(self, port_name: str) -> str:
        return f"{self.host_of(port_name)}:{self.ports[port_name]}"

    def url(self, daemon: str) -> str:
        return f"{self.scheme}://" + self.address(f"{daemon}-web")

    @property
    def scheme(self) -> str:
        return "https" if self.variation.tls else "http"

    @property
    def daemons(self) -> list[str]:
        """The names of this cluster's daemons, in the order in which they become ready."""
        wanted = {
            "kdc": self.variation.kerberos and not self.variation.realm_of,
            "kms": self.variation.kms,
            "zookeeper": self.variation.services_api or self.variation.ha,
            "namenode": True,
            "namenode2": self.variation.ha,
            "resourcemanager": True,
            "resourcemanager2": self.variation.ha,
            "datanode": True,
            "nodemanager": True,
            "nodemanager2": self.variation.nodes > 1,
            "nodemanager3": self.variation.nodes > 2,
            "httpfs": self.variation.httpfs,
        }
        of_yarn = ("zookeeper", "resourcemanager", "nodemanager") if self.variation.hdfs_only else ()
        return [name for name, runs in wanted.items() if runs and not name.startswith(of_yarn)]

    @property
    def node_managers(self) -> list[str]:
        return list(NODE_ADDRESSES)[: self.variation.nodes]

    @property
    def stand_in_classes(self) -> Path:
        return self.data_dir / "classes"

    @property
    def hadoop_home(self) -> Path:
        return self.folder / "hadoop"

    @property
    def conf_dir(self) -> Path:
        return self.hadoop_home / "etc/hadoop"

    @property
    def data_dir(self) -> Path:
        return self.folder / "data"

    @property
    def node_local_dir(self) -> Path:
        return self.folder / "node/local"

    @property
    def node_log_dir(self) -> Path:
        return self.folder / "node/logs"

    @property
    def shared_dir(self) -> Path:
        return self.folder / "shared"


def free_ports() -> dict[str, int]:
    # Below the kernel's ephemeral range, where no outgoing connection can take a port before its daemon
    # does. SystemRandom, because test runners seed the usual generator alike in every process.
    candidates = random.SystemRandom().sample(range(10000, 32000), 500)
    return dict(zip(PORT_NAMES, filter(_is_free, candidates), strict=False))


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
