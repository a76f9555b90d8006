"""Gets the delegation tokens that an application needs under Kerberos, from file systems and key servers."""

import contextlib
import logging
import re
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import urlsplit

from ...common.files import Json, tokens
from ...common.files.webhdfs import WebHdfs
from ...common.protocol.stores import fetch_token, is_kms, kind_of
from ...errors import ClusterUnavailable, InvalidInput, SubmarineError
from ...hadoop.resource_manager import ResourceManager
from ...hadoop.site import KEY_PROVIDER_KEY
from ...hadoop.token_login import TokenLogin
from ...job import Job
from ...settings import HTTPFS, SUBMIT_ROUTE, Settings
from ...store import HADOOP_SCHEMES, Location, Locations, Store, split_url
from .aggregated_logs import log_roots

log = logging.getLogger(__name__)
_KMS = re.compile(r"kms://(https?)@([^:/]+)(:\d+)?(/[^#]*?)?/?")
_NO_RENEWAL_KEY = "mapreduce.job.hdfs-servers.token-renewal.exclude"


class Tokens:
    def __init__(
        self, locations: Locations, store: Store, resource_manager: ResourceManager, settings: Settings
    ) -> None:
        self._locations = locations
        self._store = store
        self._resource_manager = resource_manager
        self._gateway = settings.get(HTTPFS)
        self.are_needed = bool(login := locations.access.login)
        self.given = login if isinstance(login, TokenLogin) else None
        """The tokens of a client that has no ticket. It can get no others, so its jobs share these."""

    def beyond_default_fs(self, paths: Iterable[str | None]) -> list[Location]:
        """The paths outside the default file system, for which the Services API gets no token."""
        site = self._locations.site
        if site.mount_table(*site.default_fs):
            return [at for at in self._on_hdfs(paths) if not site.on_default_fs(at.uri_prefix, at.path)]
        return [at for at in self._on_hdfs(paths) if at.description != self._store.description]

    def other_issuers(self, job: Job | None) -> list[Json]:
        """The issuers besides the store: the file systems of the job's paths and of the nodes' logs, and the KMS."""
        if not self.are_needed:
            return []
        paths = [*(job.paths if job else ()), *log_roots(self._resource_manager.setting).values()]
        issuers = [*(at.description for at in self._on_hdfs(paths)), *filter(None, [self._kms])]
        by_service = {issuer["token_service"]: issuer for issuer in issuers}
        by_service.pop(self._store.description["token_service"], None)
        return list(by_service.values())

    def fetch(self, needed: Iterable[Json], job: Job | None) -> dict[str, str]:
        """Get the job's tokens, by service. A file system that it merely names may refuse, with only a warning."""
        if not self.are_needed:
            return {}
        vital = [self._store.description, *needed, *([self._kms] if self._kms and self.home_is_encrypted else [])]
        fetched: dict[str, str] = {}
        for issuer in [*vital, *self.other_issuers(job)]:
            try:
                if issuer["token_service"] not in fetched:
                    fetched[issuer["token_service"]] = self._fetch(issuer, self._renewer_for(issuer))
            except (SubmarineError, OSError) as fault:
                if issuer in vital:
                    raise
                log.warning("The job gets no token for %s. %s", issuer["token_service"], fault)
        return fetched

    def for_resource_manager(self) -> dict[str, str]:
        """Get the token with which a master asks about other applications."""
        if not self.are_needed:
            return {}
        if self.given:
            token = self.given.token_for(tokens.RM_KIND)
        else:
            manager = self._resource_manager
            token = tokens.from_url_form(manager.delegation_token(self._renewer_for(self._store.description)))
            # To renew it, the ResourceManager reads its service as a list of addresses.
            token = token._replace(service=",".join(manager.client_addresses()).encode())
        return {token.service.decode(): token.url_form()}

    def try_out(self) -> list[str]:
        """Get and cancel the tokens that every application is given, and return their services."""
        issuers = [self._store.description, *self.other_issuers(None)]
        for issuer in issuers:
            token = self._fetch(issuer, self._locations.user)
            if not self.given:
                self._locations.token_issuer(issuer).ask("PUT", "/", "CANCELDELEGATIONTOKEN", token=token)
        return [issuer["token_service"] for issuer in issuers]

    @cached_property
    def home_is_encrypted(self) -> bool:
        files = self._store.files
        assert isinstance(files, WebHdfs)
        for path in (self._store.root, self._store.root.rpartition("/")[0]):
            with contextlib.suppress(FileNotFoundError):
                return bool(files.ask("GET", path, "GETFILESTATUS")["FileStatus"].get("encBit"))
        return False

    @cached_property
    def _kms(self) -> Json | None:
        provider, files = self._locations.site.configuration.get(KEY_PROVIDER_KEY), self._store.files
        if not provider and self.home_is_encrypted:
            assert isinstance(files, WebHdfs)
            provider = files.ask("GET", "/", "GETSERVERDEFAULTS")["FsServerDefaults"].get("keyProviderUri")
            if not provider:
                raise InvalidInput(
                    f"Your home is encrypted, but no KMS is known. Set {KEY_PROVIDER_KEY} in core-site.xml."
                )
        # A provider of another kind, such as a key store in a file, has no tokens.
        if not (kms := _KMS.fullmatch(provider)):
            return None
        urls = [f"{kms[1]}://{host}{kms[3] or ''}{kms[4] or ''}" for host in kms[2].split(";")]
        return {
            "urls": urls,
            "user": self._locations.user,
            "token_service": provider,
            "token_kind": tokens.KMS_KIND.decode(),
        }

    def _fetch(self, issuer: Json, renewer: str) -> str:
        if self.given:
            return self.given.token_for(kind_of(issuer), issuer["token_service"]).url_form()
        try:
            return fetch_token(self._locations.token_issuer(issuer), issuer, renewer)
        except ClusterUnavailable as fault:
            if not self._gateway or issuer != self._store.description:
                raise
            raise ClusterUnavailable(
                f"The direct route needs a token from the NameNode itself, since only HttpFS takes HttpFS's. {fault} "
                f"With {SUBMIT_ROUTE.name}=services, the ResourceManager gets the token."
            ) from None

    def _renewer_for(self, issuer: Json) -> str:
        """Name the token's renewer, or none if YARN cannot renew it, since YARN would then refuse the job."""
        manager, service = self._resource_manager, issuer["token_service"]
        if issuer != self._store.description and not is_kms(issuer):
            nameservice = service.removeprefix("ha-hdfs:")
            names = {nameservice, service.rpartition(":")[0], *(urlsplit(url).hostname for url in issuer["urls"])}
            known = manager.own_setting("dfs.nameservices") if nameservice != service else None
            is_unknown = known is not None and nameservice not in re.split(r"\s*,\s*", known.strip())
            if is_unknown or names.intersection(self._locations.site.configuration.get_list(_NO_RENEWAL_KEY)):
                log.info("YARN will not renew the token for %s, so it lasts only a day on most sites.", service)
                return ""
        return manager.setting("yarn.resourcemanager.principal").replace("_HOST", manager.host)

    def _on_hdfs(self, paths: Iterable[str | None]) -> list[Location]:
        found = []
        for path in filter(None, paths if self.are_needed else ()):
            # What the client cannot make sense of, the job's own Hadoop may.
            with contextlib.suppress(InvalidInput):
                if split_url(path)[0] in ("", *HADOOP_SCHEMES):
                    found.append(self._locations.on_hadoop(path))
        return found
