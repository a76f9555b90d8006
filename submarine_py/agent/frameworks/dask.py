"""The driver runs Dask's scheduler beside its command. The run's own certificate is the only login."""

import os
from typing import Dict

from ...common import web_login
from ...common.protocol import EndRule, formats
from ...common.system.text import from_native
from .base import Framework, Peers, in_background, or_fail, python

_AWAIT_WORKERS = """import sys; from distributed import Client
with Client(timeout=120) as client: client.wait_for_workers(int(sys.argv[1]), timeout=float(sys.argv[2]))"""
# A worker gets this share of its container's memory. The rest is for the agent and Dask's nanny.
_WORKERS_SHARE = 0.85


def variables(peers: Peers) -> Dict[str, str]:
    key, settings = from_native(os.path.abspath(formats.KEY_LINK)), "DASK_DISTRIBUTED__COMM__"
    env = {f"{settings}TLS__{part}__CERT": key for part in ("SCHEDULER", "WORKER", "CLIENT")}
    env.update({f"{settings}TLS__CA_FILE": key, f"{settings}REQUIRE_ENCRYPTION": "True"})
    # Each worker has a web server, which any user on its node could ask for its metrics.
    env["DASK_DISTRIBUTED__WORKER__HTTP__ROUTES"] = "[]"
    folder = from_native(os.path.abspath("__submarine_dask"))
    return dict(env, DASK_SCHEDULER_ADDRESS=f"tls://{peers.addresses[0]}", DASK_TEMPORARY_DIRECTORY=folder)


def before_command(peers: Peers) -> str:
    role, plan, ip = peers.role, peers.plan, peers.ip
    if peers.ports:
        web_login.install(web_login.FOLDER, web_login.new_token())
        with_login = f'PYTHONPATH="$WORK_DIR/{web_login.FOLDER}${{PYTHONPATH:+:$PYTHONPATH}}" '
        where = "--host", ip, "--port", peers.ports["scheduler"], "--protocol", "tls"
        pages = "--dashboard-address", f"127.0.0.1:{peers.ports['dashboard']}"
        scheduler = in_background(with_login + python("-m", "distributed.cli.dask_scheduler", *where, *pages))
        await_workers = python("-c", _AWAIT_WORKERS, peers.served_workers, plan.start_timeout)
        return f"{scheduler}; {or_fail(await_workers, 'Dask')}"
    if role.end_rule != EndRule.SERVED:
        return ""
    size = ["--nthreads", role.vcores, "--memory-limit", int(role.memory_mb * _WORKERS_SHARE) << 20]
    if role.gpus:
        size += ["--resources", f"GPU={role.gpus}"]
    own = "--host", ip, "--protocol", "tls", "--name", f"{role.name}-{peers.task_index}"
    pages = "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    # A worker whose connection breaks exits with 0, and the driver would wait for it.
    return f"while {python('-m', 'distributed.cli.dask_worker', *own, *size, *pages)}; do sleep 1; done; exit 1"


FRAMEWORK = Framework(
    variables,
    chiefs_ports=("scheduler", "dashboard"),
    needs=("distributed", "dask[distributed]"),
    before_command=before_command,
)
