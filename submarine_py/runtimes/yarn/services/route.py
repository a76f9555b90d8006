"""Starting a job through the Services API, which chooses the application's id. A retry never starts it twice."""

import contextlib

from ....agent.files import Json, content_of
from ....errors import ClusterUnavailable
from ....hadoop.errors import NoAnswer, NotConnected, Refused
from ...base import START_TRIES, Launch, StartUncertain
from .spec import DOCKER_LOGINS_FILE
from .stored_specs import StoredSpecs


def start(specs: StoredSpecs, launch: Launch, spec: Json, docker_logins: bytes | None) -> str:
    name = launch.job.name
    if docker_logins:
        specs.file(name).files.write(f"{launch.run_folder}/{DOCKER_LOGINS_FILE}", content_of(docker_logins))
    for _ in range(START_TRIES):
        try:
            return specs.resource_manager.create_service(spec)
        except NotConnected:
            raise
        except Refused as refusal:
            # A ResourceManager that could not write the spec leaves it empty, and it would hold the name for good.
            with contextlib.suppress(OSError, ClusterUnavailable):
                if "already" not in refusal.explanation and specs.read(name) == {}:
                    specs.remove(name)
            raise
        except ClusterUnavailable as fault:
            lost = fault
        try:
            if application_id := specs.find_application(name, launch.run_id):
                return application_id
            # One that merely has not answered yet may still start the job.
            if isinstance(lost, NoAnswer) or not specs.resource_manager.is_highly_available:
                break
            if (specs.read(name) or {}).get("version") == launch.run_id:
                specs.remove(name)
        except ClusterUnavailable:
            break
    raise StartUncertain(lost, name)
