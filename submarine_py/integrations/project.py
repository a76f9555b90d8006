"""The fields of an executor that works in the project's folder, with its environment."""

import importlib.metadata
from collections.abc import Iterable
from typing import Any

from .. import PLAIN_FRAMEWORK, Client, Job, Role
from ..environments.needs import with_needs

_OWN_ENVIRONMENT = ("image", "python_env", "requirements", "packages")


def fields_in_project(client: Client, folder: str, libraries: Iterable[str], given: dict[str, Any]) -> dict[str, Any]:
    """If neither the project nor the caller names an environment, it gets the `libraries` in this Python's versions."""
    fields: dict[str, Any] = {"code": folder} | given
    job = Job(
        name="project",
        framework=PLAIN_FRAMEWORK,
        roles=[Role(name="worker", command="true", resources=client.default_resources)],
        code=fields["code"],
    )
    if client.runtime == "local" or not fields.keys().isdisjoint(_OWN_ENVIRONMENT) or with_needs(job).requirements:
        return fields
    return fields | {
        "python_env": "",
        "packages": [f"{name}=={importlib.metadata.version(name)}" for name in libraries],
    }
