"""Chooses a job's route to YARN, directly or through the Services API, and explains a route's refusal."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from ... import settings
from ...errors import ClusterUnavailable, InvalidInput, SubmarineError
from ...hadoop.errors import Refused
from ...hadoop.resource_manager import ResourceManager
from ...job import Job
from .services import name_taken
from .tokens import Tokens

ENCRYPTED_HOME_ADVICE = (
    "In an encrypted home, the Services API needs the users of the ResourceManager and the DataNodes in "
    f"hadoop.kms.proxyuser. Or do without it: --conf {settings.SUBMIT_ROUTE.name}=auto"
)
log = logging.getLogger(__name__)
_USE_AUTO = f"Set {settings.SUBMIT_ROUTE.name} to auto."


def explain_refusal(refusal: Refused, name: str) -> SubmarineError:
    if re.search(r"\b[Ss]ervice .*already (?:taken|exists)", refusal.explanation):
        return name_taken(name)
    if "not allowed to impersonate" in refusal.explanation:
        return ClusterUnavailable(
            f"The ResourceManager refused: {refusal.explanation}. The Services API needs the admin to make the "
            "ResourceManager's user a proxy user (hadoop.proxyuser.USER.hosts and .groups). Or do without it: "
            f"--conf {settings.SUBMIT_ROUTE.name}=direct"
        )
    if re.search(r"authenticating with endpoint: \S+/v1/key.*doAs=", refusal.explanation):
        return ClusterUnavailable(f"The KMS did not let the ResourceManager act for you. {ENCRYPTED_HOME_ADVICE}")
    if refusal.status in (401, 403):
        return ClusterUnavailable(str(refusal))
    if refusal.status == 400 or re.search(r"queue|exceeds", refusal.explanation, re.IGNORECASE):
        return InvalidInput(str(refusal))
    return refusal


class Route(StrEnum):
    DIRECT = "direct"
    SERVICES = "services"


class Lack(NamedTuple):
    """Something that the Services route cannot do."""

    text: str
    """The words that follow "The Services route", in messages and in the manual."""
    is_vital: bool
    """Whether a job that needs it cannot run on that route at all."""
    is_needed: Callable[[Job, Tokens, ResourceManager], object]


SERVICES_LACKS = [
    Lack("runs no elastic job, sweep, map or executor", True, lambda job, *_: job.least_workers),
    Lack("waits for no other job, and sends no notice", True, lambda job, *_: job.after or job.notify),
    Lack("takes no login that is only a token file", True, lambda _, tokens, __: tokens.given),
    Lack("takes no priority or node label", True, lambda job, *_: job.priority is not None or job.node_label),
    Lack(
        "demands a keytab for each node, under Kerberos on Hadoop 3.1",
        True,
        lambda _, tokens, resource_manager: tokens.are_needed and resource_manager.release < (3, 2),
    ),
    Lack(
        "gives no token for a checkpoint path or data on a second HDFS",
        True,
        lambda job, tokens, _: tokens.beyond_default_fs([job.checkpoint_path, *(each.source for each in job.sources)]),
    ),
    Lack(
        "gives no token for other paths on a second HDFS",
        False,
        lambda job, tokens, _: tokens.beyond_default_fs(job.paths),
    ),
    Lack("retries failed commands, but replaces no lost container", False, lambda job, *_: job.retries),
    Lack("neither gives back nor times out while it waits for room", False, lambda job, *_: job.start_timeout),
    Lack("needs proxy users at the KMS, for an encrypted home", False, lambda _, tokens, __: tokens.home_is_encrypted),
]


class Routes:
    def __init__(self, resource_manager: ResourceManager, tokens: Tokens, site_settings: settings.Settings) -> None:
        self._resource_manager = resource_manager
        self._tokens = tokens
        self._settings = site_settings

    def choose(self, job: Job) -> Route:
        """Return the job's route, or refuse a job that cannot run on the one that the settings demand."""
        chosen = self._settings.get(settings.SUBMIT_ROUTE)
        if chosen == Route.SERVICES:
            if vital := self._vital_lack(job):
                raise InvalidInput(f"The Services route {vital.text}. {_USE_AUTO}")
            if not self._api_is_on:
                fix = "or ask the admin to turn on yarn.webapp.api-service.enable"
                raise SubmarineError(f"This cluster has the Services API off. {_USE_AUTO[:-1]}, {fix}.")
        if chosen != "auto":
            return Route(chosen)
        # A web port that refuses submits refuses those of services too, as a rule.
        is_preferred = job.prefers_services_api and self._api_is_on and not any(self._lacks(job))
        if is_preferred and not self._resource_manager.why_no_rest_writes():
            return Route.SERVICES
        is_possible = self._direct_is_out_of_reach and not self._vital_lack(job)
        return Route.SERVICES if is_possible and self._api_is_on else Route.DIRECT

    def _lacks(self, job: Job, among: Iterable[Lack] = SERVICES_LACKS) -> Iterator[Lack]:
        return (lack for lack in among if lack.is_needed(job, self._tokens, self._resource_manager))

    def _vital_lack(self, job: Job) -> Lack | None:
        return next(self._lacks(job, [lack for lack in SERVICES_LACKS if lack.is_vital]), None)

    def warn_of_lacks(self, job: Job) -> None:
        if texts := [lack.text for lack in self._lacks(job)]:
            log.warning("The Services route %s. %s", " and ".join(texts), _USE_AUTO)

    @cached_property
    def _api_is_on(self) -> bool:
        return self._resource_manager.has_services_api()

    @cached_property
    def _direct_is_out_of_reach(self) -> bool:
        """Whether a firewall hides the NameNode behind a gateway, so that a direct job could get no token."""
        if not (self._tokens.are_needed and self._settings.get(settings.HTTPFS)):
            return False
        try:
            self._tokens.try_out()
        except ClusterUnavailable:
            return True
        return False
