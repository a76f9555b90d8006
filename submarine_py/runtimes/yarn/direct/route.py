"""Starting a job under an application id that was taken beforehand, so that the start can be repeated."""

import json

from .... import settings
from ....agent.files import Json
from ....errors import ClusterUnavailable
from ....hadoop.http import NotConnected
from ....hadoop.resource_manager import Refused, ResourceManager
from ....store import Locations
from ...base import START_TRIES, Launch, StartUncertain
from ..services.stored_specs import StoredSpecs
from .application import application, registry_tokens


class DirectRoute:
    def __init__(
        self, site: settings.Settings, locations: Locations, resource_manager: ResourceManager, specs: StoredSpecs
    ) -> None:
        self._settings = site
        self._locations = locations
        self._resource_manager = resource_manager
        self._specs = specs

    def start(self, launch: Launch, spec: Json, docker_logins: bytes | None) -> str:
        """Takes nothing back, since another process may be making the same start."""
        application_id = str(launch.application_id)
        lost: Exception | None = None
        request = self._request(launch, application_id, docker_logins)
        self._specs.store(launch, spec, application_id)
        for _ in range(START_TRIES):
            try:
                # The ResourceManager takes a second request with the same id for the first.
                self._resource_manager.submit(request)
                return application_id
            except (Refused, ClusterUnavailable) as fault:
                if not lost and isinstance(fault, Refused | NotConnected):
                    # Of two requests at the very same moment, it refuses one.
                    is_rival = launch.is_scheduled and isinstance(fault, Refused)
                    if is_rival and self._resource_manager.application(application_id):
                        return application_id
                    raise
                lost = fault
        raise StartUncertain(lost, launch.job.name)

    def _request(self, launch: Launch, application_id: str, docker_logins: bytes | None) -> Json:
        locations, setting, spec = self._locations, self._resource_manager.setting, self._specs.file(launch.job.name)
        tokens = registry_tokens(json.loads(docker_logins), application_id) if docker_logins else {}
        if locations.access.login:
            renewer = setting("yarn.resourcemanager.principal").replace("_HOST", self._resource_manager.host)
            for place in filter(None, (spec.place, launch.outputs)):
                tokens |= locations.delegation_token(place, renewer)
        spec_uri = locations.site.on_default_fs(spec.uri_prefix, spec.path) or spec.path
        user = None if locations.access.login else locations.user
        return application(
            launch, application_id, spec_uri, setting, self._settings.get(settings.SERVICES_JAR), user, tokens
        )
