"""Starts jobs as YARN applications, and follows them by their application reports."""

import logging
import time
from collections.abc import Mapping
from typing import Self

from ... import settings
from ...common.protocol import formats
from ...errors import InvalidInput, SubmarineError
from ...hadoop.errors import Refused
from ...hadoop.node_manager import NodeManagers
from ...hadoop.resource_manager import ResourceManager
from ...job import Job
from ...staging.cache import Progress
from ...store import Record, Store
from .. import docker_login
from ..base import Launch, Report, Request, Runtime, SchedulerHost
from . import admission, direct, services
from .aggregated_logs import Aggregated
from .cluster import YarnCluster, report_of
from .containers import SiteFacts, check_host_names
from .direct import Applications
from .logs import YarnLogFiles
from .routes import Route, Routes, explain_refusal
from .services import SITE_OPTIONS_KEY, StoredSpecs, service_spec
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
        self._routes = Routes(self._resource_manager, self._tokens, site_settings)

    @property
    def cluster(self) -> YarnCluster:
        return YarnCluster(self, self._resource_manager, self._routes, self._tokens)

    def with_settings(self, overrides: Mapping[str, str]) -> Self:
        other = super().with_settings(overrides)
        other._routes = Routes(self._resource_manager, self._tokens, other.settings)
        return other

    def check(self, job: Job) -> None:
        docker_login.read(self.locations, job)
        if any("@" in (job.image_of(role) or "") for role in job.roles):
            log.warning("Many nodes refuse an image that is named by its digest. If yours do, use a tag.")
        if any(job.network_of(role) == "none" for role in job.roles):
            raise InvalidInput("Tasks need a network, to reach each other and HDFS. Use host or bridge, not none.")
        route = self._routes.choose(job)
        admission.check(job, self._resource_manager, route == Route.DIRECT)
        master_mb = direct.memory_of(job) if route == Route.DIRECT else services.master_memory(self._resource_manager)
        admission.check_gang_fits(job, self._resource_manager, master_mb)
        if any(role.resources.gpus for role in job.roles) and (
            risk := admission.virtual_memory_risk(self._resource_manager)
        ):
            log.warning("%s", risk)
        if route == Route.SERVICES:
            self._routes.warn_of_lacks(job)

    def reserve(self, job: Job, run_id: str, is_scheduled: bool, progress: Progress | None) -> str | None:
        """Say how long the job's token lasts, and take an application id, which only the direct route can use."""
        seconds = self.cluster.login_lifetime()
        if seconds and job.saves_outputs and (job.run_timeout or seconds) >= seconds and not job.distribute_keytab:
            end = time.strftime("%Y-%m-%d %H:%M", time.localtime(time.time() + seconds))
            log.info("The job's HDFS token lasts until %s. To run for longer, it needs `submarine renew`.", end)
        return self._resource_manager.new_application_id() if self._route(job, is_scheduled) == Route.DIRECT else None

    def request(self, launch: Launch, is_offline: bool = False) -> Request:
        prefix, resource_manager = self.store.uri(""), self._resource_manager
        version = (3, 3) if is_offline else resource_manager.release
        route = None if is_offline else self._route(launch.job, launch.is_scheduled)
        facts = SiteFacts(
            user=self.user,
            home=self.locations.home,
            has_visibility=version >= (3, 3),
            options_may_have_slash=version >= (3, 4),
            kerberos=self._site.uses_kerberos,
            dns_domain=self._site.dns_domain,
            on_default_fs=lambda path: self._site.on_default_fs(prefix, path) or prefix + path,
            master_options=resource_manager.own_setting(SITE_OPTIONS_KEY) if route == Route.SERVICES else None,
        )
        check_host_names(launch.job, facts)
        plan = (
            direct.master_plan(launch, facts, self._site, resource_manager, prefix) if route == Route.DIRECT else None
        )
        return Request(route, service_spec(launch, facts), plan)

    def start(self, launch: Launch, request: Request) -> str:
        docker_logins = docker_login.read(self.locations, launch.job)
        try:
            if request.route == Route.SERVICES:
                return services.start(self._specs, launch, request.body, docker_logins)
            if not request.yarn:
                raise SubmarineError("Its stored draft has no plan for the job's master. The next run will have one.")
            return direct.start(self.applications, launch, request.yarn, docker_logins)
        except Refused as refusal:
            raise explain_refusal(refusal, launch.job.name) from None

    def _route(self, job: Job, is_scheduled: bool) -> Route:
        """Choose the route. A scheduled run goes direct, since it needs an id that is taken beforehand."""
        return Route.DIRECT if is_scheduled else self._routes.choose(job)

    def report(self, record: Record) -> Report | None:
        application_id = (
            record.application_id
            or self.applications.find(record.run_id)
            or self._specs.find_application(record.name, record.run_id)
        )
        is_yarns = application_id and application_id.startswith("application_")
        application = self._resource_manager.application(str(application_id)) if is_yarns else None
        return report_of(application) if application else None

    def kill(self, record: Record, diagnostics: str) -> None:
        self._resource_manager.kill(str(record.application_id), diagnostics)

    def log_files(self, record: Record) -> YarnLogFiles:
        application_id = str(record.application_id)
        nodes = NodeManagers(self._site, self.locations.access, self.user)
        aggregated = Aggregated(self.locations, self._resource_manager, record.user, application_id)
        copies = self.store.location(f"{self.store.run_folder(record.name, record.run_id)}/{formats.LOGS_FOLDER}")
        may_have_copies = self._site.uses_kerberos and not record.is_foreign
        return YarnLogFiles(
            application_id, self._resource_manager, nodes, aggregated, copies if may_have_copies else None
        )

    def release_name(self, name: str) -> None:
        self._specs.release_name(name)
