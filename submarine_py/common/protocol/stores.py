"""Opens the file systems that a plan describes, with the container's own login."""

import errno
import ssl
from functools import partial
from typing import Dict, Optional

from ..files import FileSystem, Json, LocalFileSystem, tokens
from ..files.web_service import WebService, standard_library_transport
from ..files.webhdfs import WebHdfs
from ..system import network
from .formats import FreshToken, Plan


def open_store(plan: Plan, description: Json) -> FileSystem:
    """Opens a file system. An empty description stands for the local disk."""
    if not description:
        return LocalFileSystem()

    def login() -> Dict[str, str]:
        if not plan.kerberos:
            return {"user.name": description["user"]}
        token = token_for(plan, description)
        if not token:
            raise OSError(errno.EACCES, f"the job has no token for the HDFS at {description['urls'][0]}")
        return {"delegation": token.url_form()}

    transport = partial(standard_library_transport, tls_for(plan, description))
    return WebHdfs(description["urls"], login, transport, umask=plan.umask)


def tls_for(plan: Plan, description: Json) -> Optional[ssl.SSLContext]:
    if not description["urls"][0].startswith("https:"):
        return None
    # A conda Python looks for the authorities where it was built.
    context = ssl.create_default_context(
        cafile=None if plan.ca_certificates else network.system_bundle(), cadata=plan.ca_certificates
    )
    network.allow_home_made(context)
    if not plan.verify_certificates:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def token_for(plan: Plan, issuer: Json) -> Optional[tokens.Token]:
    """Returns the container's token for an issuer. It never gives another's, with which this could act as the user."""
    held = [token for token in tokens.of_container().values() if token.kind == kind_of(issuer)]
    service = issuer.get("token_service", "")
    found = [token for token in held if token.service.decode() == service]
    if not found and service == plan.store.get("token_service"):
        # The Services API fetches this token, and may know the NameNode by another address than the client did.
        unclaimed = [token for token in held if token.service.decode() not in plan.token_issuers]
        found = [token for token in held if network.is_same_address(token.service.decode(), service)]
        found = found or (unclaimed if len(held) == 1 else [])
    return found[0] if found else None


def held_tokens(plan: Plan) -> Dict[str, tokens.Token]:
    """The job's tokens, by service."""
    held = {service: token_for(plan, issuer) for service, issuer in plan.token_issuers.items() if plan.kerberos}
    return {service: token for service, token in held.items() if token}


def fetch_token(service: WebService, issuer: Json, renewer: str) -> str:
    """Fetches a token, in the form that a URL takes. `service` must log in by Kerberos."""
    kind, name = kind_of(issuer), issuer["token_service"]
    answer = service.ask("GET", "/", "GETDELEGATIONTOKEN", renewer=renewer, kind=kind.decode(), service=name)
    if not answer.get("Token"):
        raise OSError(errno.EACCES, f"{issuer['urls'][0]} gives no tokens: it does not use Kerberos")
    token = tokens.from_url_form(answer["Token"]["urlString"])
    if token.kind != kind:
        raise OSError(errno.EACCES, f"{issuer['urls'][0]} is a gateway, whose own tokens the NameNode does not take")
    return token._replace(service=name.encode()).url_form()


def fetch_fresh_token(service: WebService, issuer: Json) -> FreshToken:
    """Fetches a token and renews it once. The renewer is the user, as YARN renews only the tokens of the submit."""
    url_form = fetch_token(service, issuer, issuer["user"])
    return FreshToken(url_form, service.ask("PUT", "/", "RENEWDELEGATIONTOKEN", token=url_form)["long"] / 1000)


def is_kms(issuer: Json) -> bool:
    return kind_of(issuer) == tokens.KMS_KIND


def kind_of(issuer: Json) -> bytes:
    return str(issuer["token_kind"]).encode() if "token_kind" in issuer else tokens.HDFS_KIND
