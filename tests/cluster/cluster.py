"""The handle that tests hold on a cluster."""

import contextlib
import os
import subprocess
from pathlib import Path

from . import daemons, folders, ha, tls
from .build import build, check_requirements
from .docker.engine import Engine
from .docker.images import ensure_image
from .docker.network import ADDRESS, PrivateNetwork
from .docker.registry import private_registry
from .errors import ClusterError
from .jars import hadoop_jars
from .kerberos.realm import Realm
from .nodes import Node
from .plan import SUPERUSER, Plan, free_ports
from .processes import end_all
from .tools import last_lines
from .variation import Variation

READY_FILE = "ready"


class Cluster:
    superuser = SUPERUSER

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.folder = plan.folder
        self.variation = plan.variation
        self.hadoop_home = plan.hadoop_home
        self.conf_dir = plan.conf_dir
        self.shared_dir = plan.shared_dir
        self.namenode_address = plan.address("namenode")
        self.nodemanager_url = plan.url("nodemanager")
        self.node_managers = plan.node_managers
        self.node_addresses = [plan.host_of(name) for name in plan.node_managers]

    @property
    def rm_url(self) -> str:
        return self._plan.url(ha.chosen(self._plan, "resourcemanager"))

    @property
    def namenode_url(self) -> str:
        return self._plan.url(ha.chosen(self._plan, "namenode"))

    @property
    def httpfs_url(self) -> str:
        if not self.variation.httpfs:
            raise ClusterError("This cluster has no HttpFS. Start it with Variation(httpfs=True) or --httpfs.")
        return self._plan.url("httpfs")

    @property
    def ca_bundle(self) -> Path:
        if not self.variation.tls:
            raise ClusterError("This cluster has no CA. Start it with Variation(tls=True) or --tls.")
        return tls.ca_bundle(self._plan)

    @classmethod
    def start(cls, folder: Path, variation: Variation = Variation()) -> "Cluster":  # noqa: B008 (frozen)
        """Start a cluster in the folder, or return the same one if it is up there already."""
        folder = folders.checked(folder)
        check_requirements(folder, variation)
        jars = hadoop_jars(variation.version)
        with folders.locked(folder):
            if running := cls._whole_cluster_in(folder):
                if running.variation != variation:
                    raise ClusterError(f"{folder} runs {running.variation}. Take it down first.")
                return running
            _clear(folder)
            cluster = cls(Plan(folder, variation, ADDRESS if variation.has_own_network else "localhost", free_ports()))
            try:
                build(cluster._plan, jars)
                (folder / READY_FILE).touch()
            except BaseException:
                _clear(folder)
                folder.rmdir()
                raise
            return cluster

    @classmethod
    def load(cls, folder: Path) -> "Cluster":
        """Return the cluster that is up in the folder."""
        cluster = cls(Plan.load(folders.checked(folder)))
        if not (cluster.folder / READY_FILE).exists() or not any(cluster._daemon_pids()):
            raise ClusterError(f"The cluster in {folder} is not up. Run `scripts/cluster up`.")
        return cluster

    def stop(self) -> None:
        """End everything that the cluster started, and remove its folder."""
        take_down(self.folder)

    def environment(self, user: str = "alice") -> dict[str, str]:
        exports = {"HADOOP_CONF_DIR": str(self.conf_dir)}
        exports |= self._realm.ticket_environment(user) if self.variation.kerberos else {"HADOOP_USER_NAME": user}
        if self.variation.docker:
            exports["DOCKER_HOST"] = self._engine.host
        return exports

    def principal(self, user: str) -> str:
        return self._realm.principal(user)

    def keytab(self, user: str) -> Path:
        return self._realm.keytab(user)

    def kinit(self, user: str, cache_path: Path, lifetime: str = "1h") -> None:
        """Put a new ticket in the file. The lifetime is in kinit's spelling, such as 2s."""
        self._realm.kinit(user, cache_path, lifetime)

    def network(self) -> contextlib.AbstractContextManager[None]:
        """Put the calling thread, and the threads and processes it starts, where they reach the cluster."""
        return PrivateNetwork(self.folder).inside() if self.variation.has_own_network else contextlib.nullcontext()

    def yarn(self, *args: str, user: str = "alice") -> subprocess.CompletedProcess[bytes]:
        """Run Hadoop's own `yarn` command."""
        return self._run("yarn", args, user)

    def hadoop(self, *args: str, user: str = "alice") -> str:
        """Run Hadoop's own `hadoop` command, and return its output."""
        done = self._run("hadoop", args, user)
        if done.returncode:
            raise ClusterError(f"`hadoop {' '.join(args)}` failed:\n{last_lines((done.stdout + done.stderr).decode())}")
        return done.stdout.decode()

    def _run(self, program: str, args: tuple[str, ...], user: str) -> subprocess.CompletedProcess[bytes]:
        inherited = {name: value for name, value in os.environ.items() if name != "HADOOP_USER_NAME"}
        with self.network():
            return subprocess.run(
                [self.hadoop_home / "bin" / program, *args],
                env=inherited | self.environment(user),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=180,
            )

    def docker(self, *args: str) -> subprocess.CompletedProcess[bytes]:
        """Run the `docker` command against the cluster's engine."""
        return self._engine.call(*args)

    def image(self, kind: str) -> str:
        """Return the name of a test image, building it on first use."""
        return ensure_image(self._engine, kind)

    def private_registry(self) -> contextlib.AbstractContextManager[tuple[str, Path]]:
        """Yield the name of an image that needs a login, and a Docker config.json that holds the login."""
        return private_registry(self._engine)

    def start_daemon(self, name: str) -> None:
        with self.network():
            if not daemons.process(self._plan, name).pid:
                daemons.launch(self._plan, name)
            daemons.wait_until_ready(self._plan, name)

    def pid_of(self, name: str) -> int | None:
        return daemons.process(self._plan, name).pid

    def stop_daemon(self, name: str) -> None:
        daemons.process(self._plan, name).stop()

    def fail_over(self, role: str) -> None:
        """Make the other "resourcemanager" or "namenode" active, and wait until it serves."""
        with self.network():
            daemons.fail_over(self._plan, role)

    def cut_off(self, index: int) -> None:
        """Take the node's link down. Its processes go on."""
        self._node(index).set_link(up=False)

    def reconnect(self, index: int) -> None:
        """Bring the node's link up, and wait until the ResourceManager lists it as running."""
        node = self._node(index)
        node.set_link(up=True)
        if daemons.process(self._plan, node.daemon).pid:
            with self.network():
                daemons.wait_until_ready(self._plan, node.daemon)

    def restart(self, daemon_name: str) -> None:
        self.stop_daemon(daemon_name)
        self.start_daemon(daemon_name)

    @property
    def _engine(self) -> Engine:
        if not self.variation.docker:
            raise ClusterError("This cluster has no Docker. Start it with Variation(docker=True) or --docker.")
        return Engine(self.folder)

    @property
    def _realm(self) -> Realm:
        if not self.variation.kerberos:
            raise ClusterError("This cluster has no Kerberos. Start it with Variation(kerberos=True) or --kerberos.")
        return Realm(self._plan)

    @classmethod
    def _whole_cluster_in(cls, folder: Path) -> "Cluster | None":
        try:
            cluster = cls.load(folder)
        except ClusterError:
            return None
        return cluster if all(cluster._daemon_pids()) else None

    def _node(self, index: int) -> Node:
        if self.variation.nodes == 1:
            raise ClusterError("This cluster has one node. Start it with Variation(nodes=2) or --nodes 2.")
        if index not in range(self.variation.nodes):
            raise ClusterError(f"There is no node {index!r}. Choose from 0 to {self.variation.nodes - 1}.")
        return Node(self._plan, self.node_managers[index])

    def _daemon_pids(self) -> list[int | None]:
        pids = [daemons.process(self._plan, name).pid for name in self._plan.daemons]
        return [*pids, self._engine.process.pid] if self.variation.docker else pids


def take_down(folder: Path) -> None:
    """Remove whatever is left of a cluster, be it whole, broken or gone."""
    folder = folders.checked(folder)
    if not folder.exists():
        _end(folder)
        return
    with folders.locked(folder):
        _clear(folder)
        folder.rmdir()


def _end(folder: Path) -> None:
    end_all(folder)
    Engine(folder).remove_cgroups()


def _clear(folder: Path) -> None:
    _end(folder)
    folders.empty(folder)
