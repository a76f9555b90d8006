"""Turns what YARN or Docker said of a container that failed into the cause and the fix."""

import contextlib
import re
from typing import NamedTuple, Optional

from ..files import documents
from . import formats
from .states import Reason
from .wording import RESUME_ADVICE, over_memory_message, preempted_message

# The launcher's exit code when it finds no Python.
NO_PYTHON = 86
NEVER_RAN = (
    'exited with code 0 but never ran the job. An image\'s ENTRYPOINT must run its arguments: end it with exec "$@".'
)
# These are from Hadoop's ContainerExitStatus.
_ABORTED, _DISKS_FAILED, _PREEMPTED, OVER_VIRTUAL_MEMORY, _OVER_MEMORY = -100, -101, -102, -103, -104
_TOO_MANY_LOGS, NEVER_STARTED = -109, -1000
# The NodeManager gives this when it cannot set up a container's cgroups or GPUs.
_NOT_SET_UP = -1
# These lines of diagnostics name no cause: the native executor's greeting, Java's frames, and YARN's own headings.
_NOISE = re.compile(
    r"\[\d{4}-[^]]*\]|main : .*|^\s+(at |\.\.\. ).*|Container id: .*|Exit code: .*|Exception from container-launch\."
    r"|Container exited with a non-zero exit code.*|Last \d+ bytes of .*|.*warning: setlocale.*",
    re.MULTILINE,
)


class Fault(NamedTuple):
    task: Optional[str]
    reason: Reason
    message: str
    exit_code: Optional[int] = None


# Patterns in Docker's own error and their fixes, by what happened to the image. The first match decides.
_PULL_FAULTS = {
    "could not be pulled": {
        r"toomanyrequests|pull rate limit|429 Too Many Requests": (
            "Try later, use a mirror, or log in with --docker_client_config."
        ),
        r"x509: ": (
            "Docker must trust the registry's certificate: put its authority in /etc/docker/certs.d/REGISTRY/ca.crt."
        ),
    },
    "is for another platform": {
        r"no matching manifest for|no match for platform": "Use an image that is built for the node's processor.",
    },
    "was refused by its registry": {
        r"no basic auth credentials|\b[Uu]nauthorized(?::|\.?$)|pull access denied|authentication required"
        r"|(?<!permission )denied: ": "Check its name, or log in with --docker_client_config.",
    },
    "could not be found": {
        r"manifest unknown|manifest for \S+ not found|resolve reference .*: not found|No such image"
        r"|invalid reference": "Check its name and tag.",
        r"(?:/v2/|resolve reference).*(?:dial tcp|Client\.Timeout|deadline exceeded|handshake timeout)": (
            "Check the registry's name, and that the node can reach it."
        ),
    },
    "could not be found or pulled": {r"https?://\S+/v2/|resolve reference": ""},
}
_FULL_DISK = "no space left on device"
_FULL_DISK_FIX = "Free space on Docker's disk, for example with `docker image prune`."
# This matches the CLI's error or the local runtime's, but not that of a call which follows the container's end.
_DOCKERS_ERROR = re.compile(
    r"(?:\b[Dd]ocker: |Error response from daemon: )+(?!.*(?:No such container|is not running))(\S.*)"
)
# YARN ends its report with what the task printed, which is no evidence about its launch.
_TASKS_OWN_TEXT = re.compile(r"Last \d+ bytes of stderr")

# Patterns and their messages, for tasks with an image. The first match decides, and {0} is its first group.
_CAUSES = {
    Reason.IMAGE_REFUSED: {
        r"Invalid docker image name|image name pattern": (
            "YARN does not accept {image}, of {task}, as an image's name. Write it as REGISTRY/NAME:TAG."
        ),
        r"is not trusted": (
            "The image {image} of {task} is not trusted. Push it to a registry in the site's docker.trusted.registries."
        ),
        r"\"(?:bash|/bin/sh)\\?\": (?:executable file not found|stat )": (
            "The image {image} of {task} has no bash, which starts every container. Add bash to the image."
        ),
        r"exec .*exec format error": (
            "The node cannot run the image {image} of {task}: exec format error. Use an image that is built for the "
            "node's processor, and start its ENTRYPOINT script with a #! line."
        ),
        r"find: unrecognized": (
            "The image {image} of {task} has BusyBox's find, which YARN's launch script cannot use. Add GNU findutils."
        ),
        r"Requested runtime not allowed|[Rr]untime type \S+ (?:is )?not allowed": (
            "The node of {task} does not run Docker containers. Ask the admin to add docker to "
            "yarn.nodemanager.runtime.linux.allowed-runtimes, or use --python_env instead of an image."
        ),
    },
    Reason.MOUNT_REFUSED: {
        r"does not allow docker mount '([^']*)'": (
            "The site does not allow the mount {0} of {task}. Ask the admin to add it to docker.allowed.ro-mounts or "
            "docker.allowed.rw-mounts, or localize the files instead."
        ),
        r"(?:real path of mount|Invalid docker mount) '([^']*)'|bind source path does not exist: ([^\s\"]+)": (
            "The mount {0} of {task} does not exist on its node. Check the path."
        ),
        r"Duplicate mount point: ([^\s]*[^\s.])": (
            "{task} has two mounts at {0}. Remove yours or, if the site mounts it too, take it out of the setting "
            "submarine.docker.provided-files."
        ),
        r"Invalid docker read-(?:only|write) mount|Unable to parse .{0,30}mount": (
            "The site refused a mount of {task}. Ask the admin for docker.allowed.ro-mounts and "
            "docker.allowed.rw-mounts."
        ),
    },
    Reason.LAUNCH_FAILED: {
        r"Disallowed network|Invalid docker network": (
            "The site does not allow the Docker network of {task}. Choose another with --docker_network."
        ),
    },
}


