"""Starts a job through the Services API, and reads and removes the spec that YARN keeps for it."""

import contextlib
import dataclasses
import json

from ....common.files import Json, content_of
from ....errors import ClusterUnavailable, NameInUse
from ....hadoop.errors import NoAnswer, NoSuchApi, NotConnected, Refused
from ....hadoop.resource_manager import LIVE_STATES, ResourceManager
from ....store import Location, Locations
from ...base import START_TRIES, Launch, StartUncertain
from .spec import DOCKER_LOGINS_FILE, OUR_DESCRIPTION


@dataclasses.dataclass(frozen=True)
class StoredSpecs:
    locations: Locations
    resource_manager: ResourceManager

    def find_application(self, name: str, run_id: str) -> str | None:
        spec = self.read(name)
        if not spec or spec.get("version") != run_id:
            return None
        if spec.get("id"):
            return str(spec["id"]) if self.resource_manager.application(spec["id"]) else None
        # The Services API adds the id to the spec only after it has started the application.
        query = {"user": self.locations.user, "applicationTags": f"name: {name}", "states": ",".join(LIVE_STATES)}
        return next((application["id"] for application in self.resource_manager.applications(**query)), None)

    def release_name(self, name: str) -> None:
        spec = self.read(name)
        if spec is None:
            return
        application = self.resource_manager.application(spec["id"]) if spec.get("id") else None
        if spec.get("description") != OUR_DESCRIPTION or (application and application["state"] in LIVE_STATES):
            raise name_taken(name)
        if application and application["applicationType"] == "yarn-service":
            # This also clears ZooKeeper's registry, and fails if it may not.
            with contextlib.suppress(Refused, NoSuchApi):
                self.resource_manager.delete_service(name)
        self.remove(name)

    def _folder(self, name: str) -> Location:
        """Where YARN keeps a service's spec."""
        base = self.locations.site.configuration.get("yarn.service.base.path") or ".yarn"
        return self.locations.on_hadoop(f"{base}/services/{name}")

    def file(self, name: str) -> Location:
        folder = self._folder(name)
        return dataclasses.replace(folder, path=f"{folder.path}/{name}.json")

    def read(self, name: str) -> Json | None:
        file = self.file(name)
        try:
            return dict(json.loads(b"".join(file.files.read(file.path))))
        except FileNotFoundError:
            return None
        except ValueError:  # YARN rewrites it in place.
            return {}

    def remove(self, name: str) -> None:
        folder = self._folder(name)
        folder.files.delete(folder.path)


def name_taken(name: str) -> NameInUse:
    return NameInUse(
        f"YARN has a service named {name} that is not a finished job of this client. "
        f"Choose another name, or remove it with `yarn app -destroy {name}`."
    )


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
