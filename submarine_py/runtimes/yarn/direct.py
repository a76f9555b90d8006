"""Starts a job as a plain application under our master, and tells that master what to ask of YARN."""

import errno
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from ...common.files import Json
from ...common.files.tokens import Token
from ...common.protocol import formats, task_name
from ...common.protocol.formats import RoleContainers, TaskLink, YarnPlan
from ...errors import ClusterUnavailable
from ...hadoop.errors import NotConnected, Refused
from ...hadoop.resource_manager import ResourceManager
from ...hadoop.site import Site
from ...job import Job, Role, docker
from ...store import Locations, Store
from ..base import START_TRIES, Launch, StartUncertain
from .containers import SiteFacts, docker_variables, domain_of
from .tokens import Tokens

# For `yarn-service`, the ResourceManager cleans ZooKeeper when the job ends. With no ZooKeeper, that stalls its
# event thread, and so the whole cluster, for most of a minute.
APPLICATION_TYPE = "submarine"
# Hadoop's service master sets these too, so a task gets the same on either route.
_LOCALE = dict.fromkeys(("LANG", "LC_ALL", "LANGUAGE"), "en_US.UTF-8")
_OUR_FILES = (formats.AGENT_LINK, formats.PLAN_LINK, formats.KEY_LINK, formats.PYTHON_LINK, formats.KEYTAB_LINK)
# These are over twice what was measured, since YARN kills a container that uses more than it asked for.
_BASE_MEMORY_MB, _TASKS_IN_A_MB = 128, 8
# Our master counts retries itself. YARN allows one master more than the retries, which reports that none is left.
_MOST_MASTERS = 20
# This is enough for the largest list of trials.
_POOL_MEMORY_MB = 128
# This is enough for the longest list of a map's files, or of the data that a master lists by itself.
_LISTING_MEMORY_MB = 384


@dataclass(frozen=True, kw_only=True)
class Application:
    id: str
    name: str
    queue: str | None
    run_id: str = ""
    command: str
    """The master's command. The next three fields describe its container."""
    memory_mb: int
    environment: dict[str, str] = field(default_factory=dict)
    files: Sequence[formats.StoredFile] = ()
    tokens: dict[str, str] = field(default_factory=dict)
    job: Job | None = None
    other_file_systems: Iterable[Json] = ()
    """The file systems, besides the store's, for which it needs a token under Kerberos."""
    options: Json = field(default_factory=dict)
    """Further fields of YARN's submission context. None leaves one out."""
    may_be_submitted_twice: bool = False
    """Whether another process may be submitting it too."""


@dataclass(frozen=True)
class Applications:
    locations: Locations
    store: Store
    resource_manager: ResourceManager
    tokens: Tokens

    def queue_of(self, chosen: str | None) -> str:
        return chosen or self.resource_manager.setting("yarn.service.queue") or "default"

    def _submission(self, application: Application) -> Json:
        is_secure = bool(self.locations.access.login)
        # Under Kerberos, the tokens say who the master is.
        environment = application.environment | ({} if is_secure else {"HADOOP_USER_NAME": self.locations.user})
        container: Json = {"environment": _entries(environment), "commands": {"command": application.command}}
        if application.files:
            container["local-resources"] = _entries(
                {file.link: self._local_resource(file) for file in application.files}
            )
        if tokens := application.tokens | self.tokens.fetch(application.other_file_systems, application.job):
            container["credentials"] = {"tokens": _entries(tokens)}
        return {
            "application-id": application.id,
            "application-name": application.name,
            "application-type": APPLICATION_TYPE,
            "application-tags": {"tag": [f"name: {application.name}", f"run: {application.run_id}"]},
            "queue": self.queue_of(application.queue),
            "max-app-attempts": 1,
            "resource": {"memory": application.memory_mb, "vCores": 1},
            "am-container-spec": container,
            # Tokens that the client was given are still needed when the job has ended.
            **({"cancel-tokens-when-complete": False} if self.tokens.given else {}),
            **{name: value for name, value in application.options.items() if value is not None},
        }

    def find(self, run_id: str) -> str | None:
        """Returns the id of a run's application, for when its submit did not live to record that."""
        found = self.resource_manager.applications(user=self.locations.user, applicationTags=f"run: {run_id}")
        return found[0]["id"] if run_id and found else None

    def submit(self, application: Application) -> None:
        """Submits the application. It undoes nothing on failure, since another process may make the same submit."""
        submission = self._submission(application)
        lost: Exception | None = None
        for _ in range(START_TRIES):
            try:
                # The ResourceManager treats a second request with the same id as the first.
                return self.resource_manager.submit(submission)
            except (Refused, ClusterUnavailable) as fault:
                if not lost and isinstance(fault, Refused | NotConnected):
                    # If two requests come at the same moment, it refuses one.
                    may_be_duplicate = application.may_be_submitted_twice and isinstance(fault, Refused)
                    if may_be_duplicate and self.resource_manager.application(application.id):
                        return None
                    raise
                lost = fault
        raise StartUncertain(lost, application.name)

    def _local_resource(self, file: formats.StoredFile) -> Json:
        if not (entry := self.store.files.stat(file.path)):
            raise FileNotFoundError(errno.ENOENT, "A file that the job needs was removed meanwhile", file.path)
        fields = zip(("size", "timestamp", "type", "visibility"), formats.as_localized(file, entry), strict=True)
        return {"resource": self.store.uri(quote(file.path)), **dict(fields)}


