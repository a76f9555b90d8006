"""The names of jobs and roles, as YARN allows them, and the ways in which a user may name a task."""

import re
from collections.abc import Mapping, Sequence

from ..common.protocol import role_of
from ..errors import InvalidInput

_NAME = re.compile(r"[a-z][a-z0-9-]{0,62}")


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def name_like(text: str) -> str:
    """A valid name that is made from the text, or an empty one if nothing of the text can be used."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).lstrip("-0123456789")[:63].rstrip("-")


def check_name(name: str, kind: str) -> None:
    if not is_name(name):
        raise InvalidInput(
            f"{name!r} is not a valid {kind} name. YARN allows up to 63 lower-case letters, digits and "
            f"dashes, starting with a letter, such as {name_like(name) or 'my-' + kind}."
        )


def match_task(job: str, tasks: Sequence[str], instance: str, containers: Mapping[str, str | None]) -> str | None:
    """The task that `instance` names, as `JOB-ROLE-INDEX`, `ROLE-INDEX`, a role of one task, or a container's id."""
    wanted = instance.strip().lower()
    for name in (wanted, wanted.removeprefix(f"{job}-")):
        of_role = [task for task in tasks if role_of(task) == name]
        if name in tasks or len(of_role) == 1:
            return name if name in tasks else of_role[0]
    return next((task for task, container in containers.items() if container == wanted), None)
