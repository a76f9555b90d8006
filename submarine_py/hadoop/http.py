"""One HTTP session for each Hadoop service: it carries the login, the timeout and plain error messages."""

import contextlib
import hashlib
import logging
import os
import re
import ssl
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.exceptions import InvalidSchema, InvalidURL, ProxyError, SSLError
from urllib3.exceptions import ConnectTimeoutError
from urllib3.util import create_urllib3_context

from ..common.files.web_service import HEADERS, redirect_message
from ..common.system import network
from ..errors import ClusterUnavailable
from .errors import NoAnswer, NotConnected
from .kerberos import Login
from .token_login import TokenLogin

log = logging.getLogger(__name__)
_CONNECT_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Access:
    """How this client talks to the cluster."""

    timeout: float
    verify: str | bool
    """A file of trusted authorities, or whether to verify at all."""
    login: Login | TokenLogin | None
    memory: Path
    """A folder in which to remember which daemon of a pair is active."""

    def active_first(self, urls: list[str]) -> list[str]:
        with contextlib.suppress(OSError, ValueError):
            return sorted(urls, key=self._active_file(urls).read_text().__ne__)
        return list(urls)

    def remember_active(self, urls: list[str], url: str) -> None:
        # A failure does no harm, since this only saves a request.
        with contextlib.suppress(OSError):
            self.memory.mkdir(parents=True, exist_ok=True)
            self._active_file(urls).write_text(url)

    def _active_file(self, urls: list[str]) -> Path:
        return self.memory / hashlib.sha256(" ".join(sorted(urls)).encode()).hexdigest()


class Session:
    """Requests to one service. Each has its own, since daemons on a host overwrite each other's login cookie."""

    def __init__(self, service: str, hint: str, access: Access, logs_in: bool = True) -> None:
        self._service = service
        self._hint = hint
        self._access = access
        self._login = access.login if logs_in else None
        self._session = _Requests()
        self._session.headers.update(HEADERS)
        if access.verify:
            self._session.mount("https://", _SiteCertificates())

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        # A query may hold a token, so messages leave it out.
        log.debug("%s %s", method, _without_login(url).partition("?")[0])
        timeout = options.get("timeout") or (min(_CONNECT_SECONDS, self._access.timeout), self._access.timeout)
        auth = self._login.auth(self._service) if self._login else None
        options.update(allow_redirects=False, timeout=timeout, verify=self._access.verify, auth=auth)
        send = partial(self._session.request, method, url, **options)
        try:
            try:
                response = send()
            except requests.ConnectionError as error:
                # Hadoop's servers can close an idle connection just as the next request goes out.
                if method != "GET" or not isinstance(_deepest(error), ConnectionResetError):
                    raise
                response = send()
        except requests.RequestException as error:
            raise self.explain(error, url) from None
        # Hadoop's own redirects, to a DataNode, a log server or the active daemon, are all 307.
        if 300 <= response.status_code < 400 and response.status_code != 307:
            where = f"The {self._service} at {_address(url)}"
            raise NotConnected(
                f"{redirect_message(where, _without_login(response.headers.get('Location', 'no address')))}. Ask the "
                "admin for an address without single sign-on, or to keep curl in "
                "hadoop.http.authentication.alt-kerberos.non-browser.user-agents."
            )
        if response.status_code == 401:
            if response.headers.get("WWW-Authenticate", "").lower().startswith("basic"):
                raise ClusterUnavailable(
                    f"The {self._service} at {_address(url)} asks for a name and a password, as a Knox gateway does. "
                    "Put the right ones in ~/.netrc, or for HDFS in the URL of submarine.hdfs.httpfs-address."
                )
            if self._login:
                raise self._login.explain_refusal(self._service, str(urlsplit(url).hostname))
            raise ClusterUnavailable(
                f"The {self._service} at {_address(url)} asks for a login, but core-site.xml does not set "
                "hadoop.security.authentication to kerberos. Get the cluster's current client configuration."
            )
        return response

    def explain(self, error: requests.RequestException, url: str) -> ClusterUnavailable:
        where = f"the {self._service} at {_address(url)}"
        proxies = [name for name in os.environ if name.lower() in (f"{urlsplit(url).scheme}_proxy", "all_proxy")]
        if proxies and isinstance(error, ProxyError | InvalidURL | InvalidSchema):
            return NotConnected(
                f"Cannot reach {where} through the proxy in {' and '.join(proxies)}. "
                "Mend that variable, or add the cluster's hosts to no_proxy."
            )
        if isinstance(error, SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
            return NotConnected(
                f"The certificate of {where} is not trusted: {getattr(_deepest(error), 'verify_message', 'unknown')}. "
                "Set submarine.http.ca-bundle to a PEM file with your site's certificate authority."
            )
        message = f"Cannot reach {where}: {root_cause(error)}. {self._hint}"
        if isinstance(error, requests.ReadTimeout):
            return NoAnswer(message)
        # urllib3 derives every failure to connect, a refusal included, from this class.
        connected = not isinstance(getattr(next(iter(error.args), None), "reason", None), ConnectTimeoutError)
        return ClusterUnavailable(message) if connected else NotConnected(message)


class _Requests(requests.Session):
    """A session that caches proxy settings and prepares no redirects, which would take half of a request's time."""

    def __init__(self) -> None:
        super().__init__()
        self._by_server: dict[object, Any] = {}

    def merge_environment_settings(self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        if (key := (urlsplit(url)[:2], stream)) not in self._by_server:
            self._by_server[key] = super().merge_environment_settings(url, proxies, stream, verify, cert)
        return self._by_server[key]

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Finds no redirect. Callers follow redirects themselves, since each service has its own login."""


class _SiteCertificates(HTTPAdapter):
    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._context}

    @cached_property
    def _context(self) -> ssl.SSLContext:
        context = create_urllib3_context()
        network.allow_home_made(context)
        return context


def _without_login(url: str) -> str:
    return re.sub(r"^(\w+://)[^/]*@", r"\1", url)


def _address(url: str) -> str:
    return urlsplit(_without_login(url)).netloc


def root_cause(error: BaseException) -> str:
    if isinstance(error, requests.Timeout):
        return "it did not answer in time"
    return getattr(_deepest(error), "strerror", None) or type(_deepest(error)).__name__


def _deepest(error: BaseException) -> BaseException:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return error
