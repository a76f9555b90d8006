"""Handing a service spec to YARN, by either route, and taking it back. A retry never starts a job twice."""

import contextlib
import dataclasses
import json
import re
from functools import cached_property

from .... import settings
from ....agent.files.documents import Json
from ....agent.files.filesystem import content_of
from ....errors import ClusterUnavailable, InvalidInput, NameInUse, SubmarineError
from ....hadoop.http import NoAnswer, NotConnected
from ....hadoop.resource_manager import LIVE_STATES, NoSuchApi, Refused, ResourceManager
from ....job.model import Job
from ....store.locations import Location, Locations
from ...base import Launch, StartUncertain
from ..direct import application as direct
from .spec import DOCKER_LOGINS_FILE, OUR_DESCRIPTION

_TRIES = 3


class Services:
    def __init__(
        self, site_settings: settings.Settings, locations: Locations, resource_manager: ResourceManager
    ) -> None:
        self._settings = site_settings
        self._locations = locations
        self._resource_manager = resource_manager
        self._setting = resource_manager.setting

    def is_direct(self, job: Job | None = None) -> bool:
        route = self._settings.get(settings.SUBMIT_ROUTE)
        if job and (job.priority is not None or job.node_label):
            if route == "services":
                raise InvalidInput(
                    f"The Services API takes no priority or node label. Set {settings.SUBMIT_ROUTE.name} to auto."
                )
            return True
        if route == "services" and not self._api_is_on:
            raise SubmarineError(
                f"This cluster has the Services API off. Set {settings.SUBMIT_ROUTE.name} to auto, or ask the admin "
                "to turn on yarn.webapp.api-service.enable."
            )
        return route == "direct" or not self._api_is_on

    @cached_property
    def _api_is_on(self) -> bool:
        return self._resource_manager.has_services_api()

    def start(self, launch: Launch, spec: Json, docker_logins: bytes | None) -> str:
        name = launch.job.name
        try:
            if launch.application_id:
                return self._start_reserved(launch, spec, docker_logins)
            if self.is_direct(launch.job):
                return self._start_directly(launch, spec, docker_logins)
            if docker_logins:
                self._folder(name).files.write(f"{launch.run_folder}/{DOCKER_LOGINS_FILE}", content_of(docker_logins))
            return self._start_through_api(launch, spec)
        except Refused as refusal:
            raise _explain_refusal(refusal, name) from None

    def find_application(self, name: str, run_id: str) -> str | None:
        spec = self._stored_spec(name)
        if not spec or spec.get("version") != run_id:
            return None
        if spec.get("id"):
            return str(spec["id"]) if self._resource_manager.application(spec["id"]) else None
        # The Services API adds the id to the spec only after it has started the application.
        query = {"user": self._locations.user, "applicationTags": f"name: {name}", "states": ",".join(LIVE_STATES)}
        return next((application["id"] for application in self._resource_manager.applications(**query)), None)

    def release_name(self, name: str) -> None:
        spec = self._stored_spec(name)
        if spec is None:
            return
        application = self._resource_manager.application(spec["id"]) if spec.get("id") else None
        if spec.get("description") != OUR_DESCRIPTION or (application and application["state"] in LIVE_STATES):
            raise _name_taken(name)
        if application and application["applicationType"] != direct.APPLICATION_TYPE:
            # This also clears ZooKeeper's registry, and fails if it may not.
            with contextlib.suppress(Refused, NoSuchApi):
                self._resource_manager.delete_service(name)
        self._remove_spec(name)

    def _start_through_api(self, launch: Launch, spec: Json) -> str:
        name = launch.job.name
        for _ in range(_TRIES):
            try:
                return self._resource_manager.create_service(spec)
            except NotConnected:
                raise
            except ClusterUnavailable as fault:
                lost = fault
            try:
                if application_id := self.find_application(name, launch.run_id):
                    return application_id
                # One that merely has not answered yet may still start the job.
                if isinstance(lost, NoAnswer) or not self._resource_manager.is_highly_available:
                    break
                if (self._stored_spec(name) or {}).get("version") == launch.run_id:
                    self._remove_spec(name)
            except ClusterUnavailable:
                break
        raise _uncertain(lost, name)

    def _start_directly(self, launch: Launch, spec: Json, docker_logins: bytes | None) -> str:
        name, application_id = launch.job.name, self._resource_manager.new_application_id()
        request = self._direct_request(launch, application_id, docker_logins)
        self._store_spec(launch, spec, application_id)
        sent = False
        for _ in range(_TRIES):
            try:
                # The ResourceManager takes a second request with the same id for the first.
                self._resource_manager.submit(request)
                return application_id
            except (Refused, ClusterUnavailable) as fault:
                if not sent and isinstance(fault, Refused | NotConnected):
                    self._remove_spec(name)
                    raise
                sent, lost = True, fault
        raise _uncertain(lost, name)

    def _start_reserved(self, launch: Launch, spec: Json, docker_logins: bytes | None) -> str:
        """Takes nothing back, since another process may be making the same start."""
        application_id = str(launch.application_id)
        self._store_spec(launch, spec, application_id)
        request = self._direct_request(launch, application_id, docker_logins)
        for _ in range(_TRIES):
            try:
                self._resource_manager.submit(request)
            except ClusterUnavailable as fault:
                lost = fault
                continue
            except Refused:
                # Of two requests at the very same moment, it refuses one.
                if not self._resource_manager.application(application_id):
                    raise
            return application_id
        raise lost

    def _direct_request(self, launch: Launch, application_id: str, docker_logins: bytes | None) -> Json:
        locations, spec_file = self._locations, self._spec_file(launch.job.name)
        tokens = direct.registry_tokens(json.loads(docker_logins), application_id) if docker_logins else {}
        if locations.access.login:
            renewer = self._setting("yarn.resourcemanager.principal").replace("_HOST", self._resource_manager.host)
            for place in filter(None, (spec_file.place, launch.outputs)):
                tokens |= locations.delegation_token(place, renewer)
        return direct.application(
            launch,
            application_id,
            locations.site.on_default_fs(spec_file.uri_prefix, spec_file.path) or spec_file.path,
            self._setting,
            self._settings.get(settings.SERVICES_JAR),
            None if locations.access.login else locations.user,
            tokens,
        )

    def _store_spec(self, launch: Launch, spec: Json, application_id: str) -> None:
        name = launch.job.name
        file, content = self._spec_file(name), content_of(json.dumps(spec | {"id": application_id}).encode())
        try:
            file.files.publish(file.path, content, replace=False)
        except FileExistsError:
            if (self._stored_spec(name) or {}).get("version") != launch.run_id:
                raise _name_taken(name) from None

    def _folder(self, name: str) -> Location:
        """Where YARN keeps a service's spec."""
        base = self._locations.site.configuration.get("yarn.service.base.path") or ".yarn"
        return self._locations.on_hadoop(f"{base}/services/{name}")

    def _spec_file(self, name: str) -> Location:
        folder = self._folder(name)
        return dataclasses.replace(folder, path=f"{folder.path}/{name}.json")

    def _stored_spec(self, name: str) -> Json | None:
        file = self._spec_file(name)
        try:
            return dict(json.loads(b"".join(file.files.read(file.path))))
        except FileNotFoundError:
            return None
        except ValueError:  # YARN rewrites it in place.
            return {}

    def _remove_spec(self, name: str) -> None:
        folder = self._folder(name)
        folder.files.delete(folder.path)


def _uncertain(fault: SubmarineError, name: str) -> StartUncertain:
    return StartUncertain(f"{fault} The job may have started all the same: see `submarine get {name}`.")


def _name_taken(name: str) -> NameInUse:
    return NameInUse(
        f"YARN has a service named {name} that is not a finished job of this client. "
        f"Choose another name, or remove it with `yarn app -destroy {name}`."
    )


def _explain_refusal(refusal: Refused, name: str) -> SubmarineError:
    if re.search(r"\b[Ss]ervice .*already (?:taken|exists)", refusal.explanation):
        return _name_taken(name)
    if "not allowed to impersonate" in refusal.explanation:
        return ClusterUnavailable(
            f"{refusal}. The Services API needs the admin to make the ResourceManager's user a proxy user "
            f"(hadoop.proxyuser.USER.hosts and .groups). Or do without it: --conf {settings.SUBMIT_ROUTE.name}=direct"
        )
    if refusal.status in (401, 403):
        return ClusterUnavailable(str(refusal))
    if refusal.status == 400 or re.search(r"queue|exceeds", refusal.explanation, re.IGNORECASE):
        return InvalidInput(str(refusal))
    return refusal
