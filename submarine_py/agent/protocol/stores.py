"""Opens the file systems that a plan describes, with the container's own login."""

import os
import ssl
from functools import partial
from typing import Optional

from ..files import FileSystem, Json, LocalFileSystem, tokens
from ..files.webhdfs import WebHdfs, standard_library_transport
from .formats import Plan


def open_store(plan: Plan, description: Json) -> FileSystem:
    """An empty description is the local disk."""
    if not description:
        return LocalFileSystem()
    token = _token(description) if plan.kerberos else None
    login = {"delegation": token.url_form()} if token else {"user.name": description["user"]}
    context = None
    if description["urls"][0].startswith("https:"):
        context = ssl.create_default_context(cadata=plan.ca_certificates)
        if not plan.verify_certificates:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return WebHdfs(description["urls"], login, partial(standard_library_transport, context))


def last_moment_of_login(plan: Plan, description: Json) -> Optional[float]:
    token = _token(description) if plan.kerberos and description else None
    return token.last_moment() if token else None


def _token(description: Json) -> Optional[tokens.Token]:
    with open(os.environ["HADOOP_TOKEN_FILE_LOCATION"], "rb") as file:
        found = [token for token in tokens.parse_file(file.read()) if token.kind == tokens.HDFS_KIND]
    service = description.get("token_service", "").encode()
    # The node may know the NameNode by another address than the client did.
    return min(found, key=lambda token: token.service != service) if found else None
