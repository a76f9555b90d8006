"""Runs one agent in Docker. This process passes on the master's signals, and exits with the container's code."""

import contextlib
import getpass
import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import docker
from docker.types import DeviceRequest, Mount

from ...common.files import Json
from ...common.protocol import formats
from ...common.protocol.run_folder import DOCKER_COULD_NOT_START

_SECONDS_AFTER_SIGTERM = 0.5


def run(role: Json, arguments: list[str], logs: Path, mounts: list[tuple[str, str, bool]]) -> int:
    # The default would end this process between the container's creation and its removal.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    container = None
    try:
        engine = docker.from_env()
        container = engine.containers.create(**_options(engine, role, arguments, logs, mounts))
        container.start()
        threading.Thread(target=_pass_on_sigterm, args=[container], daemon=True).start()
        return int(container.wait()["StatusCode"])
    except (docker.errors.DockerException, OSError) as error:
        print(f"Docker: {getattr(error, 'explanation', None) or error}", file=sys.stderr)
        return DOCKER_COULD_NOT_START
    finally:
        if container:
            with contextlib.suppress(docker.errors.APIError):
                container.remove(force=True)


def _pass_on_sigterm(container: Any) -> None:
    signal.sigwait([signal.SIGTERM])
    with contextlib.suppress(docker.errors.APIError):
        container.kill("SIGTERM")
        threading.Event().wait(_SECONDS_AFTER_SIGTERM)
        container.kill()


def _options(engine: Any, role: Json, arguments: list[str], logs: Path, mounts: list[tuple[str, str, bool]]) -> Json:
    work, gpus = logs / "work", role["gpus"]
    redirections = f'>>"$LOG_DIR/{formats.STDOUT_LOG}" 2>>"$LOG_DIR/{formats.STDERR_LOG}"'
    start = f'exec /bin/sh ./{formats.AGENT_LINK} "$@" {redirections}'
    environment = {"LOG_DIR": str(logs), "WORK_DIR": str(work), "USER": getpass.getuser(), "HOME": "/home/"}
    environment["LOCAL_DIRS"] = os.environ["LOCAL_DIRS"]
    # CUDA images make every GPU visible unless told otherwise.
    environment["NVIDIA_VISIBLE_DEVICES"] = ",".join(gpus) or "void"
    options = {
        "image": role["image"],
        # As on YARN, the ENTRYPOINT is kept and bash starts the task, so an image that works here works there.
        "command": ["bash", "-c", start, "bash", *arguments],
        "working_dir": str(work),
        "user": f"{os.getuid()}:{os.getgid()}",
        "environment": environment,
        "network_mode": "host",
        "mounts": [Mount(target, source, "bind", read_only=not writable) for source, target, writable in mounts],
        "tmpfs": dict.fromkeys(filter(None, role.get("memory_folders", [role["scratch"]])), "mode=1777"),
        "mem_limit": f"{role['memory_mb']}m",
        "memswap_limit": f"{role['memory_mb']}m",
        "shm_size": f"{role['memory_mb']}m",
        "nano_cpus": min(role["vcores"], engine.info()["NCPU"]) * 10**9,
        "labels": {"submarine.task": str(logs)},
    }
    if gpus and "nvidia" in engine.info()["Runtimes"]:
        options["runtime"] = "nvidia"
    elif gpus:
        options["device_requests"] = [DeviceRequest(device_ids=gpus, capabilities=[["gpu"]])]
    return options


if __name__ == "__main__":
    order = json.loads(sys.argv[1])
    sys.exit(run(order["role"], order["arguments"], Path(order["logs"]), order["mounts"]))
