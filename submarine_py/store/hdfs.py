"""Connects the client to HDFS and the KMS: the shared WebHDFS code, over sessions that have the user's login."""

import contextlib
import logging
import os
import ssl
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import requests
import urllib3

from .. import settings
from ..common.files import CHUNK_BYTES, Content, tokens
from ..common.files.web_service import Kms, Reply, TokenRefused, Transport
from ..common.files.webhdfs import SourceFailed, WebHdfs
from ..errors import ClusterUnavailable, InvalidInput, SubmarineError
from ..hadoop.http import Access, Session
from ..hadoop.kerberos import Login
from ..hadoop.site import KEY_PROVIDER_KEY, Site
from ..hadoop.token_login import TokenLogin

log = logging.getLogger(__name__)
_CANCEL_SECONDS = 2


def access_for(site: Site, site_settings: settings.Settings) -> Access:
    get = site_settings.get
    keytab, principal = get(settings.KEYTAB), get(settings.PRINCIPAL)
    if (keytab or principal) and not site.uses_kerberos:
        log.warning("The keytab and principal have no effect, since this cluster does not use Kerberos.")
    return Access(
        timeout=get(settings.HTTP_TIMEOUT),
        verify=_trusted_authorities(site_settings),
        login=_login(keytab, principal) if site.uses_kerberos else None,
        memory=site_settings.home / "active",
    )


def _login(keytab: str, principal: str) -> Login | TokenLogin:
    try:
        return Login(keytab, principal)
    except ClusterUnavailable:
        if keytab or not os.environ.get(tokens.FILE_VARIABLE):
            raise
    return TokenLogin()


def _trusted_authorities(site_settings: settings.Settings) -> str | bool:
    """Returns what requests takes as `verify`: a file of authorities, or whether to verify at all."""
    if not site_settings.get(settings.VERIFY_CERTIFICATES):
        # The user chose this, and need not hear it at every request.
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        return False
    bundle = os.path.expanduser(site_settings.get(settings.CA_BUNDLE) or os.environ.get("REQUESTS_CA_BUNDLE", ""))
    if bundle and not os.path.exists(bundle):
        raise InvalidInput(
            f"The CA bundle {bundle} does not exist. Mend {settings.CA_BUNDLE.name} or REQUESTS_CA_BUNDLE."
        )
    # Sites put their own authority in the system's store, which requests would not look at.
    return bundle or ssl.get_default_verify_paths().cafile or True


def connect(site: Site, access: Access, urls: list[str], user: str, is_gateway: bool = False) -> WebHdfs:
    sessions = hdfs_sessions(site, access, urls)
    return sessions.web_hdfs(sessions.send, user, is_gateway)


def connect_to_kms(access: Access, urls: list[str]) -> Kms:
    return Kms(urls, {}, Sessions("KMS", f"Check that it is up, and {KEY_PROVIDER_KEY}.", access, urls).send)


def hdfs_sessions(site: Site, access: Access, urls: list[str]) -> "Sessions":
    hint = f"Check that it is up, and its address in {site.folder / 'hdfs-site.xml'}."
    hint += " An HDFS that is not in there can be named as webhdfs://HOST:PORT."
    sessions = Sessions("NameNode", hint, access, urls, site.umask)
    if isinstance(access.login, TokenLogin):
        authority = site.name_nodes.authority_at(urls[0])
        service = site.name_nodes.token_service(authority) if authority else urls[0]
        sessions.token = partial(access.login.token_for, tokens.HDFS_KIND, service)
    return sessions


class Sessions:
    """The HTTP sessions for one service. Only its own URLs get the login, since a DataNode's URL carries a token."""

    def __init__(self, service: str, hint: str, access: Access, urls: list[str], umask: int = 0) -> None:
        self.token: Callable[[], tokens.Token] | None = None
        """For a client that has only tokens, this gives the service's."""
        self._umask = umask
        self._access = access
        self._urls = urls
        self._server = Session(service, hint, access)
        hint = f"Without access to the DataNodes' web ports, set {settings.HTTPFS.name}."
        self._data_node = Session("DataNode", hint, access, logs_in=False)

    def for_url(self, url: str) -> Session:
        return self._server if url.startswith(tuple(f"{base}/" for base in self._urls)) else self._data_node

    def web_hdfs(self, send: Transport, user: str, is_gateway: bool) -> WebHdfs:
        """`user` is sent only where there is no Kerberos login."""
        access, urls = self._access, self._urls

        def login() -> dict[str, str]:
            if self.token:
                return {"delegation": self.token().url_form()}
            return {} if access.login else {"user.name": user}

        arguments = access.active_first(urls), login, send, partial(access.remember_active, urls)
        if access.login and not is_gateway and not self.token:
            return _WithOneToken(self._server, *arguments, umask=self._umask)
        return WebHdfs(*arguments, umask=self._umask)

    def send(self, method: str, url: str, content: Content | None) -> Reply:
        session = self.for_url(url)
        headers = {"Content-Type": "application/octet-stream"} if content else {}
        body = content and (_SizedBody(content) if content.size else content.chunks())
        try:
            response = session.request(method, url, data=body, headers=headers, stream=True)
        except SourceFailed as failed:
            if (error := failed.args[0]).filename:
                raise InvalidInput(f"Cannot read {error.filename}: {error.strerror}.") from None
            raise

        def chunks() -> Iterator[bytes]:
            with response:
                try:
                    yield from response.iter_content(CHUNK_BYTES)
                except requests.RequestException as error:
                    raise session.explain(error, url) from None

        answered = response.headers
        return Reply(response.status_code, answered.get("Location"), chunks(), answered.get("Content-Type", ""))


class _WithOneToken(WebHdfs):
    """Opens all files with one delegation token. The NameNode would otherwise make one for each, and keep it a day."""

    def __init__(self, name_node: Session, *arguments: Any, umask: int) -> None:
        super().__init__(*arguments, umask=umask)
        self._name_node = name_node
        self._token: str | None = None
        self._lock = threading.Lock()

    def _request(self, method: str, path: str, query: dict[str, Any], content: Content | None = None) -> Reply:
        if query["op"] not in ("OPEN", "CREATE", "APPEND") or not (token := self._token_other_than(None)):
            return super()._request(method, path, query, content)
        try:
            return super()._request(method, path, query | {"delegation": token}, content)
        except TokenRefused:
            return super()._request(method, path, query | {"delegation": self._token_other_than(token)}, content)

    def _token_other_than(self, refused: str | None) -> str:
        with self._lock:
            if self._token == refused:
                # An HDFS without Kerberos has none to give.
                self._token = (self.ask("GET", "/", "GETDELEGATIONTOKEN").get("Token") or {}).get("urlString", "")
                if self._token:
                    weakref.finalize(self, _cancel, self._name_node, self._urls[0], self._token, os.getpid())
            return str(self._token)


def _cancel(name_node: Session, url: str, token: str, owner_pid: int) -> None:
    """Cancels the token. One short try is enough, since it also expires by itself."""
    if os.getpid() == owner_pid:
        with contextlib.suppress(SubmarineError, OSError):
            query = {"op": "CANCELDELEGATIONTOKEN", "token": token}
            name_node.request("PUT", f"{url}{WebHdfs.api}/", params=query, timeout=_CANCEL_SECONDS)


@dataclass
class _SizedBody:
    """A body with a length. Without one, requests uses chunked encoding, at three times the processor time."""

    content: Content

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.content.chunks())

    def __len__(self) -> int:
        return self.content.size or 0
