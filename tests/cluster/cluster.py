"""The handle that tests hold on a cluster."""

import contextlib
import os
import subprocess
from pathlib import Path

from . import daemons, folders, ha, tls
from .docker.engine import Engine
from .docker.images import ensure_image
from .docker.network import ADDRESS, PrivateNetwork
from .docker.node import docker_settings, install_executor
from .docker.registry import private_registry
from .errors import ClusterError
from .hdfs_contents import populate_hdfs
from .install import install_hadoop
from .jars import hadoop_jars
from .java import java_home_for
from .kerberos.hadoop import compile_secure_io, kerberos_settings
from .kerberos.realm import Realm, check_kerberos_requirements
from .plan import SUPERUSER, Plan, free_ports
from .processes import end_all
from .settings import default_settings
from .tools import java_home, system_python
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
        self.nodemanager_url = plan.url("nodemanager")

    @property
    def rm_url(self) -> str:
        return self._plan.url(ha.chosen(self._plan, "resourcemanager"))

    @property
    def namenode_url(self) -> str:
        return self._plan.url(ha.chosen(self._plan, "namenode"))

    @property
    def ca_bundle(self) -> Path:
        if not self.variation.tls:
            raise ClusterError("This cluster has no CA. Start it with Variation(tls=True) or --tls.")
        return tls.ca_bundle(self._plan)

    @classmethod
    def start(cls, folder: Path, variation: Variation = Variation()) -> "Cluster":  # noqa: B008 (frozen)
        """Start a cluster in the folder, or return the same one if it is up there already."""
        folder = folders.checked(folder)
        if variation.docker:
            Engine(folder).check_requirements()
        if variation.kerberos:
            check_kerberos_requirements()
        java_home()
        system_python()
        jars = hadoop_jars(variation.version)
        java_home_for(variation)
        with folders.locked(folder):
            if running := cls._whole_cluster_in(folder):
                if running.variation != variation:
                    raise ClusterError(f"{folder} runs {running.variation}. Take it down first.")
                return running
            _clear(folder)
            cluster = cls(Plan(folder, variation, ADDRESS if variation.docker else "localhost", free_ports()))
            try:
                cluster._build(jars)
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
        return PrivateNetwork(self.folder).inside() if self.variation.docker else contextlib.nullcontext()

    def yarn(self, *args: str, user: str = "alice") -> subprocess.CompletedProcess[bytes]:
        """Run Hadoop's own `yarn` command."""
        inherited = {name: value for name, value in os.environ.items() if name != "HADOOP_USER_NAME"}
        with self.network():
            return subprocess.run(
                [self.hadoop_home / "bin/yarn", *args],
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

    def stop_daemon(self, name: str) -> None:
        daemons.process(self._plan, name).stop()

    def fail_over(self, role: str) -> None:
        """Make the other "resourcemanager" or "namenode" active, and wait until it serves."""
        with self.network():
            daemons.fail_over(self._plan, role)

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

    def _daemon_pids(self) -> list[int | None]:
        pids = [daemons.process(self._plan, name).pid for name in self._plan.daemons]
        return [*pids, self._engine.process.pid] if self.variation.docker else pids

    def _build(self, jars: list[Path]) -> None:
        plan = self._plan
        plan.save()
        self.folder.chmod(0o755)
        self.shared_dir.mkdir()
        self.shared_dir.chmod(0o1777)
        settings = default_settings(plan) | (docker_settings(plan) if self.variation.docker else {})
        if self.variation.kerberos:
            settings |= kerberos_settings(plan)
        if self.variation.ha:
            settings |= ha.ha_settings(plan)
        if self.variation.tls:
            settings |= tls.tls_settings(plan)
            tls.create_certificates(plan)
        install_hadoop(plan, jars, settings | dict(self.variation.settings))
        if self.variation.docker:
            self._start_docker()
        if self.variation.kerberos:
            self._realm.create()
            self.start_daemon("kdc")
            compile_secure_io(plan)
        with self.network():
            daemons.launch_all(plan)
            for name in plan.daemons:
                daemons.wait_until_ready(plan, name)
            populate_hdfs(plan)
        (self.folder / READY_FILE).touch()

    def _start_docker(self) -> None:
        install_executor(self._plan, self._engine)
        PrivateNetwork(self.folder).create()
        with self.network():
            self._engine.launch()
        self._engine.wait_until_ready()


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
