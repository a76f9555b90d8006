"""The login of a client that has no ticket, but the delegation tokens that Oozie or Azkaban gave it."""

import os
from typing import Any

from ..common.files import FormatError, tokens
from ..common.files.tokens import Token
from ..common.system import network
from ..errors import ClusterUnavailable

_WHERE = f"The token file in {tokens.FILE_VARIABLE}"
_NO_TICKET = "and you have no Kerberos ticket"


class TokenLogin:
    def __init__(self) -> None:
        self.principal = self._held(tokens.HDFS_KIND)[0].owner()

    def token_for(self, kind: bytes, service: str = "") -> Token:
        """Returns the token for a service. It never gives another's, with which that one could act as the user."""
        for token in self._held(kind):
            name = token.service.decode(errors="replace")
            if not service or name == service or network.is_same_address(name, service):
                return token
        raise ClusterUnavailable(f"{_WHERE} has no {kind.decode()} for {service}, {_NO_TICKET}. Add it, or run kinit.")

    def auth(self, service: str) -> Any:
        """Returns one request's login. WebHDFS takes its token in the query, and a NodeManager takes none."""
        if service != "ResourceManager":
            return None
        token = self.token_for(tokens.RM_KIND).url_form()

        def add_token(request: Any) -> Any:
            request.headers["X-Hadoop-Delegation-Token"] = token
            return request

        return add_token

    def explain_refusal(self, service: str, host: str) -> ClusterUnavailable:
        return ClusterUnavailable(
            f"The {service} at {host} does not take the tokens in {tokens.FILE_VARIABLE}, {_NO_TICKET}. Run kinit."
        )

    def _held(self, kind: bytes) -> list[Token]:
        try:
            held = [token for token in tokens.of_container().values() if token.kind == kind]
        except (OSError, FormatError) as error:
            why = error.strerror if isinstance(error, OSError) else "it is damaged, or not in Hadoop's `java` format"
            path = os.environ[tokens.FILE_VARIABLE]
            raise ClusterUnavailable(f"Cannot read the token file {path}, {_NO_TICKET}: {why}.") from None
        if not held:
            raise ClusterUnavailable(f"{_WHERE} has no {kind.decode()}, {_NO_TICKET}. Add it, or run kinit.")
        return held
