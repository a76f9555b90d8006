"""Choosing the route by which a job is started, and starting it by that route."""

import logging
from collections.abc import Sequence
from functools import cached_property

from ... import settings
from ...errors import InvalidInput, SubmarineError
from ...hadoop.errors import Refused
from ...job import Job
from ..base import Launch, Request
from .direct import route as direct_route
from .direct.application import Applications
from .refusals import explain_refusal
from .services import stored_specs as services_route
from .services.stored_specs import StoredSpecs

log = logging.getLogger(__name__)


class Routes:
    def __init__(self, specs: StoredSpecs, applications: Applications, site_settings: settings.Settings) -> None:
        self._settings = site_settings
        self._specs = specs
        self._applications = applications

    def is_direct(self, job: Job | None = None) -> bool:
        route = self._settings.get(settings.SUBMIT_ROUTE)
        if job and (job.priority is not None or job.node_label or job.least_workers):
            if route == "services":
                what = (
                    "runs no elastic job, sweep or executor" if job.least_workers else "takes no priority or node label"
                )
                raise InvalidInput(f"The Services API {what}. Set {settings.SUBMIT_ROUTE.name} to auto.")
            return True
        if route == "services" and not self._api_is_on:
            raise SubmarineError(
                f"This cluster has the Services API off. Set {settings.SUBMIT_ROUTE.name} to auto, or ask the admin "
                "to turn on yarn.webapp.api-service.enable."
            )
        vital = [job.checkpoint_path, *(each.source for each in job.data)] if job else []
        if route == "services" and (why_not := self._why_services_cannot_log_in(vital)):
            raise InvalidInput(f"{why_not} Set {settings.SUBMIT_ROUTE.name} to auto.")
        if route != "auto":
            return route == "direct"
        # A folder that is sent for each edit is for a quick start, and no job of the Java client has one.
        if job and job.code and job.code.is_folder:
            return True
        # Through the Services API, others would act for the user at the KMS, which few sites allow.
        if (job and _needs_own_master(job)) or not self._api_is_on or self._applications.tokens.home_is_encrypted:
            return True
        why_not = self._why_services_cannot_log_in(job.paths if job else [])
        return bool(why_not or self._specs.resource_manager.why_no_rest_writes())

    def may_be_direct(self, job: Job) -> bool:
        """Leaves `auto` undecided, which saves a request: the new application id that comes next decides it."""
        return self._settings.get(settings.SUBMIT_ROUTE) != "services" or self.is_direct(job)

    def _why_services_cannot_log_in(self, paths: Sequence[str | None]) -> str:
        tokens = self._applications.tokens
        if tokens.are_needed and self._specs.resource_manager.release < (3, 2):
            return "Under Kerberos, the Services API of Hadoop 3.1 demands a keytab for each node."
        elsewhere = tokens.beyond_default_fs(paths)
        return f"The Services API gives a job no token for {elsewhere[0].uri_prefix}." if elsewhere else ""

    def say_what_services_lacks(self, job: Job) -> None:
        lacks = ["--retry covers failed commands, but no lost container"] * bool(job.retries)
        lacks += ["the keytab renews no tokens"] * job.distribute_keytab
        lacks += [
            f"the job gets no token for {at.uri_prefix}"
            for at in self._applications.tokens.beyond_default_fs(job.paths)
        ]
        if lacks:
            fix = f"Set {settings.SUBMIT_ROUTE.name} to auto."
            log.warning("On the Services route, %s. %s", " and ".join(lacks), fix)

    def has_own_master(self, job: Job) -> bool:
        """On the direct route. Only Hadoop's master gives tasks their names in registry DNS."""
        return _needs_own_master(job) or not self._specs.locations.site.dns_domain

    @cached_property
    def _api_is_on(self) -> bool:
        return self._specs.resource_manager.has_services_api()

    def start(self, launch: Launch, request: Request, docker_logins: bytes | None) -> str:
        try:
            if not launch.application_id:
                return services_route.start(self._specs, launch, request.body, docker_logins)
            extra_jar = self._settings.get(settings.SERVICES_JAR)
            return direct_route.start(self._applications, self._specs, launch, request, docker_logins, extra_jar)
        except Refused as refusal:
            raise explain_refusal(refusal, launch.job.name) from None


def _needs_own_master(job: Job) -> bool:
    return bool(job.retries or job.least_workers or job.distribute_keytab)
