"""Starting a job under an application id that was taken beforehand, so that the start can be repeated."""

import json

from ....agent.files import Json
from ....errors import ClusterUnavailable
from ....hadoop.http import NotConnected
from ....hadoop.resource_manager import Refused
from ...base import START_TRIES, Launch, StartUncertain
from ..services.stored_specs import StoredSpecs
from .application import application, registry_tokens


def start(specs: StoredSpecs, launch: Launch, spec: Json, docker_logins: bytes | None, extra_jar: str) -> str:
    """Undoes nothing when it fails, since another process may be making the same start."""
    application_id = str(launch.application_id)
    lost: Exception | None = None
    request = _request(specs, launch, docker_logins, extra_jar)
    specs.store(launch, spec, application_id)
    for _ in range(START_TRIES):
        try:
            # The ResourceManager takes a second request with the same id for the first.
            specs.resource_manager.submit(request)
            return application_id
        except (Refused, ClusterUnavailable) as fault:
            if not lost and isinstance(fault, Refused | NotConnected):
                # Of two requests at the very same moment, it refuses one.
                may_be_duplicate = launch.is_scheduled and isinstance(fault, Refused)
                if may_be_duplicate and specs.resource_manager.application(application_id):
                    return application_id
                raise
            lost = fault
    raise StartUncertain(lost, launch.job.name)


def _request(specs: StoredSpecs, launch: Launch, docker_logins: bytes | None, extra_jar: str) -> Json:
    locations, setting, spec = specs.locations, specs.resource_manager.setting, specs.file(launch.job.name)
    application_id = str(launch.application_id)
    tokens = registry_tokens(json.loads(docker_logins), application_id) if docker_logins else {}
    if locations.access.login:
        renewer = setting("yarn.resourcemanager.principal").replace("_HOST", specs.resource_manager.host)
        for path in filter(None, (spec.place, launch.outputs)):
            tokens |= locations.delegation_token(path, renewer)
    spec_uri = locations.site.on_default_fs(spec.uri_prefix, spec.path) or spec.path
    user = None if locations.access.login else locations.user
    return application(launch, application_id, spec_uri, setting, extra_jar, user, tokens)
