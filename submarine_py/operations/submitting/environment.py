"""Resolves a job's environment for its runtime's nodes. Only a job that has one imports the solvers."""

import contextlib
import hashlib
import logging
import os
import posixpath
import subprocess
import time
from collections.abc import Callable
from functools import partial

from ...common.files import FormatError
from ...environments.nodes import OWN_PYTHON, Nodes, Question, read_answer
from ...errors import ClusterUnavailable
from ...job import Job, docker
from ...runtimes import Runtime
from ...staging.cache import Item, Progress
from ...store.environments import EnvironmentRecord

log = logging.getLogger(__name__)
Probe = Callable[[Runtime, Job, Question], Nodes | None]
"""Asks a job's nodes, by running a job there."""
# This stands for a run or a schedule that recorded none. Its master gets the job's Python, in case it needs one.
UNRECORDED = EnvironmentRecord(nodes_lack_python=True)
_REMEMBERED_SECONDS = 30 * 86400


def with_needs(job: Job) -> Job:
    if not (job.code_folder or job.builds_environment or job.extras):
        return job
    from ...environments import needs

    return needs.with_needs(job)


def may_need_layers(runtime: Runtime, job: Job) -> bool:
    return bool(job.python_env or job.builds_environment or job.hf_models) or _may_need_python(runtime, job)


def _may_need_python(runtime: Runtime, job: Job) -> bool:
    # On this machine, a function runs in the client's own Python.
    return bool(job.implied_packages) or (job.runs_functions and not runtime.shares_this_machine)


def resolve(
    runtime: Runtime, job: Job, probe: Probe | None, progress: Progress | None
) -> tuple[EnvironmentRecord, dict[str, Item]]:
    """Returns what was resolved, and the items to ship by their names in it. With no `probe`, no job is run."""
    has_package = job.code_folder and any((job.code_folder / name).is_file() for name in ("pyproject.toml", "setup.py"))
    if not (may_need_layers(runtime, job) or has_package):
        return EnvironmentRecord(), {}
    from ...environments.resolving import Resolver

    def say(message: str) -> None:
        log.info("%s", message)
        if progress:
            progress(message, 0, None)

    resolver = Resolver(job, runtime.settings, partial(ask_nodes, runtime, job, probe), say)
    record, items = resolver.resolve(_may_need_python(runtime, job))
    if items:
        log.info("Environment: %s", record.public())
    return record, items


def variables_for_probe(job: Job) -> dict[str, str]:
    """The job's variables that decide where it runs, and which Python it finds there."""
    env = job.env_of(job.roles[0])
    return {
        name: env[name]
        for name in env
        if name in ("PATH", "SUBMARINE_PYTHON") or name.startswith(docker.RUNTIME_PREFIX)
    }


def ask_nodes(runtime: Runtime, job: Job, probe: Probe | None, question: Question) -> Nodes | None:
    """An answer is remembered in the store, for all jobs that run in the same place."""
    image, env = job.image_of(job.roles[0]), variables_for_probe(job)
    if runtime.shares_this_machine and not image:
        words = ["/bin/sh", "-c", question.script]
        done = subprocess.run(words, env=os.environ | env, capture_output=True, errors="replace", timeout=120)
        return read_answer(done.stdout)
    place = job.queue, job.node_label, image, sorted(env.items()), question.script
    path = posixpath.join(runtime.store.root, "nodes", f"{hashlib.sha256(repr(place).encode()).hexdigest()[:24]}.json")
    with contextlib.suppress(FormatError, *(() if probe else (OSError, ClusterUnavailable))):
        known = runtime.store.files.load(path, Nodes)
        is_enough = known and (known.machine or not question.is_vital)
        if known and is_enough and time.time() - known.time < _REMEMBERED_SECONDS:
            return known
    nodes = probe(runtime, job, question) if probe else None
    # A missing base Python is refused, and may be installed before the next try.
    if nodes and (nodes.python or nodes.lack_python or question.python == OWN_PYTHON):
        runtime.store.files.save(path, nodes._replace(time=time.time()), replace=True)
    return nodes
