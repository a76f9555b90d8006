"""Tries each thing that jobs need, and says what to change where one fails."""

import io
import os
import posixpath
from collections.abc import Callable, Iterator

from ..common.files import content_of, temporary_beside
from ..common.protocol import State
from ..errors import SubmarineError
from ..job import Finding, Job, Resources, Role
from ..runtimes import Caveat, Runtime
from . import cleanup, lookup
from .agents import Agents
from .error_translation import translate_errors
from .logs import Logs
from .submitting.draft import Draft
from .submitting.sequence import submit
from .wait import wait

_JOB_SECONDS = 600


def check(runtime: Runtime, queue: str | None, run_job: bool) -> Iterator[Finding]:
    folder = runtime.settings.hadoop_folder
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


def _try_job(runtime: Runtime, queue: str | None) -> str:
    command = 'echo ready; [ "$SUBMARINE_INDEX" = 1 ] || for _ in $(seq 600); do [ -e go ] && break; sleep 0.2; done'
    role = Role(name="worker", replicas=2, command=command, resources=Resources(memory_mb=256))
    job = Job(name=f"check-{os.urandom(4).hex()}", roles=[role], queue=queue, start_timeout=_JOB_SECONDS / 2)
    run = lookup.find(runtime, submit(Draft(runtime, job), None))
    try:
        status = wait(runtime, run, _JOB_SECONDS, None, until=lambda status: status.state == State.RUNNING)
        if status.state == State.RUNNING:
            Agents(run).execute(None, ["touch", "go"], (None, io.BytesIO(), io.BytesIO()), terminal=False)
            status = wait(runtime, run, _JOB_SECONDS, None)
        if status.state != State.SUCCEEDED:
            raise SubmarineError(f"{status.application_id} ended {status.state}: {status.message}")
        if b"".join(chunk.data for chunk in Logs(run, None, False, ["stdout"], False).read(False, None)) != b"ready\n":
            raise SubmarineError(f"{status.application_id} succeeded, but its log is not what it printed.")
    finally:
        cleanup.delete(runtime, job.name, with_outputs=True)
    return "two tasks met and succeeded; attach and logs work"