def _entries(pairs: Json) -> Json:
    return {"entry": [{"key": key, "value": value} for key, value in pairs.items()]}


def master_plan(
    launch: Launch, facts: SiteFacts, site: Site, resource_manager: ResourceManager, file_system: str
) -> YarnPlan:
    job = launch.job
    links = [TaskLink(role.link, "http", task_name(role.name, 0), 0) for role in job.roles if role.link]
    # The proxy is a part of each ResourceManager, unless the site gives it an address.
    proxies = [*site.resource_manager_urls(), f"//{resource_manager.setting('yarn.web-proxy.address')}"]
    scheduler_addresses = resource_manager.scheduler_addresses()
    proxies += [f"//{address}" for address in scheduler_addresses]
    has_acls = resource_manager.setting("yarn.acl.enable").lower() == "true"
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
        admins=resource_manager.setting("yarn.admin.acl") if has_acls else "",
        client_addresses=resource_manager.client_addresses() if job.after else (),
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


def memory_of(job: Job) -> int:
    """The MiB of the job's master."""
    lists_files = job.map or (job.after and job.data)
    return memory_for(job.task_count) + (_LISTING_MEMORY_MB if lists_files else _POOL_MEMORY_MB if job.is_pool else 0)


def restart_options(attempts: int) -> dict[str, int]:
    """Returns a master's restart options. A site allows 2 attempts by default, so failures must expire soon."""
    return {"max-app-attempts": attempts, "attempt-failures-validity-interval": 60_000}


def start(applications: Applications, launch: Launch, plan: YarnPlan, docker_logins: bytes | None) -> str:
    job, application_id, files = launch.job, str(launch.application_id), plan.roles[0].files
    # A master that waits for other runs may step aside for them.
    may_restart = (job.retries and not job.executor_idle_timeout) or plan.client_addresses
    tokens = applications.tokens.for_resource_manager() if plan.client_addresses else {}
    # With no retry, a second master runs the job only if the first never began, as on a node that is at fault.
    restarts = restart_options(min(job.retries + 2, _MOST_MASTERS)) if may_restart else {"max-app-attempts": 2}
    application = Application(
        id=application_id,
        name=job.name,
        run_id=launch.run_id,
        queue=job.queue,
        command=formats.agent_command("--master"),
        memory_mb=memory_of(job),
        environment={"LOG_DIR": "<LOG_DIR>"},
        files=[file for file in files if file.link in _OUR_FILES],
        tokens=tokens | (_registry_tokens(json.loads(docker_logins), application_id) if docker_logins else {}),
        job=job,
        other_file_systems=[place.store for place in (launch.outputs, *launch.data) if place],
        options={"priority": job.priority, "app-node-label-expression": job.node_label} | restarts,
        may_be_submitted_twice=launch.is_scheduled,
    )
    applications.submit(application)
    return application_id


def _registry_tokens(logins: Json, application_id: str) -> dict[str, str]:
    """Returns Docker logins as the tokens that carry them to nodes, with a DockerCredentialTokenIdentifierProto."""
    from ...common.rpc import protobuf

    identifier_proto, tokens = protobuf.Schema(registryUrl=1, applicationId=2), {}
    for registry, login in logins["auths"].items():
        identifier = protobuf.encode(identifier_proto(registryUrl=registry, applicationId=application_id))
        token = Token(identifier, login["auth"].encode(), b"DOCKER_CLIENT_CREDENTIAL_TOKEN", registry.encode())
        tokens[f"{registry}-{application_id}"] = token.url_form()
    return tokens
