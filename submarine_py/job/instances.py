"""The ways in which a user may name one of a job's tasks."""

from collections.abc import Mapping, Sequence


def match_task(job: str, tasks: Sequence[str], instance: str, containers: Mapping[str, str | None]) -> str | None:
    """`instance` is `JOB-ROLE-INDEX`, `ROLE-INDEX`, a role that has one task, or a container's id."""
    wanted = instance.strip().lower()
    for name in (wanted, wanted.removeprefix(f"{job}-")):
        of_role = [task for task in tasks if task.rpartition("-")[0] == name]
        if name in tasks or len(of_role) == 1:
            return name if name in tasks else of_role[0]
    return next((task for task, container in containers.items() if container == wanted), None)
