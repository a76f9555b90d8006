"""Finding the task that a user means."""

from collections.abc import Sequence

from ..agent.gang import name_list
from ..errors import InvalidInput


def resolve(job: str, tasks: Sequence[str], instance: str | None, containers: dict[str, str | None]) -> str:
    """`instance` is `JOB-ROLE-INDEX`, `ROLE-INDEX`, a role that has one task, or a container's id; else the chief."""
    if instance is None and tasks:
        return tasks[0]
    wanted = (instance or "").strip().lower()
    for name in (wanted, wanted.removeprefix(f"{job}-")):
        of_role = [task for task in tasks if task.rpartition("-")[0] == name]
        if name in tasks or len(of_role) == 1:
            return name if name in tasks else of_role[0]
    for task, container in containers.items():
        if container == wanted:
            return task
    known = f"Its instances are {name_list(tasks, 50)}." if tasks else "None of its tasks has been given a container."
    raise InvalidInput(f"{job} has no instance {instance!r}. {known}" if instance else known)
