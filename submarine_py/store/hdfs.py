"""The agent's WebHDFS code, run over the client's own session."""

import logging
import os
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import requests
import urllib3

from .. import settings
from ..agent.files import CHUNK_BYTES, Content
from ..agent.files.webhdfs import Reply, SourceFailed, WebHdfs
from ..errors import InvalidInput
from ..hadoop.http import Access, Session
from ..hadoop.kerberos import Login
from ..hadoop.site import Site

log = logging.getLogger(__name__)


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


def connect(site: Site, access: Access, urls: list[str], user: str | None) -> WebHdfs:
    """`user` is None under Kerberos."""
    hint = f"Check that it is up, and its address in {site.folder / 'hdfs-site.xml'}."
    name_node = Session("NameNode", hint, access)
    hint = f"Without access to the DataNodes' web ports, set {settings.HTTPFS.name}."
    # Its URLs carry a token from the NameNode.
    data_node = Session("DataNode", hint, access, logs_in=False)

    def send(method: str, url: str, content: Content | None) -> Reply:
        session = name_node if url.startswith(tuple(f"{base}/" for base in urls)) else data_node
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

        return Reply(response.status_code, response.headers.get("Location"), chunks())

    login = {"user.name": user} if user else {}
    return WebHdfs(access.active_first(urls), login, send, partial(access.remember_active, urls))


@dataclass
class _SizedBody:
    """With a length, requests sends no chunked encoding, which costs three times the processor time."""

    content: Content

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.content.chunks())

    def __len__(self) -> int:
        return self.content.size or 0
