"""Starts jobs as YARN services, and follows them by their application reports."""

import logging
import re
import time
from collections.abc import Callable
from pathlib import Path

from ... import settings
from ...agent.files.documents import Json
from ...errors import InvalidInput, SubmarineError
from ...hadoop.node_manager import NodeManagers
from ...hadoop.resource_manager import Refused, ResourceManager
from ...job.model import Job, Role
from ...job.status import JobStatus
from ...job.usage import Node
from ...staging.cache import Progress
from ...store.locations import HADOOP_SCHEMES, Location, split_url
from ...store.records import Record, RoleRecord
from ...store.store import Store
from .. import launch_faults
from ..base import Launch, Phase, Report, Runtime
from . import admission, capacity
from .aggregated_logs import Aggregated
from .checks import Checks
from .direct import daemon
from .direct.application import APPLICATION_TYPE
from .logs import YarnLogFiles
from .services import master_jvm, master_log
from .services.route import Services
from .services.spec import SiteFacts, service_spec

log = logging.getLogger(__name__)
_DOCKER = "yarn.nodemanager.runtime.linux.docker"
_PHASE_OF_FINAL_STATUS = {"SUCCEEDED": Phase.SUCCEEDED, "KILLED": Phase.KILLED, "ENDED": Phase.KILLED}


