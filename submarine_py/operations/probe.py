"""Runs a tiny job of ours to learn something about the nodes, and removes it again."""

import contextlib
import logging
import os
import posixpath
from collections.abc import Iterator
from dataclasses import replace

from .. import settings
from ..common.protocol import State
from ..common.protocol.formats import NO_PYTHON_TEXT
from ..environments.nodes import Nodes, Question, read_answer
from ..errors import SubmarineError, WaitTimeout
from ..job import Job, Resources, Role
from ..job.platform import MACHINES, OLDEST_GLIBC, Platform
from ..runtimes import Runtime
from . import cleanup, lookup
from .run import Run
from .submitting.draft import Draft
from .submitting.environment import variables_for_probe
from .submitting.sequence import submit
from .wait import wait

log = logging.getLogger(__name__)
SMALL = Resources(memory_mb=256)
_ANSWER_FILE = "answer"
# A submit that can do without the answer does not wait long for a full queue.
_VITAL_SECONDS, _OTHER_SECONDS = 900, 45


@contextlib.contextmanager
def temporary_run(runtime: Runtime, job: Job) -> Iterator[Run]:
    """Submits the job under a random name that starts with its own, and deletes it after the block."""
    job, claimed = replace(job, name=f"{job.name}-{os.urandom(4).hex()}"), list[object]()
    try:
        yield lookup.find(runtime, submit(Draft(runtime, job), None, claimed.append))
    finally:
        with contextlib.suppress(LookupError):
            if claimed:
                cleanup.delete(runtime, job.name, with_outputs=True)


def probe(runtime: Runtime, job: Job, question: Question) -> Nodes | None:
    log.info("Asking the nodes what they have, with a tiny job. The answer is kept for later submits.")
    try:
        if nodes := _ask(runtime, job, question):
            return nodes
        # Where there is no Python to ask with, each kind of processor's is tried in turn.
        for machine in MACHINES if question.is_vital else ():
            spare = str(python_for_agents(runtime, machine))
            if nodes := _ask(runtime.with_settings({settings.AGENT_PYTHON.name: spare}), job, question):
                return nodes._replace(lack_python=True)
        if question.is_vital:
            raise SubmarineError("They have no Python, and conda-forge's does not run there.")
        return Nodes(lack_python=True)
    except SubmarineError as error:
        why = "The queue had no room for it." if isinstance(error, WaitTimeout) else error
        if question.is_vital:
            raise SubmarineError(
                f"Cannot ask the nodes for their processor and glibc. {why} To do without that, state them, as in "
                f"--conf {settings.PLATFORM.name}=x86_64,glibc=2.28"
            ) from error
        log.info("The nodes gave no answer, so the job goes on unchecked. %s", why)
        return None


def python_for_agents(runtime: Runtime, machine: str) -> os.PathLike[str]:
    """Returns the folder of a Python that runs on any node with that processor."""
    from ..environments import conda

    wanted = conda.EnvironmentFile(specs=["python=3.11"])
    return conda.install(wanted, Platform(machine, OLDEST_GLIBC), runtime.settings, log.info)


def _ask(runtime: Runtime, job: Job, question: Question) -> Nodes | None:
    """Returns None if the job could not run for want of a Python."""
    first, command = job.roles[0], f'{{ {question.script}; }} > "$SUBMARINE_OUTPUT_DIR/{_ANSWER_FILE}" 2>&1'
    role = Role(name="worker", command=command, resources=SMALL, image=job.image_of(first), mounts=job.mounts_of(first))
    place = {name: getattr(job, name) for name in ("queue", "node_label", "docker_client_config", "docker_network")}
    place = place if role.image else {name: place[name] for name in ("queue", "node_label")}
    asking = Job(name="probe", roles=[role], env=variables_for_probe(job), python_env="", **place)
    with temporary_run(runtime, asking) as run:
        status = wait(runtime, run, _VITAL_SECONDS if question.is_vital else _OTHER_SECONDS, None)
        if NO_PYTHON_TEXT in status.message:
            return None
        if status.state != State.SUCCEEDED:
            raise SubmarineError(status.message)
        answer = runtime.store.files.read(
            posixpath.join(runtime.store.default_checkpoint_path(status.name), _ANSWER_FILE)
        )
        return read_answer(b"".join(answer).decode(errors="replace"))
