"""What a client can ask of a YARN cluster: its nodes, applications and settings, and whether it is ready for jobs."""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ... import settings
from ...common.files import Json
from ...common.protocol.activity import IDLE_GPUS_PAGE, IdleGpus
from ...errors import SubmarineError
from ...hadoop.node_manager import LogGone, NodeManagers
from ...hadoop.resource_manager import ResourceManager, amounts, as_list
from ...job import GPU, Job, JobStatus, Node, Resources, Role
from ...store import RoleRecord
from ..base import Caveat, Cluster, Phase, Report, Runtime
from . import admission, capacity, direct, services
from .aggregated_logs import log_roots
from .capacity import describe
from .direct import APPLICATION_TYPE
from .routes import ENCRYPTED_HOME_ADVICE, Route, Routes
from .tokens import Tokens

_PLAIN_JOB = Job(name="check", roles=[Role(name="worker", command="true", resources=Resources(memory_mb=256))])
_ALLOWED_RUNTIMES = "yarn.nodemanager.runtime.linux.allowed-runtimes"
_DOCKER = "yarn.nodemanager.runtime.linux.docker"
_DISK_CHECKER = "yarn.nodemanager.disk-health-checker"
_RENEWS_ITS_TOKENS = "yarn.resourcemanager.proxy-user-privileges.enabled"
_PHASE_OF_FINAL_STATUS = {"SUCCEEDED": Phase.SUCCEEDED, "KILLED": Phase.KILLED, "ENDED": Phase.KILLED}


def report_of(application: Json) -> Report:
    state = application["state"]
    if state in ("FINISHED", "FAILED", "KILLED"):
        phase = _PHASE_OF_FINAL_STATUS.get(application["finalStatus"], Phase.FAILED)
    else:
        phase = Phase.RUNNING if state == "RUNNING" else Phase.QUEUED
    usages = as_list(application.get("resourceInfo"), "resourceUsagesByPartition")
    return Report(
        gpus=sum(amounts(usage.get("used")).get(GPU, 0) for usage in usages) if usages else None,
        phase=phase,
        diagnostics=application.get("diagnostics", "").strip(),
        queue=application.get("queue"),
        ended=application.get("finishedTime", 0) / 1000 or None,
        application_id=application["id"],
        name=application["name"],
        user=application["user"],
        started=application.get("startedTime", 0) / 1000 or None,
    )


