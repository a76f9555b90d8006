"""A YARN cluster's nodes, applications and settings."""

from collections.abc import Callable
from pathlib import Path

from ... import settings
from ...common.files import Json
from ...hadoop.resource_manager import ResourceManager
from ...job import Job, JobStatus, Node, Role
from ...store import RoleRecord
from ..base import Cluster, Phase, Report, Runtime
from . import capacity
from .checks import Checks
from .direct import APPLICATION_TYPE
from .routes import Routes
from .tokens import Tokens

_DOCKER = "yarn.nodemanager.runtime.linux.docker"
_PHASE_OF_FINAL_STATUS = {"SUCCEEDED": Phase.SUCCEEDED, "KILLED": Phase.KILLED, "ENDED": Phase.KILLED}


def report_of(application: Json) -> Report:
    state = application["state"]
    if state in ("FINISHED", "FAILED", "KILLED"):
        phase = _PHASE_OF_FINAL_STATUS.get(application["finalStatus"], Phase.FAILED)
    else:
        phase = Phase.RUNNING if state == "RUNNING" else Phase.QUEUED
    return Report(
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
        return {
            "kerberos": self._site.uses_kerberos,
            "other_issuers": other_issuers,
            "verify_certificates": bool(trust),
            "ca_certificates": Path(str(trust)).read_text("ascii", "ignore") if is_bundle else None,
            # The rest of YARN's notice is for the last copy.
            "preemption_grace": 0.6 * (int(notice) / 1000 if notice.isdecimal() else 15),
            "node_expiry": int(expiry) / 1000 if expiry.isdecimal() else None,
        }

    def login_lifetime(self) -> float | None:
        limit_ms = self._site.configuration.get("dfs.namenode.delegation.token.max-lifetime")
        return (int(limit_ms) / 1000 if limit_ms.isdecimal() else 7 * 86400) if self._site.uses_kerberos else None

    def nodes(self, with_jobs: bool, own_jobs: Callable[[], list[JobStatus]]) -> list[Node]:
        return capacity.nodes(self._resource_manager, with_jobs)

    def applications(self) -> list[Report]:
        applications = self._resource_manager.applications(applicationTypes=f"yarn-service,{APPLICATION_TYPE}")
        return [report_of(application) for application in applications]

    def why_waiting(self, queue: str | None, role: RoleRecord) -> str:
        return capacity.why_waiting(self._resource_manager, queue, role)

    def checks(self, queue: str | None) -> dict[str, Callable[[], str]]:
        return Checks(self._locations, self._resource_manager, self._routes, self._tokens).by_name(queue)
