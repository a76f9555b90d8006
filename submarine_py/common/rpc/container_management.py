"""ContainerManagementProtocol: starting and stopping containers on their NodeManagers."""

from typing import Optional

from ..files.tokens import Token
from .digest_md5 import token_login
from .errors import RpcError, refusal
from .failover import Failover
from .protobuf import Fields
from .records import Container, LaunchContext, container_id_fields, launch_context_fields, token_fields

_PROTOCOL = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
_PATIENCE_SECONDS = 30
_LOGIN = "the master's NodeManager token"
_ALREADY_STARTED = ("Attempt to relaunch the same container", "already is running on this node")
_ALREADY_GONE = "is not handled by this NodeManager"


def start(container: Container, context: LaunchContext, node_token: Optional[Token]) -> None:
    request = {1: launch_context_fields(context), 2: container.token and token_fields(container.token)}
    failure = _call(container.node, node_token, "startContainers", {1: request}, failures_field=3)
    if failure and not any(words in failure.explanation for words in _ALREADY_STARTED):
        raise failure


def stop(container: Container, node_token: Optional[Token]) -> None:
    request = {1: container_id_fields(container.id)}
    failure = _call(container.node, node_token, "stopContainers", request, failures_field=2)
    if failure and _ALREADY_GONE not in failure.explanation:
        raise failure


def _call(node: str, token: Optional[Token], method: str, request: Fields, failures_field: int) -> Optional[RpcError]:
    """Each call has its own connection, so threads share nothing and no socket is held for an idle node."""
    if not token:
        raise RpcError(f"the ResourceManager gave the master no token for {node}", "InvalidToken")
    login = token_login(token, _LOGIN)
    node_manager = Failover([node], _PROTOCOL, lambda: login, _PATIENCE_SECONDS, timeout=_PATIENCE_SECONDS)
    try:
        failures = node_manager.call(method, request).messages(failures_field)
    finally:
        node_manager.close()
    exceptions = [failure.message(2) for failure in failures]
    return refusal(node, _LOGIN, exceptions[0].text(3), exceptions[0].text(1)) if exceptions else None
