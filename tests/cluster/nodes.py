"""Several nodes, each with a network namespace and a host name of its own, on the masters' bridge."""

import contextlib
import os
from pathlib import Path

from .docker.network import BRIDGE, PrivateNetwork
from .errors import ClusterError
from .plan import NODE_ADDRESSES, Plan
from .processes import Background
from .settings import nodemanager_addresses
from .tools import require, run

DECOY_ADDRESS = "172.17.0.1/16"


def check_node_requirements() -> None:
    if os.geteuid():
        raise ClusterError("Several nodes need root, for their network namespaces.")


def several_node_settings() -> dict[str, str]:
    return {
        "yarn.nodemanager.resource.memory-mb": "8192",
        # Checked every third of this time, so a silent node is lost after 12 to 16 s.
        "yarn.nm.liveness-monitor.expiry-interval-ms": "12000",
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
    }


class Node:
    def __init__(self, plan: Plan, daemon: str) -> None:
        self._plan = plan
        self.daemon = daemon
        self.address = plan.host_of(daemon)
        self.host_name = _host_name(self.address)
        self._holder = Background(plan.folder, f"{self.host_name}-namespaces")
        self._folder = plan.folder / self.host_name

    def create(self) -> None:
        self._write_hosts_files()
        # The mount is in the holder's own mount namespace, so it ends with the node's processes.
        script = f"mount --bind {self._folder}/hosts /etc/hosts && hostname {self.host_name} && exec sleep infinity"
        self._holder.start([require("unshare", "util-linux"), "--net", "--uts", "--mount", "sh", "-c", script])
        self._holder.wait_until(self._holder_sleeps, 30)
        self._ip_on_node("link set lo up")
        # Made first, so that it is listed before the real interface.
        self._ip_on_node("link add name docker0 type bridge")
        self._ip_on_node(f"address add {DECOY_ADDRESS} dev docker0")
        self._ip_on_node("link set docker0 up")
        self._ip_on_bridge(f"link add name {self.host_name} type veth peer name eth0 netns {self._holder_pid()}")
        self._ip_on_bridge(f"link set {self.host_name} master {BRIDGE} up")
        self._ip_on_node(f"address add {self.address}/24 dev eth0")
        self._ip_on_node("link set eth0 up")

    def set_link(self, *, up: bool) -> None:
        self._ip_on_bridge(f"link set {self.host_name} {'up' if up else 'down'}")

    def nodemanager_command(self, java: list[str], main_class: str) -> list[str]:
        own = nodemanager_addresses(self._plan, self.daemon) | {
            "yarn.nodemanager.local-dirs": str(self._folder / "local"),
            "yarn.nodemanager.log-dirs": str(self._folder / "logs"),
        }
        overrides = [word for key, value in own.items() for word in ("-D", f"{key}={value}")]
        return [*self._enter(), *java, f"-Djdk.net.hosts.file={self._folder}/nodemanager-hosts", main_class, *overrides]

    def _write_hosts_files(self) -> None:
        self._folder.mkdir()
        nodes = "".join(f"{address} {_host_name(address)}\n" for address in NODE_ADDRESSES.values())
        (self._folder / "hosts").write_text(f"127.0.0.1 localhost\n{nodes}")
        # A NodeManager that found a name for its address would advertise it, and clients could not resolve it.
        (self._folder / "nodemanager-hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {self.host_name}\n")

    def _holder_sleeps(self) -> bool:
        with contextlib.suppress(OSError):
            return Path(f"/proc/{self._holder.pid}/comm").read_text() == "sleep\n"
        return False

    def _holder_pid(self) -> int:
        if pid := self._holder.pid:
            return pid
        raise ClusterError(f"The namespaces of {self.host_name} are gone. Start the cluster again.")

    def _enter(self) -> list[str]:
        target = f"--target={self._holder_pid()}"
        return [require("nsenter", "util-linux"), target, "--net", "--uts", "--mount", "--wd"]

    def _ip_on_node(self, arguments: str) -> None:
        run(*self._enter(), require("ip", "iproute2"), *arguments.split())

    def _ip_on_bridge(self, arguments: str) -> None:
        with PrivateNetwork(self._plan.folder).inside():
            run(require("ip", "iproute2"), *arguments.split())


def _host_name(address: str) -> str:
    return f"node{list(NODE_ADDRESSES.values()).index(address)}"