def outcome_in_diagnostics(diagnostics: str) -> Optional[Fault]:
    """Finds an outcome that the coordinator could not store, where YARN's diagnostics quote it."""
    for line in re.findall(f"^{formats.OUTCOME_MARK}(.*)", diagnostics, re.MULTILINE):
        with contextlib.suppress(ValueError):
            outcome = documents.from_json(formats.Outcome, documents.decode(line.encode()))
            if outcome.reason != Reason.COMPLETED:
                return Fault(outcome.task, Reason.of(outcome.reason), outcome.message, outcome.exit_code)
    return None


def explain_exit(task: str, image: Optional[str], memory_mb: int, status: int, diagnostics: str) -> Optional[Fault]:
    """Explains a container's exit status and diagnostics. Returns None if its agent chose to exit."""
    # A container that YARN is killing has "succeeded" if its agent leaves before the SIGKILL, so the text counts too.
    if status == OVER_VIRTUAL_MEMORY or "beyond the 'VIRTUAL' memory limit" in diagnostics:
        message = (
            f"{task} went over YARN's limit on virtual memory: ask for more than {memory_mb} MiB, or ask the admin "
            "to raise yarn.nodemanager.vmem-pmem-ratio or turn off yarn.nodemanager.vmem-check-enabled."
        )
        return Fault(task, Reason.OVER_VIRTUAL_MEMORY, message)
    if status == _OVER_MEMORY or "beyond the 'PHYSICAL' memory limit" in diagnostics:
        used = re.search(r"Current usage: ([\d.]+ [KMGT]?)B of", diagnostics)
        return Fault(task, Reason.OVER_MEMORY, over_memory_message(task, memory_mb, f"{used[1]}iB" if used else ""))
    if status == _PREEMPTED:
        return Fault(task, Reason.PREEMPTED, preempted_message(task))
    if status == _DISKS_FAILED or (status == _ABORTED and "lost" in diagnostics):
        message = f"The node of {task} was lost or became unhealthy{RESUME_ADVICE}"
        return Fault(task, Reason.NODE_LOST, message)
    if status == NEVER_STARTED:
        return Fault(
            task, Reason.LAUNCH_FAILED, f"The node could not fetch the files of {task}: {cause_in(diagnostics)}"
        )
    if status == _TOO_MANY_LOGS:
        message = f"{task} wrote more logs than its node allows. Have it print less: {cause_in(diagnostics)}"
        return Fault(task, Reason.LAUNCH_FAILED, message)
    if status == _NOT_SET_UP and not explain(task, image, diagnostics) and cause_in(diagnostics):
        return Fault(task, Reason.LAUNCH_FAILED, f"The node could not set up {task}: {cause_in(diagnostics)}")
    return _no_python(task) if status == NO_PYTHON else explain(task, image, diagnostics)


def explain(task: str, image: Optional[str], diagnostics: str) -> Optional[Fault]:
    """Explains a failed launch. Returns None if nothing shows that it failed, as for an agent's ordinary exit."""
    diagnostics = _TASKS_OWN_TEXT.split(diagnostics)[0]
    fault = _fault_with_image(task, image, diagnostics) if image else None
    if fault:
        return fault
    return _no_python(task) if re.search(rf"[Ee]xit code:? {NO_PYTHON}\b", diagnostics) else None


def cause_in(diagnostics: str) -> str:
    """Returns the lines of YARN's diagnostics that may name a cause, each once, as one line."""
    lines = (" ".join(line.split()) for line in _NOISE.sub("", diagnostics.rpartition("Diagnostics: ")[2]).splitlines())
    text = " ".join(dict.fromkeys(filter(None, lines)))
    return text if len(text) <= 700 else f"{text[:400]} ... {text[-300:]}"


def is_seen_by_node(status: int) -> bool:
    """Whether the node saw the container end. The ResourceManager gives the other statuses without asking the node."""
    return status not in (_ABORTED, _PREEMPTED)


def _no_python(task: str) -> Fault:
    message = (
        f"The container of {task} {formats.NO_PYTHON_TEXT}, which its agent needs. Run "
        "`submarine install-python` once, or give the job an environment with --python or --python-env."
    )
    return Fault(task, Reason.LAUNCH_FAILED, message)


def with_fix(error: str) -> str:
    """Returns Docker's own words, with the fix if they show the cause."""
    fixes = (fix for group in _PULL_FAULTS.values() for pattern, fix in group.items() if re.search(pattern, error))
    fix = _FULL_DISK_FIX if _FULL_DISK in error else next(fixes, "")
    return f"{error.strip().rstrip('.')[:500]}. {fix}".strip()


def _fault_with_image(task: str, image: str, diagnostics: str) -> Optional[Fault]:
    found = _DOCKERS_ERROR.search(diagnostics)
    error = found[1].strip() if found else ""
    for what_happened, patterns in _PULL_FAULTS.items():
        if any(re.search(pattern, error) for pattern in patterns):
            return Fault(task, Reason.IMAGE_REFUSED, f"The image {image} of {task} {what_happened}: {with_fix(error)}")
    for reason, messages in _CAUSES.items():
        for pattern, message in messages.items():
            found = re.search(pattern, diagnostics)
            if found:
                return Fault(task, reason, message.format(*filter(None, found.groups()), task=task, image=image))
    if error:
        return Fault(task, Reason.LAUNCH_FAILED, f"Docker could not run {task} in {image}: {with_fix(error)}")
    return None
