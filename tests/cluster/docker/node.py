"""Setting up the NodeManager for Docker containers and pretend GPUs."""

import json
import shutil
from pathlib import Path

from ..java import jvm_options
from ..plan import Plan
from ..tools import system_python
from .engine import Engine
from .registry import REGISTRY

GPUS = 8
GPUS_PER_CONTAINER = 4


def docker_settings(plan: Plan) -> dict[str, str]:
    node = {
        "container-executor.class": "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
        "linux-container-executor.path": str(_executor(plan)),
        "linux-container-executor.cgroups.mount-path": str(_pretend_cgroups(plan)),
        "container-localizer.java.opts": " ".join(jvm_options(plan.variation)),
        "runtime.linux.allowed-runtimes": "default,docker",
        "resource-plugins": "yarn.io/gpu",
        "resource-plugins.gpu.allowed-gpu-devices": ",".join(f"{n}:{n}" for n in range(GPUS)),
        "resource-plugins.gpu.docker-plugin": "nvidia-docker-v2",
    }
    return {f"yarn.nodemanager.{key}": value for key, value in node.items()} | {
        "yarn.resource-types": "yarn.io/gpu",
        "yarn.resource-types.yarn.io/gpu.maximum-allocation": str(GPUS_PER_CONTAINER),
        # The cluster's address has no host name.
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
    }


def install_executor(plan: Plan, engine: Engine) -> None:
    cgroups = _pretend_cgroups(plan) / "devices/hadoop-yarn"
    cgroups.mkdir(parents=True)
    for folder in (plan.node_local_dir, plan.node_log_dir):
        folder.mkdir(parents=True)
        for path in (folder, folder.parent):
            path.chmod(0o755)

    node_folders = [str(plan.node_local_dir), str(plan.node_log_dir)]
    site = {
        "docker": engine.client(),
        "docker_environment": engine.client_environment(),
        "pretend_cgroups": str(cgroups),
        "node_folders": node_folders,
        "ro_mounts": ["/etc/passwd", "/etc/group", "/etc/krb5.conf", "/etc/hosts"],
        "rw_mounts": [*node_folders, str(plan.shared_dir)],
        "trusted_registries": ["library", REGISTRY],
        "networks": ["host", "bridge", "none"],
        "runtimes": ["runc", "nvidia"],
    }
    site_file = plan.conf_dir / "container-executor.json"
    site_file.write_text(json.dumps(site, indent=2) + "\n")

    libexec = plan.hadoop_home / "libexec"
    shutil.copytree(Path(__file__).parents[1] / "container_executor", libexec / "container_executor")
    _executor(plan).write_text(
        f"#!{system_python()} -IS\n"
        "import sys\n"
        f"sys.path.insert(0, {str(libexec)!r})\n"
        "from container_executor.main import main\n"
        f"sys.exit(main({str(site_file)!r}, sys.argv[1:]))\n"
    )
    _executor(plan).chmod(0o755)


def _executor(plan: Plan) -> Path:
    return plan.hadoop_home / "bin/container-executor"


def _pretend_cgroups(plan: Plan) -> Path:
    return plan.data_dir / "cgroups"
