"""How to tell that a daemon does its job."""

import json
import socket

from . import ha
from .plan import SUPERUSER, Plan
from .web import json_or_empty


def listens(plan: Plan, port_name: str) -> bool:
    with socket.socket() as probe:
        probe.settimeout(5)
        return probe.connect_ex((plan.host_of(port_name), plan.ports[port_name])) == 0


def web_server_listens(plan: Plan, name: str) -> bool:
    return listens(plan, f"{name}-web")


def namenode_has_started(plan: Plan, name: str) -> bool:
    return _bean(plan, name, "service=NameNode,name=NameNodeStatus").get("State") in ("active", "standby")


def resourcemanager_has_started(plan: Plan, name: str) -> bool:
    return _cluster_info(plan, name).get("state") == "STARTED"


def serves_webhdfs(plan: Plan, name: str) -> bool:
    return bool(json_or_empty(plan, f"{plan.url(name)}/webhdfs/v1/?op=GETFILESTATUS&user.name={SUPERUSER}"))


def is_active(plan: Plan, name: str) -> bool:
    if name.startswith("namenode"):
        return serves_webhdfs(plan, name)
    return _cluster_info(plan, name).get("haState") == "ACTIVE"


def hdfs_is_writable(plan: Plan, name: str) -> bool:
    namenode = _bean(plan, ha.chosen(plan, "namenode"), "service=NameNode,name=NameNodeInfo")
    if namenode.get("Safemode") != "" or not json.loads(namenode.get("LiveNodes") or "{}"):
        return False
    # The NameNode still lists a DataNode that has just been stopped, so ask the DataNode too.
    datanode = _bean(plan, name, "service=DataNode,name=DataNodeInfo")
    links = json.loads(datanode.get("BPServiceActorInfo") or "[]")
    return any(link["ActorState"] == "RUNNING" for link in links)


def node_is_registered(plan: Plan, name: str) -> bool:
    url = plan.url(ha.chosen(plan, "resourcemanager"))
    nodes = (json_or_empty(plan, f"{url}/ws/v1/cluster/nodes?states=RUNNING").get("nodes") or {}).get("node", [])
    listed = any(node["id"] == plan.address(name) for node in nodes)
    return listed and bool(json_or_empty(plan, f"{plan.url(name)}/ws/v1/node/info"))


def _cluster_info(plan: Plan, name: str) -> dict:
    return json_or_empty(plan, f"{plan.url(name)}/ws/v1/cluster/info").get("clusterInfo", {})


def _bean(plan: Plan, daemon: str, name: str) -> dict:
    beans = json_or_empty(plan, f"{plan.url(daemon)}/jmx?qry=Hadoop:{name}").get("beans")
    return beans[0] if beans else {}
