"""Turns what YARN or Docker said of a container that failed into the cause and the fix."""

import contextlib
import re
from typing import NamedTuple

from ..agent import formats
from ..job.status import Reason

NO_PYTHON = 86
"""The launcher's exit code when it finds no Python."""


class Fault(NamedTuple):
    task: str | None
    reason: Reason
    message: str
    exit_code: int | None = None


# In order: the first pattern that is found decides. {0} is its first group.
_CAUSES = [
    (
        r"no basic auth credentials|unauthorized|pull access denied|authentication required",
        Reason.IMAGE_REFUSED,
        "The registry refused the image {image} for {task}. Check its name, or log in with --docker_client_config.",
    ),
    (
        r"Unable to find image|manifest unknown|No such image|Invalid docker image name|image name pattern",
        Reason.IMAGE_REFUSED,
        "The image {image} of {task} could not be found or pulled. Check its name and tag, and that the nodes can "
        "reach its registry.",
    ),
    (
        r"is not trusted",
        Reason.IMAGE_REFUSED,
        "The image {image} of {task} is not trusted. Push it to a registry in the site's docker.trusted.registries.",
    ),
    (
        r"\"(?:bash|/bin/sh)\\?\": (?:executable file not found|stat )",
        Reason.IMAGE_REFUSED,
        "The image {image} of {task} has no bash, which starts every container. Add bash to the image.",
    ),
    (
        r"find: unrecognized",
        Reason.IMAGE_REFUSED,
        "The image {image} of {task} has BusyBox's find, which YARN's launch script cannot use. Add GNU findutils.",
    ),
    (
        r"Requested runtime not allowed|[Rr]untime type \S+ (?:is )?not allowed",
        Reason.IMAGE_REFUSED,
        "The node of {task} does not run Docker containers. Ask the admin to add docker to "
        "yarn.nodemanager.runtime.linux.allowed-runtimes, or use --python_env instead of an image.",
    ),
    (
        r"does not allow docker mount '([^']*)'",
        Reason.MOUNT_REFUSED,
        "The site does not allow the mount {0} of {task}. Ask the admin to add it to docker.allowed.ro-mounts or "
        "docker.allowed.rw-mounts, or localize the files instead.",
    ),
    (
        r"(?:real path of mount|Invalid docker mount) '([^']*)'|bind source path does not exist: ([^\s\"]+)",
        Reason.MOUNT_REFUSED,
        "The mount {0} of {task} does not exist on its node. Check the path.",
    ),
    (
        r"Duplicate mount point: ([^\s]*[^\s.])",
        Reason.MOUNT_REFUSED,
        "{task} has two mounts at {0}. Remove yours or, if the site mounts it too, take it out of the setting "
        "submarine.docker.provided-files.",
    ),
    (
        r"Invalid docker read-(?:only|write) mount|Unable to parse .{0,30}mount",
        Reason.MOUNT_REFUSED,
        "The site refused a mount of {task}. Ask the admin for docker.allowed.ro-mounts and docker.allowed.rw-mounts.",
    ),
    (
        r"Disallowed network|Invalid docker network",
        Reason.LAUNCH_FAILED,
        "The site does not allow the Docker network of {task}. Choose another with --docker_network.",
    ),
    (
        rf"[Ee]xit code:? {NO_PYTHON}\b",
        Reason.LAUNCH_FAILED,
        "The container of {task} has no Python 3.6 or later with ssl, which its agent needs. Run "
        "`submarine install-python` once, or use an image or a --python_env that has one.",
    ),
]


def leaders_word(said: str) -> Fault | None:
    """An outcome that the leader could not store, as YARN quotes it."""
    for line in re.findall(f"^{formats.OUTCOME_MARK}(.*)", said, re.MULTILINE):
        with contextlib.suppress(ValueError):
            outcome = formats.from_json(formats.Outcome, formats.decode(line.encode()))
            if Reason(outcome.reason) != Reason.COMPLETED:
                return Fault(outcome.task, Reason(outcome.reason), outcome.message, outcome.exit_code)
    return None


def explain(task: str, image: str | None, said: str) -> Fault | None:
    for pattern, reason, message in _CAUSES:
        if found := re.search(pattern, said):
            return Fault(task, reason, message.format(*filter(None, found.groups()), task=task, image=image))
    return None
