"""The Hadoop settings of the default cluster."""

from .java import jvm_options
from .plan import SUPERUSER, USERS, Plan

FRAMEWORK_ARCHIVE = "/yarn-services/service-dep.tar.gz"
JAR_FOLDERS = ("common", "common/lib", "hdfs", "hdfs/lib", "yarn", "yarn/lib")
FAIR_SCHEDULER = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"
NOT_STOCK = (
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms",
    "yarn.nodemanager.container-monitor.interval-ms",
    "yarn.scheduler.minimum-allocation-mb",
    "yarn.nodemanager.vmem-check-enabled",
    "yarn.scheduler.capacity.resource-calculator",
    "yarn.scheduler.capacity.maximum-am-resource-percent",
    "yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments",
)


def default_settings(plan: Plan) -> dict[str, str]:
    settings = _addresses(plan) | _storage(plan) | _services(plan) | _limits() | _queues() | _quickness()
    if plan.variation.fair:
        settings["yarn.resourcemanager.scheduler.class"] = FAIR_SCHEDULER
    return {key: value for key, value in settings.items() if not (plan.variation.stock and key in NOT_STOCK)}


def namenode_web_key(plan: Plan) -> str:
    return f"dfs.namenode.{plan.scheme}-address"


def resourcemanager_addresses(plan: Plan, name: str) -> dict[str, str]:
    return {
        "yarn.resourcemanager.hostname": plan.host,
        "yarn.resourcemanager.address": plan.address(name),
        "yarn.resourcemanager.admin.address": plan.address(f"{name}-admin"),
        "yarn.resourcemanager.scheduler.address": plan.address(f"{name}-scheduler"),
        "yarn.resourcemanager.resource-tracker.address": plan.address(f"{name}-tracker"),
        f"yarn.resourcemanager.{_webapp_key(plan)}": plan.address(f"{name}-web"),
    }


def nodemanager_addresses(plan: Plan, name: str) -> dict[str, str]:
    return {
        "yarn.nodemanager.hostname": plan.host_of(name),
        "yarn.nodemanager.address": plan.address(name),
        "yarn.nodemanager.localizer.address": plan.address(f"{name}-localizer"),
        f"yarn.nodemanager.{_webapp_key(plan)}": plan.address(f"{name}-web"),
    }


def _webapp_key(plan: Plan) -> str:
    return "webapp.https.address" if plan.variation.tls else "webapp.address"


def _addresses(plan: Plan) -> dict[str, str]:
    workers = nodemanager_addresses(plan, "nodemanager") | {
        "dfs.datanode.hostname": plan.host,
        "dfs.datanode.address": plan.address("datanode"),
        "dfs.datanode.ipc.address": plan.address("datanode-ipc"),
        f"dfs.datanode.{plan.scheme}.address": plan.address("datanode-web"),
    }
    if plan.variation.ha:  # The masters' addresses are then given for each id.
        return workers
    namenode = {
        "fs.defaultFS": "hdfs://" + plan.address("namenode"),
        namenode_web_key(plan): plan.address("namenode-web"),
    }
    return workers | namenode | resourcemanager_addresses(plan, "resourcemanager")


def _storage(plan: Plan) -> dict[str, str]:
    # hadoop.tmp.dir keeps its default on purpose: masters of different users collide in it on HDFS, as
    # they do on real sites, and the client has to cope.
    groups = [f"{user}={user}" for user in (SUPERUSER, *USERS)]
    return {
        "dfs.namenode.name.dir": (plan.data_dir / "namenode").as_uri(),
        "dfs.datanode.data.dir": (plan.data_dir / "datanode").as_uri(),
        "dfs.replication": "1",
        "dfs.permissions.enabled": "true",
        "hadoop.user.group.static.mapping.overrides": ";".join(["dr.who=", *groups]),
        "yarn.nodemanager.local-dirs": str(plan.node_local_dir),
        "yarn.nodemanager.log-dirs": str(plan.node_log_dir),
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
        "yarn.node-attribute.fs-store.root-dir": (plan.data_dir / "node-attributes").as_uri(),
        "yarn.log-aggregation-enable": "true",
    }


def _services(plan: Plan) -> dict[str, str]:
    if not plan.variation.services_api:
        return {}
    jars = [f"{plan.hadoop_home}/share/hadoop/{folder}/*" for folder in JAR_FOLDERS]
    return {
        "yarn.webapp.api-service.enable": "true",
        "hadoop.registry.zk.quorum": plan.address("zookeeper"),
        # The archive is all but empty, which spares each master 100 MB. Its jars come from the node.
        "yarn.service.framework.path": FRAMEWORK_ARCHIVE,
        "yarn.service.classpath": ",".join(jars),
        "yarn.service.am.java.opts": " ".join(jvm_options(plan.variation)),
    }


def _limits() -> dict[str, str]:
    return {
        "yarn.nodemanager.resource.memory-mb": str(48 * 1024),
        "yarn.nodemanager.resource.cpu-vcores": "128",
        "yarn.scheduler.minimum-allocation-mb": "64",
        "yarn.scheduler.maximum-allocation-mb": "8192",
        "yarn.scheduler.maximum-allocation-vcores": "8",
        "yarn.nodemanager.pmem-check-enabled": "true",
        "yarn.nodemanager.vmem-check-enabled": "false",
        # Left on, this hands memory limits to cgroups, which are not in use.
        "yarn.nodemanager.resource.memory.enforced": "false",
    }


def _queues() -> dict[str, str]:
    settings = {
        "resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        "maximum-am-resource-percent": "1.0",
        "per-node-heartbeat.maximum-offswitch-assignments": "100",
        "root.queues": "default,research,tiny",
    }
    # Percentages of the node: tiny's 4.25 is just over 2 GiB, and 5 vcores.
    for queue, share, maximum in (("default", 60, 100), ("research", 35.75, 100), ("tiny", 4.25, 4.25)):
        settings[f"root.{queue}.capacity"] = str(share)
        settings[f"root.{queue}.maximum-capacity"] = str(maximum)
        settings[f"root.{queue}.user-limit-factor"] = "100"
    return {f"yarn.scheduler.capacity.{key}": value for key, value in settings.items()}


def _quickness() -> dict[str, str]:
    return {
        "hadoop.service.shutdown.timeout": "1s",
        "dfs.heartbeat.interval": "1s",
        "dfs.namenode.safemode.extension": "0",
        "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "50",
        "yarn.resourcemanager.connect.retry-interval.ms": "500",
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "200",
        "yarn.nodemanager.container-monitor.interval-ms": "500",
    }
