"""Starts jobs as YARN applications, and follows them by their application reports."""

import logging
import time
from collections.abc import Mapping
from typing import Self

from ... import settings
from ...errors import InvalidInput
from ...hadoop.node_manager import NodeManagers
from ...hadoop.resource_manager import ResourceManager
from ...job import Job
from ...staging.cache import Progress
from ...store import Record, Store
from .. import docker_login
from ..base import Launch, Request, Runtime, SchedulerHost
from ..report import Report
from . import admission
from .aggregated_logs import Aggregated
from .cluster import YarnCluster, report_of
from .containers import SiteFacts
from .direct.application import Applications
from .direct.masters import master_plan
from .logs import YarnLogFiles
from .routes import Routes
from .services.spec import SITE_OPTIONS_KEY, service_spec
from .services.stored_specs import StoredSpecs
from .tokens import Tokens

log = logging.getLogger(__name__)


class YarnRuntime(Runtime):
    name = "yarn"
    ends_promptly = False
    requests_are_service_specs = True
    scheduler_host = SchedulerHost.APPLICATION

    def __init__(self, site_settings: settings.Settings) -> None:
        super().__init__(site_settings)
        self._site = site = self.locations.site
        self.user = self.locations.user
        self._resource_manager = ResourceManager(site, self.locations.access, self.user)
        self._specs = StoredSpecs(self.locations, self._resource_manager)
        self.location = f"YARN at {self._resource_manager.url}"
        self.store = Store(self.locations.on_hadoop("submarine"))
        self._tokens = Tokens(self.locations, self.store, self._resource_manager, site_settings)
        self.applications = Applications(self.locations, self.store, self._resource_manager, self._tokens)
        self._routes = Routes(self._specs, self.applications, site_settings)

    @property
    def cluster(self) -> YarnCluster:
        return YarnCluster(self, self._resource_manager, self._routes, self._tokens)

    def with_settings(self, overrides: Mapping[str, str]) -> Self:
        other = super().with_settings(overrides)
        other._routes = Routes(self._specs, self.applications, other.settings)
        return other

    def check(self, job: Job) -> None:
        docker_login.read(self.locations, job)
        if any("@" in (job.image_of(role) or "") for role in job.roles):
            log.warning("Many nodes refuse an image that is named by its digest. If yours do, use a tag.")
        if any(job.network_of(role) == "none" for role in job.roles):
            raise InvalidInput("Tasks need a network, to reach each other and HDFS. Use host or bridge, not none.")
        admission.check(job, self._resource_manager, self._routes.may_be_direct(job))
        if any(role.resources.gpus for role in job.roles) and (
            risk := admission.virtual_memory_risk(self._resource_manager)
        ):
            log.warning("%s", risk)
        if not self._routes.is_direct(job):
            self._routes.say_what_services_lacks(job)

    def reserve(self, job: Job, run_id: str, is_scheduled: bool, progress: Progress | None) -> str | None:
        """Only the direct route takes an id that was chosen beforehand. Also says how long the job's token lasts."""
        seconds = self.cluster.login_lifetime()
        is_direct = is_scheduled or self._routes.is_direct(job)
        can_renew = is_direct and self._routes.has_own_master(job)
        renews_itself = can_renew and job.distribute_keytab
        if seconds and job.saves_outputs and (job.run_timeout or seconds) >= seconds and not renews_itself:
            log.info(
                "The job's HDFS token lasts until %s. The job can run on after that, but cannot save outputs%s.",
                time.strftime("%Y-%m-%d %H:%M", time.localtime(time.time() + seconds)),
                " unless `submarine renew` gives it a fresh one" * can_renew,
            )
        return self._resource_manager.new_application_id() if is_direct else None

    def request(self, launch: Launch, is_offline: bool = False) -> Request:
        prefix = self.store.uri("")
        version = (3, 3) if is_offline else self._resource_manager.release
        is_direct = not is_offline and (launch.is_scheduled or self._routes.is_direct(launch.job))
        by_the_api = not is_offline and not is_direct
        facts = SiteFacts(
            user=self.user,
            home=self.locations.home,
            is_direct=is_direct,
            has_visibility=version >= (3, 3),
            options_may_have_slash=version >= (3, 4),
            kerberos=self._site.uses_kerberos,
            dns_domain=self._site.dns_domain,
            on_default_fs=lambda path: self._site.on_default_fs(prefix, path) or prefix + path,
            master_options=self._resource_manager.own_setting(SITE_OPTIONS_KEY) if by_the_api else None,
        )
        spec = service_spec(launch, facts)
        if is_direct and self._routes.has_own_master(launch.job):
            return Request("direct", spec, master_plan(launch, facts, self._site, self._resource_manager, prefix))
        return Request("direct" if is_direct else "services" if by_the_api else None, spec)

    def start(self, launch: Launch, request: Request) -> str:
        return self._routes.start(launch, request, docker_login.read(self.locations, launch.job))

    def report(self, record: Record) -> Report | None:
        application_id = record.application_id or self._specs.find_application(record.name, record.run_id)
        is_yarns = application_id and application_id.startswith("application_")
        application = self._resource_manager.application(str(application_id)) if is_yarns else None
        return report_of(application) if application else None

    def kill(self, record: Record, diagnostics: str) -> None:
        self._resource_manager.kill(str(record.application_id), diagnostics)

    def log_files(self, record: Record) -> YarnLogFiles:
        application_id = str(record.application_id)
        nodes = NodeManagers(self._site, self.locations.access, self.user)
        aggregated = Aggregated(self.locations, self._resource_manager, record.user, application_id)
        return YarnLogFiles(application_id, self._resource_manager, nodes, aggregated)

    def release_name(self, name: str) -> None:
        self._specs.release_name(name)