class YarnCluster(Cluster):
    def __init__(self, runtime: Runtime, resource_manager: ResourceManager, routes: Routes, tokens: Tokens) -> None:
        self._settings, self._locations, self._store = runtime.settings, runtime.locations, runtime.store
        self._site = runtime.locations.site
        self._resource_manager = resource_manager
        self._setting = resource_manager.setting
        self._routes = routes
        self._tokens = tokens

    def system_files(self, job: Job, role: Role) -> list[str]:
        configuration = self._site.configuration
        by_the_site = configuration.get_list(f"{_DOCKER}.default-ro-mounts")
        by_the_site += configuration.get_list(f"{_DOCKER}.default-rw-mounts")
        needless = {mount.rpartition(":")[2] for mount in by_the_site}
        # On any other network, Docker itself makes the host name resolve.
        network = job.network_of(role) or configuration.get(f"{_DOCKER}.default-container-network", "host")
        if self._site.dns_domain or network != "host":
            needless.add("/etc/hosts")
        return [path for path in self._settings.get(settings.PROVIDED_FILES) if path not in needless]

    def agent_facts(self, job: Job) -> Json:
        trust = self._locations.access.verify
        other_issuers = self._tokens.other_issuers(job)
        stores = [self._store.description, *other_issuers]
        secure = any(store["urls"][0].startswith("https:") for store in stores) or any(
            "swebhdfs:" in path for path in job.paths
        )
        # A container's own store knows nothing of the site's authority. PEM files may have comments in any script.
        is_bundle = secure and isinstance(trust, str) and Path(trust).is_file()
        expiry = self._setting("yarn.nm.liveness-monitor.expiry-interval-ms")
        notice = self._setting("yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill")
        most_percent = self._number(f"{_DISK_CHECKER}.max-disk-utilization-per-disk-percentage", 90)
        checks_share = self._setting(f"{_DISK_CHECKER}.disk-utilization-threshold.enabled").lower() != "false"
        return {
            "most_disk_share": min(most_percent / 100, 1) if checks_share else 1,
            "least_free_bytes": int(self._number(f"{_DISK_CHECKER}.min-free-space-per-disk-mb", 0)) << 20,
            "schedules_gpus": GPU in self._setting("yarn.resource-types") or any(r.resources.gpus for r in job.roles),
            "kerberos": self._site.uses_kerberos,
            "other_issuers": other_issuers,
            "verify_certificates": bool(trust),
            "ca_certificates": Path(str(trust)).read_text("ascii", "ignore") if is_bundle else None,
            # The rest of YARN's notice is for the last copy.
            "preemption_grace": 0.6 * (int(notice) / 1000 if notice.isdecimal() else 15),
            "node_expiry": int(expiry) / 1000 if expiry.isdecimal() else None,
        }

    def _number(self, key: str, default: float) -> float:
        text = self._setting(key)
        return float(text) if re.fullmatch(r"\d+(\.\d*)?", text) else default

    def login_lifetime(self) -> float | None:
        limit_ms = self._site.configuration.get("dfs.namenode.delegation.token.max-lifetime")
        return (int(limit_ms) / 1000 if limit_ms.isdecimal() else 7 * 86400) if self._site.uses_kerberos else None

    def nodes(self, with_jobs: bool, own_jobs: Callable[[], list[JobStatus]]) -> list[Node]:
        return capacity.nodes(self._resource_manager, with_jobs)

    def applications(self) -> list[Report]:
        applications = self._resource_manager.applications(applicationTypes=f"yarn-service,{APPLICATION_TYPE}")
        return [report_of(application) for application in applications]

    def why_waiting(self, queue: str | None, roles: Sequence[RoleRecord]) -> str:
        return capacity.why_waiting(self._resource_manager, queue, self._locations.user, roles)

    def idle_gpus(self, report: Report) -> IdleGpus | None:
        answer = self._resource_manager.master_page(str(report.application_id), IDLE_GPUS_PAGE)
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            idle, held, since = answer["idle_gpus"]
            return IdleGpus(int(idle), int(held), float(int(since)))
        return None

    def checks(self, queue: str | None) -> dict[str, Callable[[], str]]:
        return {
            "login": self._login,
            "ResourceManager": lambda: f"Hadoop {self._resource_manager.version} at {self._resource_manager.url}",
            "caller": self._caller,
            "submit route": self._route,
            **({"tokens": self._try_tokens, "long jobs": self._long_jobs} if self._tokens.are_needed else {}),
            "ACLs": self._acls,
            "queue": lambda: self._queue(queue or self._setting("yarn.service.queue") or "default"),
            "resource types": self._resources,
            "virtual memory": self._virtual_memory,
            "Docker": self._docker,
            "log access": self._logs,
        }

    def _login(self) -> str:
        if login := self._locations.access.login:
            return f"{login.principal}, who is {self._locations.user} on the cluster"
        raise Caveat(
            f"{self._locations.user}, with no Kerberos. Anyone who reaches the cluster can claim to be you, read your "
            "jobs' keys and variables, and attach to them."
        )

    def _route(self) -> str:
        why_rpc = self._resource_manager.why_no_rest_writes()
        if self._routes.choose(_PLAIN_JOB) == Route.SERVICES:
            if why_rpc:
                raise Caveat(f"the Services API, which may refuse you too. {why_rpc}")
            if self._tokens.home_is_encrypted:
                raise Caveat(f"the Services API, which may refuse you. {ENCRYPTED_HOME_ADVICE}")
            return "the Services API"
        self._resource_manager.largest_container()  # This tries the way that a submit would take.
        if why_rpc:
            return f"direct, over RPC. {why_rpc}"
        by_job_run = self._routes.choose(replace(_PLAIN_JOB, prefers_services_api=True))
        return "direct, and the Services API for `job run`" if by_job_run == Route.SERVICES else "direct"

    def _queue(self, name: str) -> str:
        admission.check_queue(name, self._resource_manager)
        is_direct = self._routes.choose(_PLAIN_JOB) == Route.DIRECT
        master_mb = direct.memory_for(1) if is_direct else services.master_memory(self._resource_manager)
        if why := admission.why_no_master_could_start(self._resource_manager, name, master_mb):
            raise Caveat(why)
        return name

    def _caller(self) -> str:
        if why := self._resource_manager.why_wrong_caller():
            raise Caveat(f"{why} It may then hide your jobs and their logs from you.")
        return f"YARN's web port knows you as {self._locations.user}"

    def _try_tokens(self) -> str:
        try:
            issuers = self._tokens.try_out()
        except (SubmarineError, OSError) as fault:
            if self._routes.choose(_PLAIN_JOB) == Route.DIRECT:
                raise
            raise Caveat(f"{fault} Until then, jobs with a retry and schedules may not start.") from None
        return f"from {' and '.join(issuers)}"

    def _long_jobs(self) -> str:
        if self._setting(_RENEWS_ITS_TOKENS).lower() != "true":
            raise Caveat(
                "Once a job has outlived its first tokens, YARN can neither aggregate its logs, which the job then "
                f"stores by itself, nor replace its master. Ask the admin for {_RENEWS_ITS_TOKENS}."
            )
        return f"YARN gets fresh tokens for itself, by {_RENEWS_ITS_TOKENS}"

    def _acls(self) -> str:
        risk = "so anyone may read your jobs' logs and kill them. Ask the admin to"
        if self._setting("yarn.acl.enable").lower() != "true":
            raise Caveat(f"off, {risk} set yarn.acl.enable.")
        if self._setting("yarn.admin.acl") == "*":
            raise Caveat(f"on, but yarn.admin.acl is *, {risk} name the admins there.")
        return "on"

    def _virtual_memory(self) -> str:
        if risk := admission.virtual_memory_risk(self._resource_manager):
            raise Caveat(risk)
        return "not limited"

    def _resources(self) -> str:
        largest = self._resource_manager.largest_container()
        return "a task may have up to " + ", ".join(describe(amount, kind) for kind, amount in largest.items())

    def _docker(self) -> str:
        executor = self._setting("yarn.nodemanager.container-executor.class")
        if "LinuxContainerExecutor" in executor and "docker" in self._setting(_ALLOWED_RUNTIMES):
            return "on, by the site's configuration"
        raise Caveat(
            "off, by the site's configuration. Use --python_env, or ask the admin for LinuxContainerExecutor and "
            f"docker in {_ALLOWED_RUNTIMES}."
        )

    def _logs(self) -> str:
        nodes = [node for node in self._resource_manager.nodes() if node["state"] == "RUNNING"]
        if not nodes:
            raise SubmarineError("No NodeManager is running, so no job can start. Tell the admin.")
        node_managers = NodeManagers(self._locations.site, self._locations.access, self._locations.user)
        try:
            node_managers.log_size(nodes[0]["nodeHTTPAddress"], "container_0_0000_01_000001", "none")
        except LogGone:
            pass
        except SubmarineError as fault:
            raise Caveat(f"{fault} Until then, logs show only after a job's end.") from None
        if self._setting("yarn.log-aggregation-enable").lower() != "true":
            raise Caveat(
                "live only: nodes delete logs after a few hours. Ask the admin for yarn.log-aggregation-enable."
            )
        return f"from the nodes, and from {' or '.join(dict.fromkeys(log_roots(self._setting).values()))} afterwards"
