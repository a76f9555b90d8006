"""Finding the task that a user means."""

from collections.abc import Sequence

from ..agent.protocol import name_list
from ..errors import InvalidInput
from ..job.instances import match_task


def resolve(job: str, tasks: Sequence[str], instance: str | None, containers: dict[str, str | None]) -> str:
    """With no `instance`, the chief."""
    if instance is None and tasks:
        return tasks[0]
    if task := match_task(job, tasks, instance or "", containers):
        return task
    known = f"Its instances are {name_list(tasks, 50)}." if tasks else "None of its tasks has been given a container."
    raise InvalidInput(f"{job} has no instance {instance!r}. {known}" if instance else known)
