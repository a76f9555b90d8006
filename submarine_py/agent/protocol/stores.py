"""Opens the file systems that a plan describes, with the container's own login."""

import os
import ssl
from functools import partial
from typing import Dict, List, Optional

from ..files import FileSystem, Json, LocalFileSystem, content_of, tokens
from ..files.webhdfs import WebHdfs, standard_library_transport
from ..system.text import from_native
from .formats import FreshToken, Plan

_TOKEN_FILE = "HADOOP_TOKEN_FILE_LOCATION"


def open_store(plan: Plan, description: Json) -> FileSystem:
    """An empty description is the local disk."""
    if not description:
        return LocalFileSystem()

    def login() -> Dict[str, str]:
        # Read for each request, since the job may be given a fresh one.
        token = _token(description) if plan.kerberos else None
        return {"delegation": token.url_form()} if token else {"user.name": description["user"]}

    return WebHdfs(description["urls"], login, partial(standard_library_transport, tls_for(plan, description)))


def tls_for(plan: Plan, description: Json) -> Optional[ssl.SSLContext]:
    if not description["urls"][0].startswith("https:"):
        return None
    context = ssl.create_default_context(cadata=plan.ca_certificates)
    if not plan.verify_certificates:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def last_moment_of_login(plan: Plan, description: Json) -> Optional[float]:
    token = _token(description) if plan.kerberos and description else None
    return token.last_moment() if token else None


def fetch_fresh_token(files: WebHdfs, service: str, user: str) -> FreshToken:
    """`files` must log in by Kerberos. YARN renews only the tokens that it got at the submit, so this is the user's."""
    url_form = files.delegation_token(service, renewer=user)
    if tokens.from_url_form(url_form).kind != tokens.HDFS_KIND:
        raise OSError("the token is a gateway's own, which the NameNode does not take")
    return FreshToken(url_form, files.ask("PUT", "/", "RENEWDELEGATIONTOKEN", token=url_form)["long"] / 1000)


def use_tokens(url_forms: List[str]) -> None:
    """Put them in the container's token file, where our code, new containers and the user's next command find them."""
    path = os.environ[_TOKEN_FILE]
    with open(path, "rb") as file:
        held = dict(tokens.parse_aliased(file.read()))
    for fresh in map(tokens.from_url_form, url_forms):
        held = {alias: token for alias, token in held.items() if token[2:] != fresh[2:]}
        held[fresh.service] = fresh
    LocalFileSystem().publish(from_native(path), content_of(tokens.encode_file(held)), replace=True)


def _token(description: Json) -> Optional[tokens.Token]:
    with open(os.environ[_TOKEN_FILE], "rb") as file:
        found = [token for token in tokens.parse_file(file.read()) if token.kind == tokens.HDFS_KIND]
    service = description.get("token_service", "").encode()
    # The node may know the NameNode by another address than the client did.
    return min(found, key=lambda token: token.service != service) if found else None
