"""YARN's records, and their fields in yarn_protos.proto and Security.proto of Hadoop 3.2.1."""

import re
from typing import Dict, List, NamedTuple, Optional, Sequence

from ..files.tokens import Token, encode_file
from .protobuf import DecodeError, Fields, Message

_TYPES = {"ARCHIVE": 1, "FILE": 2}
_VISIBILITIES = {"PUBLIC": 1, "PRIVATE": 2, "APPLICATION": 3}
_URL = re.compile(r"([^:/]+)://(?:([^/@]*)@)?([^/]*?)(?::([0-9]+))?(/.*)", re.DOTALL)
_APPLICATION_ID = re.compile(r"application_([0-9]{1,18})_([0-9]{1,9})")
_CONTAINER_ID = re.compile(r"container_(?:e([0-9]+)_)?([0-9]+_[0-9]+)_([0-9]+)_([0-9]+)")
_HOST = re.compile(r"[\w.:%\[\]-]{1,255}")
# The bits above these count the ResourceManager's restarts.
_SEQUENCE_BITS = 40
_NO_EXIT_STATUS = -1000


class Container(NamedTuple):
    id: str
    # HOST:PORT of the NodeManager's RPC, and of its web server.
    node: str
    web_address: str
    priority: int
    token: Optional[Token] = None

    def __repr__(self) -> str:
        return f"Container({self.id!r}, {self.node!r}, {self.web_address!r}, {self.priority})"


class ContainerStatus(NamedTuple):
    id: str
    exit_status: int
    diagnostics: str


class ResourceRequest(NamedTuple):
    priority: int
    # By type: `memory-mb`, `vcores`, `yarn.io/gpu` and so on, each in the cluster's unit for it.
    resources: Dict[str, int]
    containers: int
    node_label: Optional[str] = None


class LocalResource(NamedTuple):
    # Its path is literal text, not %-encoded.
    url: str
    size: int
    timestamp: int
    type: str
    visibility: str


class LaunchContext(NamedTuple):
    local_resources: Dict[str, LocalResource]
    environment: Dict[str, str]
    command: str
    tokens: Dict[bytes, Token]


class Allocation(NamedTuple):
    granted: List[Container]
    completed: List[ContainerStatus]
    # The containers that YARN will kill unless they are given back.
    preempting: Sequence[str] = ()
    cluster_nodes: int = 0


def application_id_fields(text: str) -> Fields:
    match = _APPLICATION_ID.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not an application id")
    return {1: int(match.group(2)), 2: int(match.group(1))}


def container_id_fields(text: str) -> Fields:
    match = _CONTAINER_ID.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a container id")
    epoch, application, attempt, sequence = match.groups("0")
    attempt_id = {1: application_id_fields(f"application_{application}"), 2: int(attempt)}
    return {2: attempt_id, 3: int(epoch) << _SEQUENCE_BITS | int(sequence)}


def resource_fields(amounts: Dict[str, int]) -> Fields:
    others = [{1: name, 2: amount} for name, amount in amounts.items() if name not in ("memory-mb", "vcores")]
    return {1: amounts.get("memory-mb"), 2: amounts.get("vcores"), 3: others}


def request_fields(request: ResourceRequest) -> Fields:
    resource = resource_fields(request.resources)
    return {1: {1: request.priority}, 2: "*", 3: resource, 4: request.containers, 6: request.node_label}


def launch_context_fields(context: LaunchContext) -> Fields:
    return {
        1: [{1: name, 2: _local_resource_fields(resource)} for name, resource in context.local_resources.items()],
        2: encode_file(context.tokens),
        4: [{1: name, 2: value} for name, value in context.environment.items()],
        5: context.command,
    }


def _local_resource_fields(resource: LocalResource) -> Fields:
    match = _URL.fullmatch(resource.url)
    if not match:
        raise ValueError(f"{resource.url!r} is not a URL such as hdfs://HOST:PORT/PATH")
    scheme, user, host, port, path = match.groups()
    url = {1: scheme, 2: host or None, 3: int(port or -1), 4: path, 5: user}
    return {
        1: url,
        2: resource.size,
        3: resource.timestamp,
        4: _TYPES[resource.type],
        5: _VISIBILITIES[resource.visibility],
    }


def token_fields(token: Token) -> Fields:
    return dict(enumerate(token, 1))


def read_token(token: Message) -> Token:
    if not token.data(1) or not token.data(2):
        raise DecodeError("has a damaged token")
    return Token(token.data(1), token.data(2), token.data(3), token.data(4))


def read_application_id(application: Message) -> str:
    text = f"application_{application.integer(2, -1)}_{application.integer(1, -1):04}"
    if not _APPLICATION_ID.fullmatch(text):
        raise DecodeError("has a damaged application id")
    return text


def read_container_id(container: Message) -> str:
    attempt = container.message(2)
    if min(container.integer(3, -1), attempt.integer(2, -1)) < 0:
        raise DecodeError("has a damaged container id")
    epoch, sequence = divmod(container.integer(3), 2**_SEQUENCE_BITS)
    prefix = f"container_e{epoch:02}" if epoch else "container"
    application = read_application_id(attempt.message(1)).replace("application", prefix)
    return f"{application}_{attempt.integer(2):02}_{sequence:06}"


def read_node_id(node: Message) -> str:
    if not _HOST.fullmatch(node.text(1)) or not 0 < node.integer(2) < 2**16:
        raise DecodeError("has a damaged address of a node")
    return f"{node.text(1)}:{node.integer(2)}"


def read_resource(resource: Message) -> Dict[str, int]:
    others = {entry.text(1): entry.integer(2) for entry in resource.messages(3)}
    if min(resource.integer(1, -1), resource.integer(2, -1)) < 0:
        raise DecodeError("has a damaged amount of memory or vcores")
    return {**others, "memory-mb": resource.integer(1), "vcores": resource.integer(2)}


def read_container(container: Message) -> Container:
    container_id, node = read_container_id(container.message(1)), read_node_id(container.message(2))
    priority, token = container.message(5).integer(1), read_token(container.message(6)) if 6 in container else None
    return Container(container_id, node, container.text(3), priority, token)


def read_preempting(message: Message) -> List[str]:
    """A PreemptionMessageProto has a strict contract, and one that may be met with other containers."""
    containers = message.message(1).messages(1) + message.message(2).messages(2)
    return [read_container_id(container.message(1)) for container in containers]


def read_container_status(status: Message) -> ContainerStatus:
    return ContainerStatus(read_container_id(status.message(1)), status.integer(4, _NO_EXIT_STATUS), status.text(3))
