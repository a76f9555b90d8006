"""The cluster's daemons: starting each one, and waiting for it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass

from . import ha, readiness
from .errors import ClusterError
from .httpfs import prepare_httpfs
from .install import class_path, hadoop_environment, java_command
from .kerberos.realm import Realm
from .kms import prepare_kms
from .nodes import Node
from .plan import SUPERUSER, Plan
from .processes import Background
from .tools import run


@dataclass(frozen=True)
class Role:
    main_class: str | None
    is_ready: Callable[[Plan, str], bool]
    reports_to: str | None = None


ROLES = {
    "kdc": Role(None, readiness.listens),
    "zookeeper": Role("org.apache.zookeeper.server.ZooKeeperServerMain", readiness.listens),
    "kms": Role("org.apache.hadoop.crypto.key.kms.server.KMSWebServer", readiness.web_server_listens),
    "namenode": Role("org.apache.hadoop.hdfs.server.namenode.NameNode", readiness.namenode_has_started),
    "resourcemanager": Role(
        "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager", readiness.resourcemanager_has_started
    ),
    "datanode": Role("org.apache.hadoop.hdfs.server.datanode.DataNode", readiness.hdfs_is_writable, "namenode"),
    "nodemanager": Role(
        "org.apache.hadoop.yarn.server.nodemanager.NodeManager", readiness.node_is_registered, "resourcemanager"
    ),
    "httpfs": Role("org.apache.hadoop.fs.http.server.HttpFSServerWebServer", readiness.serves_webhdfs, "namenode"),
}


def process(plan: Plan, name: str) -> Background:
    if name not in plan.daemons:
        raise ClusterError(f"There is no daemon {name!r}. Choose from {', '.join(plan.daemons)}.")
    return Background(plan.folder, name)


def launch_all(plan: Plan) -> None:
    # HDFS goes last, so that the others start while it is formatted.
    for name in sorted(plan.daemons, key=lambda name: _role(name) in ("namenode", "datanode")):
        if not process(plan, name).pid:
            launch(plan, name)


def launch(plan: Plan, name: str) -> None:
    background = process(plan, name)
    if name == "kdc":
        Realm(plan).launch(background)
        return
    if name == "namenode" and not (plan.data_dir / "namenode").exists():
        _format_hdfs(plan)
    background.start(_command(plan, name), _environment(plan, name))


def wait_until_ready(plan: Plan, name: str) -> None:
    """Wait for the daemon, then for its link to its master or workers, if those run."""
    role, background = ROLES[_role(name)], process(plan, name)
    if role.reports_to and not process(plan, ha.chosen(plan, role.reports_to)).pid:
        background.wait_until(lambda: readiness.web_server_listens(plan, name))
        return
    background.wait_until(lambda: role.is_ready(plan, name))
    if _role(name) in ha.ADMIN_TOOLS and name == ha.chosen(plan, _role(name)):
        if plan.variation.ha:
            ha.make_active(plan, name)
        background.wait_until(lambda: readiness.is_active(plan, name))
        for worker in plan.daemons:
            if ROLES[_role(worker)].reports_to == _role(name) and process(plan, worker).pid:
                wait_until_ready(plan, worker)


def fail_over(plan: Plan, role: str) -> None:
    if not plan.variation.ha:
        raise ClusterError("This cluster has no standby. Start it with Variation(ha=True) or --ha.")
    if role not in ha.ADMIN_TOOLS:
        raise ClusterError(f"{role!r} cannot fail over. Choose from {', '.join(ha.ADMIN_TOOLS)}.")
    old = ha.chosen(plan, role)
    new = f"{role}2" if old == role else role
    if not process(plan, new).pid:
        raise ClusterError(f"The standby, {new}, is stopped.")
    if process(plan, old).pid:
        ha.make_standby(plan, old)
    ha.choose_other(plan, role)
    wait_until_ready(plan, new)


def _role(name: str) -> str:
    return name.rstrip("23")


def _format_hdfs(plan: Plan) -> None:
    run(*_command(plan, "namenode"), "-format", "-nonInteractive", env=_environment(plan, "namenode"), timeout=180)
    if plan.variation.ha:
        shutil.copytree(plan.data_dir / "namenode", plan.data_dir / "namenode2")


def _command(plan: Plan, name: str) -> list[str]:
    scratch = plan.data_dir / "tmp" / name
    scratch.mkdir(parents=True, exist_ok=True)
    java = [*java_command(plan), f"-Djava.io.tmpdir={scratch}"]
    main_class = str(ROLES[_role(name)].main_class)
    if name == "httpfs":
        return [*java, *prepare_httpfs(plan), main_class]
    if name == "kms":
        return [*java, *prepare_kms(plan), main_class]
    if name == "zookeeper":
        return [*java, main_class, _write_zookeeper_settings(plan)]
    if _role(name) == "nodemanager" and plan.variation.nodes > 1:
        return Node(plan, name).nodemanager_command(java, main_class)
    return [*java, main_class, *(ha.identity_arguments(name) if plan.variation.ha else [])]


def _environment(plan: Plan, name: str) -> dict[str, str]:
    environment = hadoop_environment(plan) | {"CLASSPATH": class_path(plan)}
    if not plan.variation.kerberos:
        environment["HADOOP_USER_NAME"] = SUPERUSER
    elif _role(name) == "nodemanager":
        environment["CLASSPATH"] = f"{plan.stand_in_classes}:{class_path(plan)}"
    return environment


def _write_zookeeper_settings(plan: Plan) -> str:
    path = plan.conf_dir / "zoo.cfg"
    path.write_text(
        f"dataDir={plan.data_dir}/zookeeper\n"
        f"clientPortAddress={plan.host}\n"
        f"clientPort={plan.ports['zookeeper']}\n"
        "maxClientCnxns=0\n"
        "forceSync=no\n"
        "preAllocSize=1024\n"
        "admin.enableServer=false\n"
    )
    return str(path)
