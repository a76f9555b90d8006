"""Starts a job as a plain application under our master, and tells that master what to ask of YARN."""

import json
from urllib.parse import urlsplit

from ....common.files import Json
from ....common.files.tokens import Token
from ....common.protocol import formats, task_name
from ....common.protocol.formats import RoleContainers, TaskLink, YarnPlan
from ....hadoop.resource_manager import ResourceManager
from ....hadoop.site import Site
from ....job import Role, docker
from ...base import Launch
from ..containers import SiteFacts, docker_variables, domain_of
from .application import Application, Applications

# Hadoop's service master sets these too, so a task gets the same on either route.
_LOCALE = dict.fromkeys(("LANG", "LC_ALL", "LANGUAGE"), "en_US.UTF-8")
_OUR_FILES = (formats.AGENT_LINK, formats.PLAN_LINK, formats.KEY_LINK, formats.PYTHON_LINK, formats.KEYTAB_LINK)
# These are over twice what was measured, since YARN kills a container that uses more than it asked for.
_BASE_MEMORY_MB, _TASKS_IN_A_MB = 128, 8
# Our master counts retries itself. YARN allows one master more than the retries, which reports that none is left.
_MOST_MASTERS = 20
# This is enough for the largest list of trials.
_POOL_MEMORY_MB = 128


def master_plan(
    launch: Launch, facts: SiteFacts, site: Site, resource_manager: ResourceManager, file_system: str
) -> YarnPlan:
    job = launch.job
    links = [TaskLink(role.link, "http", task_name(role.name, 0), 0) for role in job.roles if role.link]
    # The proxy is a part of each ResourceManager, unless the site gives it an address.
    proxies = [*site.resource_manager_urls(), f"//{resource_manager.setting('yarn.web-proxy.address')}"]
    scheduler_addresses = resource_manager.scheduler_addresses()
    proxies += [f"//{address}" for address in scheduler_addresses]
    return YarnPlan(
        roles=[_role(launch, role, facts) for role in job.roles],
        scheduler_addresses=scheduler_addresses,
        node_label=job.node_label,
        file_system=file_system,
        domain=domain_of(job, facts),
        proxy_hosts=sorted({host for url in proxies if (host := urlsplit(url).hostname)}),
        node_scheme=urlsplit(site.node_manager_url("node")).scheme,
        user=facts.user,
        links=links + [TaskLink(link.label, link.scheme, link.task, link.port) for link in job.quicklinks],
    )


def _role(launch: Launch, role: Role, facts: SiteFacts) -> RoleContainers:
    environment = _LOCALE | ({} if facts.kerberos else {"HADOOP_USER_NAME": facts.user})
    if image := launch.job.image_of(role):
        environment |= docker_variables(launch, role, facts)
        environment |= {f"{docker.RUNTIME_PREFIX}TYPE": "docker", docker.IMAGE: image}
        if network := launch.job.network_of(role):
            environment[docker.NETWORK] = network
    return RoleContainers(role.name, role.resources.amounts, list(launch.files[role.name]), environment)


def memory_for(tasks: int) -> int:
    return _BASE_MEMORY_MB + tasks // _TASKS_IN_A_MB


def restart_options(attempts: int) -> dict[str, int]:
    """Returns a master's restart options. A site allows 2 attempts by default, so failures must expire soon."""
    return {"max-app-attempts": attempts, "attempt-failures-validity-interval": 60_000}


def start(applications: Applications, launch: Launch, plan: YarnPlan, docker_logins: bytes | None) -> str:
    job, application_id, files = launch.job, str(launch.application_id), plan.roles[0].files
    environment = {"LOG_DIR": "<LOG_DIR>"}
    # Few nodes have no Python, so the launcher fetches the job's environment only on those.
    for file in files:
        if file.link == formats.ENV_LINK:
            environment["SUBMARINE_ENV_ARCHIVE"] = applications.store.uri(file.path)
    may_restart = job.retries and not job.executor_idle_timeout
    restarts = restart_options(min(job.retries + 2, _MOST_MASTERS)) if may_restart else {}
    application = Application(
        id=application_id,
        name=job.name,
        run_id=launch.run_id,
        queue=job.queue,
        command=formats.agent_command("--master"),
        memory_mb=memory_for(job.task_count) + (_POOL_MEMORY_MB if job.is_pool else 0),
        environment=environment,
        files=[file for file in files if file.link in _OUR_FILES],
        tokens=_registry_tokens(json.loads(docker_logins), application_id) if docker_logins else {},
        job=job,
        other_file_systems=[place.store for place in (launch.outputs, *launch.data) if place],
        options={"priority": job.priority, "app-node-label-expression": job.node_label} | restarts,
        may_be_submitted_twice=launch.is_scheduled,
    )
    applications.submit(application)
    return application_id


def _registry_tokens(logins: Json, application_id: str) -> dict[str, str]:
    """Returns Docker logins as the tokens that carry them to nodes, with a DockerCredentialTokenIdentifierProto."""
    from ....common.rpc import protobuf

    identifier_proto, tokens = protobuf.Schema(registryUrl=1, applicationId=2), {}
    for registry, login in logins["auths"].items():
        identifier = protobuf.encode(identifier_proto(registryUrl=registry, applicationId=application_id))
        token = Token(identifier, login["auth"].encode(), b"DOCKER_CLIENT_CREDENTIAL_TOKEN", registry.encode())
        tokens[f"{registry}-{application_id}"] = token.url_form()
    return tokens
