"""Starts jobs through the Services API, and follows them by their application reports."""

import json
import logging
import re
from collections.abc import Callable

from ... import settings
from ...agent.filesystem import content_of
from ...agent.formats import Json
from ...errors import ClusterUnavailable, InvalidInput, NameInUse, SubmarineError
from ...hadoop.http import NotConnected
from ...hadoop.node_manager import NodeManagers
from ...hadoop.resource_manager import NoSuchApi, Refused, ResourceManager
from ...job.model import Job, Role
from ...job.status import JobStatus
from ...job.usage import Node
from ...staging.locations import HADOOP_SCHEMES, Location, split_url
from ...staging.records import Record, RoleRecord
from ...staging.store import Store
from .. import launch_faults
from ..base import Launch, Phase, Report, Runtime, StartUncertain
from . import admission, capacity, master_log
from .aggregated_logs import Aggregated
from .logs import YarnLogFiles
from .spec import DOCKER_LOGINS_FILE, OUR_DESCRIPTION, SiteFacts, service_spec

log = logging.getLogger(__name__)
_DOCKER = "yarn.nodemanager.runtime.linux.docker"
_PHASE_OF_FINAL_STATUS = {"SUCCEEDED": Phase.SUCCEEDED, "KILLED": Phase.KILLED, "ENDED": Phase.KILLED}


class YarnRuntime(Runtime):
    name = "yarn"
    ends_promptly = False

    def __init__(self, site_settings: settings.Settings) -> None:
        super().__init__(site_settings)
        self._site = site = self.locations.site
        self._resource_manager = ResourceManager(site, site_settings.get(settings.HTTP_TIMEOUT))
        self.user = site.user
        self.location = f"YARN at {self._resource_manager.url}"
        self.store = Store(self.locations.on_hadoop("submarine"))
        self._dns_domain = site.configuration.get("hadoop.registry.dns.domain-name")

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
        admission.check(job, self._resource_manager)

    def request(self, launch: Launch) -> Json:
        prefix = self.store.uri("")
        facts = SiteFacts(
            user=self.user,
            home=self._site.home,
            dns_domain=self._dns_domain,
            on_default_fs=lambda path: self._site.on_default_fs(prefix, path) or prefix + path,
        )
        return service_spec(launch, facts)

    def start(self, launch: Launch, request: Json) -> str:
        if logins := self.docker_logins(launch.job):
            self.store.files.write(f"{launch.run_folder}/{DOCKER_LOGINS_FILE}", content_of(logins))
        try:
            return self._resource_manager.create_service(request)
        except NoSuchApi:
            raise SubmarineError(
                "This cluster has the YARN Services API off. "
                "Ask its admin to set yarn.webapp.api-service.enable to true."
            ) from None
        except Refused as refusal:
            raise _explain_refusal(refusal, launch.job.name) from None
        except NotConnected:
            raise
        except ClusterUnavailable as fault:
            raise StartUncertain(
                f"{fault} The job may have started all the same: see `submarine get {launch.job.name}`."
            ) from None

    def find_application(self, record: Record) -> str | None:
        spec = self._stored_spec(record.name)
        return spec.get("id") if spec and spec.get("version") == record.run_id else None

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
        # The report names a container only if it made the master give up.
        failed = re.search(r"\[COMPINSTANCE (\S+)-(\d+) ", report.diagnostics)
        role = record.role(failed[1]) if failed else None
        if (
            failed
            and role
            and (fault := launch_faults.explain(f"{role.name}-{failed[2]}", role.image, report.diagnostics))
        ):
            return fault
        try:
            return master_log.first_fault(record, self.log_files(record).master_text())
        except (SubmarineError, OSError) as error:
            log.debug("Cannot read the master's log: %s", error)
            return None

    def log_files(self, record: Record) -> YarnLogFiles:
        def setting(key: str) -> str:
            return self._site.configuration.get(key) or self._resource_manager.setting(key)

        application_id = str(record.application_id)
        nodes = NodeManagers(self._site, self.settings.get(settings.HTTP_TIMEOUT))
        aggregated = Aggregated(self.locations, setting, record.user, application_id)
        return YarnLogFiles(application_id, self._resource_manager, nodes, aggregated)

    def nodes(self, with_jobs: bool, own_jobs: Callable[[], list[JobStatus]]) -> list[Node]:
        return capacity.nodes(self._resource_manager, with_jobs)

    def applications(self) -> list[Report]:
        return [
            _report(application) for application in self._resource_manager.applications(applicationTypes="yarn-service")
        ]

    def why_waiting(self, queue: str | None, role: RoleRecord) -> str:
        return capacity.why_waiting(self._resource_manager, queue, role)

    def release_name(self, name: str) -> None:
        spec = self._stored_spec(name)
        if spec is None:
            return
        application = self._resource_manager.application(spec["id"]) if spec.get("id") else None
        if spec.get("description") != OUR_DESCRIPTION or (application and _report(application).live):
            raise _name_taken(name)
        try:
            self._resource_manager.delete_service(name)
        except Refused:
            # It also fails over ZooKeeper's registry, after it has removed the service.
            if self._stored_spec(name) is not None:
                raise

    def _stored_spec(self, name: str) -> Json | None:
        """YARN keeps each service's spec in its owner's home, and adds the application's id to it."""
        base = self._site.configuration.get("yarn.service.base.path") or f"{self._site.home}/.yarn"
        try:
            content = b"".join(self.store.files.read(f"{base}/services/{name}/{name}.json"))
            return dict(json.loads(content))
        except FileNotFoundError:
            return None
        except ValueError:  # YARN rewrites it in place.
            return {}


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


def _name_taken(name: str) -> NameInUse:
    return NameInUse(
        f"YARN has a service named {name} that is not a finished job of this client. "
        f"Choose another name, or remove it with `yarn app -destroy {name}`."
    )


def _explain_refusal(refusal: Refused, name: str) -> SubmarineError:
    if "already taken" in refusal.explanation or "already exists" in refusal.explanation:
        return _name_taken(name)
    if refusal.status in (401, 403):
        return ClusterUnavailable(str(refusal))
    if refusal.status == 400 or re.search(r"queue|exceeds", refusal.explanation, re.IGNORECASE):
        return InvalidInput(str(refusal))
    return refusal
