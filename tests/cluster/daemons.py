"""Hadoop's daemons: how each one starts, and how to tell that it is ready."""

import json
import socket
from collections.abc import Callable
from dataclasses import dataclass

from .errors import ClusterError
from .install import class_path, hadoop_environment, java_command
from .kerberos.realm import Realm
from .plan import SUPERUSER, Plan
from .processes import Background
from .tools import run
from .web import json_or_empty


@dataclass(frozen=True)
class Daemon:
    main_class: str
    is_ready: Callable[[Plan], bool]
    reports_to: str | None = None


def _bean(plan: Plan, daemon: str, name: str) -> dict:
    beans = json_or_empty(plan, f"{plan.url(daemon)}/jmx?qry=Hadoop:{name}").get("beans")
    return beans[0] if beans else {}


def _listens(plan: Plan, port_name: str) -> bool:
    with socket.socket() as probe:
        probe.settimeout(5)
        return probe.connect_ex((plan.host, plan.ports[port_name])) == 0


def _namenode_serves(plan: Plan) -> bool:
    return bool(json_or_empty(plan, f"{plan.url('namenode')}/webhdfs/v1/?op=GETFILESTATUS&user.name={SUPERUSER}"))


def _hdfs_is_writable(plan: Plan) -> bool:
    namenode = _bean(plan, "namenode", "service=NameNode,name=NameNodeInfo")
    if namenode.get("Safemode") != "" or not json.loads(namenode.get("LiveNodes") or "{}"):
        return False
    # The NameNode still lists a DataNode that has just been stopped, so ask the DataNode too.
    datanode = _bean(plan, "datanode", "service=DataNode,name=DataNodeInfo")
    links = json.loads(datanode.get("BPServiceActorInfo") or "[]")
    return any(link["ActorState"] == "RUNNING" for link in links)


def _resourcemanager_serves(plan: Plan) -> bool:
    info = json_or_empty(plan, f"{plan.url('resourcemanager')}/ws/v1/cluster/info").get("clusterInfo", {})
    return info.get("state") == "STARTED"


def _node_is_registered(plan: Plan) -> bool:
    nodes = json_or_empty(plan, f"{plan.url('resourcemanager')}/ws/v1/cluster/nodes?states=RUNNING").get("nodes")
    return bool(nodes and nodes.get("node") and json_or_empty(plan, f"{plan.url('nodemanager')}/ws/v1/node/info"))


DAEMONS = {
    "kdc": Daemon("", lambda plan: _listens(plan, "kdc")),
    "zookeeper": Daemon("org.apache.zookeeper.server.ZooKeeperServerMain", lambda plan: _listens(plan, "zookeeper")),
    "namenode": Daemon("org.apache.hadoop.hdfs.server.namenode.NameNode", _namenode_serves),
    "resourcemanager": Daemon("org.apache.hadoop.yarn.server.resourcemanager.ResourceManager", _resourcemanager_serves),
    "datanode": Daemon("org.apache.hadoop.hdfs.server.datanode.DataNode", _hdfs_is_writable, "namenode"),
    "nodemanager": Daemon(
        "org.apache.hadoop.yarn.server.nodemanager.NodeManager", _node_is_registered, "resourcemanager"
    ),
}


def process(plan: Plan, name: str) -> Background:
    if name not in plan.daemons:
        raise ClusterError(f"There is no daemon {name!r}. Choose from {', '.join(plan.daemons)}.")
    return Background(plan.folder, name)


def launch(plan: Plan, name: str) -> None:
    background = process(plan, name)
    if name == "kdc":
        Realm(plan).launch(background)
        return
    arguments = []
    if name == "zookeeper":
        arguments = [_write_zookeeper_settings(plan)]
    elif name == "namenode" and not (plan.data_dir / "namenode").exists():
        run(*_command(plan, name), "-format", "-nonInteractive", env=_environment(plan, name), timeout=180)
    background.start([*_command(plan, name), *arguments], _environment(plan, name))


def wait_until_ready(plan: Plan, name: str) -> None:
    """Wait for the daemon, then for its link to its master or worker, if that one runs."""
    daemon, background = DAEMONS[name], process(plan, name)
    if daemon.reports_to and not process(plan, daemon.reports_to).pid:
        background.wait_until(lambda: _listens(plan, f"{name}-web"))
        return
    background.wait_until(lambda: daemon.is_ready(plan))
    for worker, details in DAEMONS.items():
        if details.reports_to == name and process(plan, worker).pid:
            wait_until_ready(plan, worker)


def _command(plan: Plan, name: str) -> list[str]:
    scratch = plan.data_dir / "tmp"
    scratch.mkdir(parents=True, exist_ok=True)
    return [*java_command(plan), f"-Djava.io.tmpdir={scratch}", DAEMONS[name].main_class]


def _environment(plan: Plan, name: str) -> dict[str, str]:
    environment = hadoop_environment(plan) | {"CLASSPATH": class_path(plan)}
    if not plan.variation.kerberos:
        environment["HADOOP_USER_NAME"] = SUPERUSER
    elif name == "nodemanager":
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
