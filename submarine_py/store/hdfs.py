"""The agent's WebHDFS code, run over the client's own session."""

import contextlib
import logging
import os
import ssl
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import requests
import urllib3

from .. import settings
from ..common.files import CHUNK_BYTES, Content
from ..common.files.web_service import Kms, Reply, TokenRefused, Transport
from ..common.files.webhdfs import SourceFailed, WebHdfs
from ..errors import InvalidInput, SubmarineError
from ..hadoop.http import Access, Session
from ..hadoop.kerberos import Login
from ..hadoop.site import KEY_PROVIDER_KEY, Site

log = logging.getLogger(__name__)
_CANCEL_SECONDS = 2


def access_for(site: Site, site_settings: settings.Settings) -> Access:
    get = site_settings.get
    keytab, principal = get(settings.KEYTAB), get(settings.PRINCIPAL)
    if (keytab or principal) and not site.uses_kerberos:
        log.warning("The keytab and principal have no effect, since this cluster does not use Kerberos.")
    return Access(
        timeout=get(settings.HTTP_TIMEOUT),
        verify=_trust(site_settings),
        login=Login(keytab, principal) if site.uses_kerberos else None,
        memory=site_settings.home / "active",
    )


def _trust(site_settings: settings.Settings) -> str | bool:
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


def connect(site: Site, access: Access, urls: list[str], user: str | None, is_gateway: bool = False) -> WebHdfs:
    """`user` is None under Kerberos."""
    hint = f"Check that it is up, and its address in {site.folder / 'hdfs-site.xml'}."
    name_node = Session("NameNode", f"{hint} An HDFS that is not in there can be named as webhdfs://HOST:PORT.", access)
    send = _transport(name_node, access, urls)
    arguments = (
        access.active_first(urls),
        {"user.name": user} if user else {},
        send,
        partial(access.remember_active, urls),
    )
    return WebHdfs(*arguments) if user or is_gateway else _WithOneToken(name_node, *arguments)


def connect_to_kms(access: Access, urls: list[str]) -> Kms:
    session = Session("KMS", f"Check that it is up, and {KEY_PROVIDER_KEY}.", access)
    return Kms(urls, {}, _transport(session, access, urls))


class _WithOneToken(WebHdfs):
    """The NameNode would otherwise make a token for each file that a Kerberos login opens, and keep it a day."""

    def __init__(self, name_node: Session, *arguments: Any) -> None:
        super().__init__(*arguments)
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
    """One short try, since the token also ends by itself."""
    if os.getpid() == owner_pid:
        with contextlib.suppress(SubmarineError, OSError):
            query = {"op": "CANCELDELEGATIONTOKEN", "token": token}
            name_node.request("PUT", f"{url}{WebHdfs.api}/", params=query, timeout=_CANCEL_SECONDS)


def _transport(server: Session, access: Access, urls: list[str]) -> Transport:
    hint = f"Without access to the DataNodes' web ports, set {settings.HTTPFS.name}."
    # Its URLs carry a token from the NameNode.
    data_node = Session("DataNode", hint, access, logs_in=False)

    def send(method: str, url: str, content: Content | None) -> Reply:
        session = server if url.startswith(tuple(f"{base}/" for base in urls)) else data_node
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

    return send


@dataclass
class _SizedBody:
    """With a length, requests sends no chunked encoding, which costs three times the processor time."""

    content: Content

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.content.chunks())

    def __len__(self) -> int:
        return self.content.size or 0
