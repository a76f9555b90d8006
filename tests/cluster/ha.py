"""Two ResourceManagers and two NameNodes, of which the test chooses the active ones."""

from pathlib import Path

from .install import class_path, hadoop_environment, java_command
from .kerberos.realm import Realm
from .plan import SUPERUSER, Plan
from .settings import namenode_web_key, resourcemanager_addresses
from .tools import run

NAMESERVICE = "testcluster"
IDS = {"resourcemanager": "rm1", "resourcemanager2": "rm2", "namenode": "nn1", "namenode2": "nn2"}
ADMIN_TOOLS = {
    "resourcemanager": "org.apache.hadoop.yarn.client.cli.RMAdminCLI",
    "namenode": "org.apache.hadoop.hdfs.tools.DFSHAAdmin",
}


def ha_settings(plan: Plan) -> dict[str, str]:
    return _resourcemanagers(plan) | _namenodes(plan) | _quick_retries()


def identity_arguments(name: str) -> list[str]:
    """What tells a daemon which of the pair it is, since both read the same files."""
    if name not in IDS:
        return []
    key = "dfs.ha.namenode.id" if name.startswith("namenode") else "yarn.resourcemanager.ha.id"
    return ["-D", f"{key}={IDS[name]}"]


def chosen(plan: Plan, role: str) -> str:
    """The daemon that is active in this role, or will be once it runs."""
    if not plan.variation.ha or _first_is_active(plan, role).exists():
        return role
    return f"{role}2"


def choose_other(plan: Plan, role: str) -> None:
    marker = _first_is_active(plan, role)
    if marker.exists():
        marker.unlink()
    else:
        marker.touch()


def make_active(plan: Plan, name: str) -> None:
    # Forced, or the tool would ask the other daemon first, and that one may be down.
    _administer(plan, name, "-transitionToActive", "--forceactive")


def make_standby(plan: Plan, name: str) -> None:
    _administer(plan, name, "-transitionToStandby")


def _administer(plan: Plan, name: str, *action: str) -> None:
    login = Realm(plan).ticket_environment(SUPERUSER) if plan.variation.kerberos else {"HADOOP_USER_NAME": SUPERUSER}
    environment = hadoop_environment(plan) | login | {"CLASSPATH": class_path(plan)}
    run(*java_command(plan), ADMIN_TOOLS[name.removesuffix("2")], *action, IDS[name], env=environment, timeout=180)


def _first_is_active(plan: Plan, role: str) -> Path:
    return plan.data_dir / f"first-{role}-is-active"


def _resourcemanagers(plan: Plan) -> dict[str, str]:
    options = {
        "ha.enabled": "true",
        "ha.rm-ids": "rm1,rm2",
        "ha.automatic-failover.enabled": "false",
        "cluster-id": NAMESERVICE,
        "recovery.enabled": "true",
        "work-preserving-recovery.enabled": "true",
        "store.class": "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore",
    }
    settings = {f"yarn.resourcemanager.{key}": value for key, value in options.items()}
    for name in ("resourcemanager", "resourcemanager2"):
        settings |= {f"{key}.{IDS[name]}": value for key, value in resourcemanager_addresses(plan, name).items()}
    return settings | {"hadoop.zk.address": plan.address("zookeeper"), "hadoop.zk.timeout-ms": "40000"}


def _namenodes(plan: Plan) -> dict[str, str]:
    settings = {
        "fs.defaultFS": f"hdfs://{NAMESERVICE}",
        "dfs.nameservices": NAMESERVICE,
        f"dfs.ha.namenodes.{NAMESERVICE}": "nn1,nn2",
        "dfs.namenode.shared.edits.dir": (plan.data_dir / "shared-edits").as_uri(),
        f"dfs.client.failover.proxy.provider.{NAMESERVICE}": (
            "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        ),
    }
    for name in ("namenode", "namenode2"):
        suffix = f"{NAMESERVICE}.{IDS[name]}"
        settings[f"dfs.namenode.rpc-address.{suffix}"] = plan.address(name)
        settings[f"{namenode_web_key(plan)}.{suffix}"] = plan.address(f"{name}-web")
        settings[f"dfs.namenode.name.dir.{suffix}"] = (plan.data_dir / name).as_uri()
    return settings


def _quick_retries() -> dict[str, str]:
    return {
        "yarn.client.failover-sleep-base-ms": "200",
        "yarn.client.failover-sleep-max-ms": "500",
        "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": "1000",
        "dfs.client.failover.sleep.base.millis": "200",
        "dfs.client.failover.sleep.max.millis": "500",
        # Enough of those short pauses to outlast a failover on a busy machine.
        "dfs.client.failover.max.attempts": "240",
    }
