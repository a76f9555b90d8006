"""Tries each thing that jobs need, and says what to change where one fails."""

import io
import os
import posixpath
from collections.abc import Callable, Iterator

from ..common.files import content_of, temporary_beside
from ..common.protocol import State
from ..errors import SubmarineError, WaitTimeout
from ..job import GPU, Finding, Job, Resources, Role
from ..runtimes import Caveat, Runtime
from ..settings import DEFAULT_QUEUE
from .agents import Agents
from .error_translation import translate_errors
from .logs import Logs
from .probe import SMALL, temporary_run
from .run import Run
from .wait import wait

_JOB_SECONDS, _GPU_SECONDS = 600, 60


def check(runtime: Runtime, queue: str | None, run_job: bool) -> Iterator[Finding]:
    folder = runtime.settings.hadoop_folder
    queue = queue or runtime.settings.get(DEFAULT_QUEUE) or None
    steps: dict[str, Callable[[], str]] = {
        "configuration": lambda: f"{folder or 'no Hadoop configuration'}; jobs run on {runtime.location}",
        **runtime.cluster.checks(queue),
        "store": lambda: _try_store(runtime),
    }
    failed = False
    for name, step in steps.items():
        yield (finding := _finding(name, step))
        failed |= finding.level == "fail"
    if run_job and not failed:
        yield _finding("test job", lambda: _try_job(runtime, queue))
        if not runtime.shares_this_machine and any(node.total.get(GPU) for node in runtime.cluster.nodes(False, list)):
            yield _finding("GPU job", lambda: _try_gpu(runtime, queue))


def _finding(name: str, step: Callable[[], str]) -> Finding:
    try:
        with translate_errors():
            return Finding(name=name, level="ok", message=step())
    except SubmarineError as error:
        return Finding(name=name, level="warn" if isinstance(error, Caveat) else "fail", message=str(error))


def _try_store(runtime: Runtime) -> str:
    store, data = runtime.store, os.urandom(16)
    probe = temporary_beside(posixpath.join(store.root, "probe"))
    store.files.make_folder(store.root)
    store.files.publish(probe, content_of(data), replace=False)
    try:
        if b"".join(store.files.read(probe)) != data:
            raise SubmarineError(f"A file in {store.uri(store.root)} did not read back as it was written.")
    finally:
        store.files.delete(probe)
    return f"can read and write {store.uri(store.root)}"


def _stdout_of(run: Run) -> bytes:
    return b"".join(chunk.data for chunk in Logs(run, None, False, ["stdout"], False).read(False, None))


def _try_job(runtime: Runtime, queue: str | None) -> str:
    command = 'echo ready; [ "$SUBMARINE_INDEX" = 1 ] || for _ in $(seq 600); do [ -e go ] && break; sleep 0.2; done'
    role = Role(name="worker", replicas=2, command=command, resources=SMALL)
    with temporary_run(runtime, Job(name="check", roles=[role], queue=queue, start_timeout=_JOB_SECONDS / 2)) as run:
        status = wait(runtime, run, _JOB_SECONDS, None, until=lambda status: status.state == State.RUNNING)
        if status.state == State.RUNNING:
            Agents(run).execute(None, ["touch", "go"], (None, io.BytesIO(), io.BytesIO()), terminal=False)
            status = wait(runtime, run, _JOB_SECONDS, None)
        if status.state != State.SUCCEEDED:
            raise SubmarineError(f"{status.application_id} ended {status.state}: {status.message}")
        if _stdout_of(run) != b"ready\n":
            raise SubmarineError(f"{status.application_id} succeeded, but its log is not what it printed.")
    return "two tasks met and succeeded; attach and logs work"


def _try_gpu(runtime: Runtime, queue: str | None) -> str:
    command = 'echo "${SUBMARINE_GPUS_ON_NODE:-$(nvidia-smi --query-gpu=uuid --format=csv,noheader | wc -l)}"'
    role = Role(name="worker", command=command, resources=Resources(memory_mb=256, other={GPU: 1}))
    try:
        with temporary_run(runtime, Job(name="check", roles=[role], queue=queue)) as run:
            if (status := wait(runtime, run, _GPU_SECONDS, None)).state != State.SUCCEEDED:
                raise SubmarineError(f"{status.application_id} ended {status.state}: {status.message}")
            seen = _stdout_of(run).decode()
    except WaitTimeout:
        raise Caveat(f"No GPU came free within {_GPU_SECONDS} s, so nothing was tried.") from None
    if seen.strip() == "0":
        raise Caveat("nvidia-smi finds no GPU in a task that was given one. Show the admin.")
    if seen.strip() != "1":
        raise Caveat(
            f"A task that was given 1 GPU sees {seen.strip()}. Jobs of submarine keep each other apart, but other "
            "applications do not. Ask the admin for yarn.nodemanager.resource-plugins with LinuxContainerExecutor."
        )
    return "a task sees only the GPU that it was given"