class YarnRuntime(Runtime):
    name = "yarn"
    ends_promptly = False

    def __init__(self, site_settings: settings.Settings) -> None:
        super().__init__(site_settings)
        self._site = site = self.locations.site
        self.user = self.locations.user
        self._resource_manager = ResourceManager(site, self.locations.access, self.user)
        self._services = Services(site_settings, self.locations, self._resource_manager)
        self.location = f"YARN at {self._resource_manager.url}"
        self.store = Store(self.locations.on_hadoop("submarine"))
        self._has_answered = False
        self._dns_domain = site.configuration.get("hadoop.registry.dns.domain-name")

    @property
    def login_lifetime(self) -> float | None:
        life = self._site.configuration.get("dfs.namenode.delegation.token.max-lifetime")
        return (int(life) / 1000 if life.isdecimal() else 7 * 86400) if self._site.uses_kerberos else None

    def locate(self, path: str) -> Location | None:
        return self.locations.on_hadoop(path) if split_url(path)[0] in ("", *HADOOP_SCHEMES) else None

    def system_files(self, job: Job, role: Role) -> list[str]:
        configuration = self._site.configuration
        by_the_site = [
            *configuration.get_list(f"{_DOCKER}.default-ro-mounts"),
            *configuration.get_list(f"{_DOCKER}.default-rw-mounts"),
        ]
        needless = {mount.rpartition(":")[2] for mount in by_the_site}
        # On any other network, Docker itself makes the host name resolve.
        network = job.network_of(role) or configuration.get(f"{_DOCKER}.default-container-network", "host")
        if self._dns_domain or network != "host":
            needless.add("/etc/hosts")
        return [path for path in self.settings.get(settings.PROVIDED_FILES) if path not in needless]

    def check(self, job: Job) -> None:
        self.docker_logins(job)
        if any("@" in (job.image_of(role) or "") for role in job.roles):
            log.warning("Many nodes refuse an image that is named by its digest. If yours do, use a tag.")
        if any(job.network_of(role) == "none" for role in job.roles):
            raise InvalidInput("Tasks need a network, to reach each other and HDFS. Use host or bridge, not none.")
        self._services.is_direct(job)
        admission.check(job, self._resource_manager)
        self._has_answered = True

    def reserve_id(self, run_id: str) -> str:
        return self._resource_manager.new_application_id()

    def request(self, launch: Launch) -> Json:
        prefix, is_direct = self.store.uri(""), False
        version: tuple[int, ...] = (3, 3)
        if self._has_answered:  # A dry run also works with no cluster.
            version = tuple(map(int, re.findall(r"\d+", self._resource_manager.version)[:2]))
            is_direct = bool(launch.application_id) or self._services.is_direct(launch.job)
        by_the_api = self._has_answered and not is_direct
        facts = SiteFacts(
            user=self.user,
            home=self.locations.home,
            is_direct=is_direct,
            has_visibility=version >= (3, 3),
            kerberos=self._site.uses_kerberos,
            dns_domain=self._dns_domain,
            on_default_fs=lambda path: self._site.on_default_fs(prefix, path) or prefix + path,
            master_options=self._resource_manager.own_setting(master_jvm.SITE_OPTIONS_KEY) if by_the_api else None,
        )
        spec = service_spec(launch, facts)
        return daemon.restarting(spec) if launch.is_daemon else spec

    def agent_facts(self) -> Json:
        trust = self.locations.access.verify
        secure = self.store.description["urls"][0].startswith("https:")
        # A container's own store knows nothing of the site's authority. PEM files may have comments in any script.
        is_bundle = secure and isinstance(trust, str) and Path(trust).is_file()
        expiry = self._resource_manager.setting("yarn.nm.liveness-monitor.expiry-interval-ms")
        return {
            "kerberos": self._site.uses_kerberos,
            "verify_certificates": bool(trust),
            "ca_certificates": Path(str(trust)).read_text("ascii", "ignore") if is_bundle else None,
            "node_expiry": int(expiry) / 1000 if expiry.isdecimal() else None,
        }

    def prepare(self, job: Job, progress: Progress | None) -> None:
        seconds = self.login_lifetime
        if seconds and (job.run_timeout or seconds) >= seconds:
            log.info(
                "The job's HDFS token lasts until %s. The job can run on after that, but cannot save outputs.",
                time.strftime("%Y-%m-%d %H:%M", time.localtime(time.time() + seconds)),
            )

    def start(self, launch: Launch, request: Json) -> str:
        return self._services.start(launch, request, self.docker_logins(launch.job))

    def find_application(self, record: Record) -> str | None:
        return self._services.find_application(record.name, record.run_id)

    def report(self, record: Record) -> Report | None:
        application = self._resource_manager.application(str(record.application_id))
        return _report(application) if application else None

    def kill(self, record: Record, diagnostics: str) -> None:
        try:
            self._resource_manager.kill(str(record.application_id), diagnostics)
        except Refused as refusal:
            if refusal.status != 404:
                raise

    def explain(self, record: Record, report: Report) -> launch_faults.Fault | None:
        if fault := master_log.fault_in_diagnostics(record, report.diagnostics):
            return fault
        try:
            return master_log.first_fault(record, self.log_files(record).master_text())
        except (SubmarineError, OSError) as error:
            log.debug("Cannot read the master's log: %s", error)
            return None

    def log_files(self, record: Record) -> YarnLogFiles:
        application_id = str(record.application_id)
        nodes = NodeManagers(self._site, self.locations.access, self.user)
        aggregated = Aggregated(self.locations, self._resource_manager.setting, record.user, application_id)
        return YarnLogFiles(application_id, self._resource_manager, nodes, aggregated)

    def nodes(self, with_jobs: bool, own_jobs: Callable[[], list[JobStatus]]) -> list[Node]:
        return capacity.nodes(self._resource_manager, with_jobs)

    def applications(self) -> list[Report]:
        return [
            _report(application)
            for application in self._resource_manager.applications(applicationTypes=f"yarn-service,{APPLICATION_TYPE}")
        ]

    def why_waiting(self, queue: str | None, role: RoleRecord) -> str:
        return capacity.why_waiting(self._resource_manager, queue, role)

    def checks(self, queue: str | None) -> dict[str, Callable[[], str]]:
        return Checks(self.locations, self._resource_manager, self._services).all(queue)

    def release_name(self, name: str) -> None:
        self._services.release_name(name)


def _report(application: Json) -> Report:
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
