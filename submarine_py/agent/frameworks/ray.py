"""The driver runs Ray's head beside its command. Every port is a free one, so that clusters can share a node."""

import contextlib
import hashlib
import os
from typing import Dict, List

from ...common.files.transfer import node_folder
from ...common.protocol import EndRule, Plan, formats
from ...common.system.text import from_native, to_native
from .base import Framework, Peers, or_fail, python

_FOLDER = "__submarine_ray"
_AWAIT_HEAD = """import socket, sys, time
deadline = time.monotonic() + float(sys.argv[3])
while socket.socket().connect_ex((sys.argv[1], int(sys.argv[2]))) and time.monotonic() < deadline: time.sleep(0.2)"""
_AWAIT_WORKERS = """import ray, sys, time
ray.init(log_to_driver=False); deadline = time.monotonic() + float(sys.argv[2])
while sum(node["Alive"] for node in ray.nodes()) <= int(sys.argv[1]):
    time.sleep(0.2); assert time.monotonic() < deadline, "some workers did not join"
"""
_CHECK_VERSION = """import sys; from importlib.metadata import version
if [int(part) for part in version("ray").split(".")[:2]] < [2, 52]:
    sys.exit("Ray before 2.52 has no login, so anyone could run code as you. Install a later one.")"""
_OBJECT_STORE_SHARE, _LEAST_OBJECT_STORE_MB = 0.3, 80


def variables(peers: Peers) -> Dict[str, str]:
    os.makedirs(_FOLDER, 0o700, exist_ok=True)
    with open(formats.KEY_LINK, "rb") as key:
        token = hashlib.sha256(b"ray token\0" + key.read()).hexdigest()
    with open(f"{_FOLDER}/token", "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(token)
    return {
        "RAY_ADDRESS": peers.addresses[0],
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": from_native(os.path.abspath(f"{_FOLDER}/token")),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Ray's monitor measures the whole node's memory, and would kill our workers for what other jobs use.
        "RAY_memory_monitor_refresh_ms": "0",
        "AUTOSCALER_METRIC_PORT": str(peers.ports.get("autoscaler-metrics", "")),
        "DASHBOARD_METRIC_PORT": str(peers.ports.get("dashboard-metrics", "")),
    }


def before_command(peers: Peers) -> str:
    start = _start_ray(peers)
    return start and f"{python('-c', _CHECK_VERSION)} || exit 1; {start}"


def _start_ray(peers: Peers) -> str:
    role, plan, ports = peers.role, peers.plan, peers.ports
    if ports:
        head = ["--head", "--port", ports["gcs"], "--ray-client-server-port", ports["client"]]
        head += ["--dashboard-host", "127.0.0.1", "--dashboard-port", ports["dashboard"]]
        head += ["--num-cpus", 0, "--num-gpus", 0]
        await_workers = python("-c", _AWAIT_WORKERS, peers.served_workers, plan.start_timeout)
        return or_fail(f"{{ {_start(peers, head)} && {await_workers}; }}", "Ray")
    if role.end_rule != EndRule.SERVED:
        return ""
    own = ["--block", "--address", peers.addresses[0], "--num-cpus", role.vcores, "--num-gpus", role.gpus]
    await_head = python("-c", _AWAIT_HEAD, *peers.addresses[0].rsplit(":", 1), plan.start_timeout)
    # The head's port opens before it takes workers, and each try waits only 30 s for that.
    return f"{await_head}; " + or_fail(f"for _ in 1 2 3 4 5; do {_start(peers, own)}; false; done", "Ray's worker")


def _start(peers: Peers, flags: List[object]) -> str:
    store_mb = max(int(peers.role.memory_mb * _OBJECT_STORE_SHARE), _LEAST_OBJECT_STORE_MB)
    memory = "--object-store-memory", store_mb << 20, "--memory", max(peers.role.memory_mb - store_mb, 1) << 20
    folder = "--temp-dir", _temporary_folder(peers.plan)
    ports = "--dashboard-agent-listen-port", 0, "--min-worker-port", 0, "--max-worker-port", 0
    own = "--node-ip-address", peers.ip, "--disable-usage-stats"
    return python("-m", "ray.scripts.scripts", "start", *flags, *own, *memory, *folder, *ports)


def _temporary_folder(plan: Plan) -> str:
    """Makes a path that is the same on each node, as Ray wants, and leaves its sockets within 107 bytes."""
    link, real = f"{plan.fixed_folder}/.ray{plan.run_id[-3:]}", to_native(f"{node_folder()}/ray")
    for folder in (real, os.path.dirname(link)):
        os.makedirs(folder, 0o700, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.symlink(real, link)
    if os.stat(os.path.dirname(link)).st_uid != os.getuid() or not os.path.samefile(link, real):
        raise OSError(f"Ray needs the path {link}, which is taken")
    return link


FRAMEWORK = Framework(
    variables,
    chiefs_ports=("gcs", "dashboard", "client", "autoscaler-metrics", "dashboard-metrics"),
    needs=("ray", "ray[default]"),
    before_command=before_command,
    own_grace=2,
)
