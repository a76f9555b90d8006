"""The part of a run's plan that tells our master what to ask of YARN."""

from urllib.parse import urlsplit

from ....agent.protocol import task_name
from ....agent.protocol.formats import RoleContainers, TaskLink, YarnPlan
from ....hadoop.resource_manager import ResourceManager
from ....hadoop.site import Site
from ....job import Role, docker
from ...base import Launch
from ..containers import SiteFacts, docker_variables, domain_of

# Hadoop's service master sets these too, so a task gets the same on either route.
_LOCALE = dict.fromkeys(("LANG", "LC_ALL", "LANGUAGE"), "en_US.UTF-8")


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
