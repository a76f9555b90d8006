"""The container in which a job's master starts on the direct route: ours, or Hadoop's service master."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ....common.protocol import formats, task_name
from ....common.protocol.formats import RoleContainers, StoredFile, TaskLink, YarnPlan
from ....hadoop.resource_manager import ResourceManager
from ....hadoop.site import Site
from ....job import Job, Role, docker
from ...base import Launch
from ..containers import SiteFacts, docker_variables, domain_of
from ..services import spec

# Hadoop's service master sets these too, so a task gets the same on either route.
_LOCALE = dict.fromkeys(("LANG", "LC_ALL", "LANGUAGE"), "en_US.UTF-8")
_JAR_FOLDERS = [f"$HADOOP_{part.upper()}_HOME/share/hadoop/{part}" for part in ("common", "hdfs", "yarn")]
_DEFAULT_CLASS_PATH = "$HADOOP_CONF_DIR," + ",".join(f"{folder}/*,{folder}/lib/*" for folder in _JAR_FOLDERS)
# A NodeManager that restarts without recovery clears its folders but kills nothing, and Hadoop's master ignores the
# ResourceManager's order to shut down. It would run for good.
_END_WITH_THE_CONTAINER = "(while kill -0 $$; do test -d '$PWD' || kill -9 $$; sleep 5; done) >/dev/null 2>&1 &"
_OUR_FILES = (formats.AGENT_LINK, formats.PLAN_LINK, formats.KEY_LINK, formats.PYTHON_LINK, formats.KEYTAB_LINK)
# More than twice what was measured, since YARN kills a container that goes over.
_BASE_MEMORY_MB, _TASKS_IN_A_MB = 128, 8
_FALLBACK_MEMORY_MB = 512
# For the largest list of trials.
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


@dataclass(frozen=True, kw_only=True)
class MasterContainer:
    command: str
    memory_mb: int
    environment: dict[str, str] = field(default_factory=dict)
    files: Sequence[StoredFile] = ()


def memory_for(tasks: int) -> int:
    return _BASE_MEMORY_MB + tasks // _TASKS_IN_A_MB


def restart_options(attempts: int) -> dict[str, int]:
    """A site allows a master 2 attempts by default, so a failure must stop counting soon."""
    return {"max-app-attempts": attempts, "attempt-failures-validity-interval": 60_000}


def own_master(job: Job, plan: YarnPlan, fallback: Callable[[int], MasterContainer]) -> MasterContainer:
    """`fallback` gives Hadoop's master in so many MiB, for a node with no Python."""
    memory_mb, environment = memory_for(job.task_count) + _POOL_MEMORY_MB * job.is_pool, {"LOG_DIR": "<LOG_DIR>"}
    # Any other job's tasks could not run on such a node either.
    if (job.python_env or any(map(job.image_of, job.roles))) and not job.least_workers:
        memory_mb = max(memory_mb, _FALLBACK_MEMORY_MB)
        hadoops = fallback(memory_mb)
        environment |= hadoops.environment | {"SUBMARINE_SERVICE_MASTER": hadoops.command}
    return MasterContainer(
        command=formats.agent_command("--master"),
        memory_mb=memory_mb,
        environment=environment,
        files=[file for file in plan.roles[0].files if file.link in _OUR_FILES],
    )


def service_master_memory(setting: Callable[[str], str]) -> int:
    return int(setting("yarn.service.am-resource.memory") or 1024)


def service_master(
    name: str, spec_uri: str, setting: Callable[[str], str], extra_jar: str, memory_mb: int = 0
) -> MasterContainer:
    hadoop_jars = setting("yarn.application.classpath") or _DEFAULT_CLASS_PATH
    class_path = f"{hadoop_jars},{setting('yarn.service.classpath')},{extra_jar}".split(",")
    memory_mb = memory_mb or service_master_memory(setting)
    options = spec.options(setting(spec.SITE_OPTIONS_KEY))
    return MasterContainer(
        command=f"{_END_WITH_THE_CONTAINER} exec {{{{JAVA_HOME}}}}/bin/java -Xmx{memory_mb * 3 // 4}m {options} "
        f"org.apache.hadoop.yarn.service.ServiceMaster -yarnfile {spec_uri} -service_name {name} "
        "1><LOG_DIR>/serviceam-out.txt 2><LOG_DIR>/serviceam-err.txt",
        memory_mb=memory_mb,
        environment={"CLASSPATH": "<CPS>".join(entry.strip() for entry in class_path if entry.strip())},
    )
