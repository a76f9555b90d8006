"""Starting a job as a plain application, under our master or Hadoop's."""

import json
from functools import partial

from ....common.files import Json
from ....common.files.tokens import Token
from ...base import Launch, Request
from ..services.stored_specs import StoredSpecs
from . import masters
from .application import Application, Applications

# Our master counts the retries itself. One more than they allow can then say that none is left.
_MOST_MASTERS = 20


def start(
    applications: Applications,
    specs: StoredSpecs,
    launch: Launch,
    request: Request,
    docker_logins: bytes | None,
    extra_jar: str,
) -> str:
    job, application_id, spec = launch.job, str(launch.application_id), specs.file(launch.job.name)
    spec_uri = specs.locations.site.on_default_fs(spec.uri_prefix, spec.path) or spec.path
    hadoops_master = partial(masters.service_master, job.name, spec_uri, specs.resource_manager.setting, extra_jar)
    may_restart = job.retries and request.yarn and not job.executor_idle_timeout
    restarts = masters.restart_options(min(job.retries + 2, _MOST_MASTERS)) if may_restart else {}
    application = Application(
        id=application_id,
        name=job.name,
        queue=job.queue,
        master=masters.own_master(job, request.yarn, hadoops_master) if request.yarn else hadoops_master(),
        tokens=_registry_tokens(json.loads(docker_logins), application_id) if docker_logins else {},
        job=job,
        other_file_systems=[place.store for place in (spec.place, launch.outputs, *launch.data) if place],
        options={"priority": job.priority, "app-node-label-expression": job.node_label} | restarts,
        may_have_rivals=launch.is_scheduled,
    )
    submission = applications.submission(application)
    # Our master does not read it, but it holds the name, and leads to the run if this process dies.
    specs.store(launch, request.body, application_id)
    applications.submit(application, submission)
    return application_id


def _registry_tokens(logins: Json, application_id: str) -> dict[str, str]:
    """Docker logins travel to the nodes as tokens, whose identifier is a protobuf of two strings."""
    from ....common.rpc import protobuf

    tokens = {}
    for registry, login in logins["auths"].items():
        identifier = protobuf.encode({1: registry, 2: application_id})
        token = Token(identifier, login["auth"].encode(), b"DOCKER_CLIENT_CREDENTIAL_TOKEN", registry.encode())
        tokens[f"{registry}-{application_id}"] = token.url_form()
    return tokens
