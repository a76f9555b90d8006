"""`-i` and `-c`, which choose one of a job's tasks."""

import click

from ... import FRAMEWORKS, InvalidInput
from .options import stack

# What Arena calls a pod's main container. A task has only that one.
_MAIN_CONTAINERS = (*FRAMEWORKS, "tensorboard")
flags = stack(
    click.option("-i", "--instance", metavar="NAME", help="Such as worker-0 or JOB-worker-0. Default: the chief."),
    click.option("-c", "--container", metavar="ID", help="A YARN container's id, in place of -i."),
)


def choose(instance: str | None, container: str | None) -> str | None:
    if container is None or container in _MAIN_CONTAINERS:
        return instance
    if instance or not container.startswith("container_"):
        raise InvalidInput(
            f"An instance has one container, so -c {container} chooses nothing. "
            "Use -i alone, or -c alone with a container's id from `get -o json`."
        )
    return container
