"""The Docker engine, as the local runtime's client needs it: reachable, and holding the job's images."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker
import requests

from ...common.protocol.launch_faults import with_fix
from ...errors import InvalidInput, SubmarineError
from ...hadoop.http import root_cause
from ...staging.cache import Progress

_FAULTS = (docker.errors.DockerException, requests.RequestException)


@contextmanager
def connected() -> Iterator[Any]:
    try:
        engine = docker.from_env()
    except _FAULTS as error:
        raise SubmarineError(
            f"Docker cannot be used, so no job with an image can run: {_words_of(error)}. "
            "Start Docker and join its group, or set DOCKER_HOST."
        ) from None
    try:
        yield engine
    except _FAULTS as error:
        raise SubmarineError(f"A request to Docker failed: {with_fix(_words_of(error))}") from None
    finally:
        engine.close()


def pull_if_missing(image: str, logins: bytes | None, progress: Progress | None) -> None:
    with connected() as engine:
        try:
            engine.api.inspect_image(image)
        except docker.errors.ImageNotFound:
            _pull(engine, image, logins, progress)


def _pull(engine: Any, image: str, logins: bytes | None, progress: Progress | None) -> None:
    login = None
    if logins:
        registry, _ = docker.auth.resolve_repository_name(docker.utils.parse_repository_tag(image)[0])
        login = docker.auth.load_config(config_dict=json.loads(logins)).resolve_authconfig(registry)
    try:
        for step in engine.api.pull(image, stream=True, decode=True, auth_config=login):
            if "error" in step:
                raise docker.errors.APIError("", explanation=step["error"])
            if progress and step.get("status") == "Downloading":
                detail = step["progressDetail"]
                progress(f"{image} {step['id']}", detail.get("current", 0), detail.get("total"))
    except docker.errors.APIError as error:
        raise InvalidInput(f"Cannot pull the image {image}: {with_fix(_words_of(error))}") from None


def _words_of(error: Exception) -> str:
    if "Connection aborted" in str(error):  # The rest is a tuple of Python's exceptions.
        return root_cause(error)
    return str(getattr(error, "explanation", None) or error)
