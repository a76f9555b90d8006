"""YARN's records as named tuples, and how they are written to and read from its messages."""

import re
from typing import Dict, List, NamedTuple, Optional, Sequence

from ..files.tokens import Token, encode_file
from .protobuf import DecodeError, Fields, Message, Schema

_GUARANTEED = 1
_TYPES = {"ARCHIVE": 1, "FILE": 2}
_VISIBILITIES = {"PUBLIC": 1, "PRIVATE": 2, "APPLICATION": 3}
_URL = re.compile(r"([^:/]+)://(?:([^/@]*)@)?([^/]*?)(?::([0-9]+))?(/.*)", re.DOTALL)
_APPLICATION_ID = re.compile(r"application_([0-9]{1,18})_([0-9]{1,9})")
_CONTAINER_ID = re.compile(r"container_(?:e([0-9]+)_)?([0-9]+_[0-9]+)_([0-9]+)_([0-9]+)")
_HOST = re.compile(r"[\w.:%\[\]-]{1,255}")
# The bits above these count the ResourceManager's restarts.
_SEQUENCE_BITS = 40

# These are from yarn_protos.proto and Security.proto. -1 stands for a missing number, and -1000 for no exit status.
TokenProto = Schema(identifier=(1, bytes), password=(2, bytes), kind=(3, bytes), service=(4, bytes))
ApplicationIdProto = Schema(id=(1, int, -1), cluster_timestamp=(2, int, -1))
ApplicationAttemptIdProto = Schema(application_id=(1, ApplicationIdProto), attemptId=(2, int, -1))
ContainerIdProto = Schema(app_attempt_id=(2, ApplicationAttemptIdProto), id=(3, int, -1))
NodeIdProto = Schema(host=(1, str), port=(2, int))
PriorityProto = Schema(priority=(1, int))
ResourceInformationProto = Schema(key=(1, str), value=(2, int))
ResourceProto = Schema(
    memory=(1, int, -1), virtual_cores=(2, int, -1), resource_value_map=(3, [ResourceInformationProto])
)
ExecutionTypeRequestProto = Schema(execution_type=1)
ResourceRequestProto = Schema(
    priority=1, resource_name=2, capability=3, num_containers=4, node_label_expression=6, execution_type_request=7
)
URLProto = Schema(scheme=1, host=2, port=3, file=4, userInfo=5)
LocalResourceProto = Schema(resource=1, size=2, timestamp=3, type=4, visibility=5)
StringLocalResourceMapProto = StringStringMapProto = Schema(key=1, value=2)
ContainerLaunchContextProto = Schema(localResources=1, tokens=2, environment=4, command=5)
ContainerProto = Schema(
    id=(1, ContainerIdProto), nodeId=(2, NodeIdProto), node_http_address=(3, str), priority=(5, PriorityProto),
    resource=(4, ResourceProto), container_token=(6, TokenProto),
)  # fmt: skip
ContainerStatusProto = Schema(container_id=(1, ContainerIdProto), diagnostics=(3, str), exit_status=(4, int, -1000))
PreemptionContainerProto = Schema(id=(1, ContainerIdProto))
StrictPreemptionContractProto = Schema(container=(1, [PreemptionContainerProto]))
PreemptionContractProto = Schema(container=(2, [PreemptionContainerProto]))
PreemptionMessageProto = Schema(
    strictContract=(1, StrictPreemptionContractProto), contract=(2, PreemptionContractProto)
)


class Container(NamedTuple):
    id: str
    # HOST:PORT of the NodeManager's RPC, and of its web server.
    node: str
    web_address: str
    priority: int
    token: Optional[Token] = None
    # Hadoop's default resource calculator grants one, whatever was asked for.
    vcores: int = 0

    def __repr__(self) -> str:
        return f"Container({self.id!r}, {self.node!r}, {self.web_address!r}, {self.priority})"


class ContainerStatus(NamedTuple):
    id: str
    exit_status: int
    diagnostics: str


class ResourceRequest(NamedTuple):
    priority: int
    # The amounts by type, such as `memory-mb`, `vcores` and `yarn.io/gpu`, each in the cluster's unit for it.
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
    # What the queue's and the user's limits still leave for this application, by resource type.
    headroom: Optional[Dict[str, int]] = None


def application_id_fields(text: str) -> Fields:
    match = _APPLICATION_ID.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not an application id")
    return ApplicationIdProto(id=int(match.group(2)), cluster_timestamp=int(match.group(1)))


def container_id_fields(text: str) -> Fields:
    match = _CONTAINER_ID.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a container id")
    epoch, application, attempt, sequence = match.groups("0")
    application_id = application_id_fields(f"application_{application}")
    attempt_id = ApplicationAttemptIdProto(application_id=application_id, attemptId=int(attempt))
    return ContainerIdProto(app_attempt_id=attempt_id, id=int(epoch) << _SEQUENCE_BITS | int(sequence))


def resource_fields(amounts: Dict[str, int]) -> Fields:
    others = [ResourceInformationProto(key=k, value=v) for k, v in amounts.items() if k not in ("memory-mb", "vcores")]
    return ResourceProto(
        memory=amounts.get("memory-mb"), virtual_cores=amounts.get("vcores"), resource_value_map=others
    )


def request_fields(request: ResourceRequest) -> Fields:
    return ResourceRequestProto(
        priority=PriorityProto(priority=request.priority),
        resource_name="*",
        capability=resource_fields(request.resources),
        num_containers=request.containers,
        node_label_expression=request.node_label,
        # Where opportunistic containers are on, the ResourceManager fails at a request with no type.
        execution_type_request=ExecutionTypeRequestProto(execution_type=_GUARANTEED),
    )


def launch_context_fields(context: LaunchContext) -> Fields:
    files = context.local_resources.items()
    return ContainerLaunchContextProto(
        localResources=[StringLocalResourceMapProto(key=link, value=_file_fields(file)) for link, file in files],
        tokens=encode_file(context.tokens),
        environment=[StringStringMapProto(key=name, value=value) for name, value in context.environment.items()],
        command=context.command,
    )


def _file_fields(file: LocalResource) -> Fields:
    match = _URL.fullmatch(file.url)
    if not match:
        raise ValueError(f"{file.url!r} is not a URL such as hdfs://HOST:PORT/PATH")
    scheme, user, host, port, path = match.groups()
    url = URLProto(scheme=scheme, host=host or None, port=int(port or -1), file=path, userInfo=user)
    kind, visibility = _TYPES[file.type], _VISIBILITIES[file.visibility]
    return LocalResourceProto(resource=url, size=file.size, timestamp=file.timestamp, type=kind, visibility=visibility)


def read_token(token: Message) -> Token:
    if not token.identifier or not token.password:
        raise DecodeError("has a damaged token")
    return Token(token.identifier, token.password, token.kind, token.service)


def read_application_id(application: Message) -> str:
    text = f"application_{application.cluster_timestamp}_{application.id:04}"
    if not _APPLICATION_ID.fullmatch(text):
        raise DecodeError("has a damaged application id")
    return text


def read_container_id(container: Message) -> str:
    attempt = container.app_attempt_id
    if min(container.id, attempt.attemptId) < 0:
        raise DecodeError("has a damaged container id")
    epoch, sequence = divmod(container.id, 2**_SEQUENCE_BITS)
    prefix = f"container_e{epoch:02}" if epoch else "container"
    application = read_application_id(attempt.application_id).replace("application", prefix)
    return f"{application}_{attempt.attemptId:02}_{sequence:06}"


def read_node_id(node: Message) -> str:
    if not _HOST.fullmatch(node.host) or not 0 < node.port < 2**16:
        raise DecodeError("has a damaged address of a node")
    return f"{node.host}:{node.port}"


def read_resource(resource: Message) -> Dict[str, int]:
    others = {entry.key: entry.value for entry in resource.resource_value_map}
    if min(resource.memory, resource.virtual_cores) < 0:
        raise DecodeError("has a damaged amount of memory or vcores")
    return {**others, "memory-mb": resource.memory, "vcores": resource.virtual_cores}


def read_container(container: Message) -> Container:
    container_id, node = read_container_id(container.id), read_node_id(container.nodeId)
    token = read_token(container.container_token) if "container_token" in container else None
    vcores = max(container.resource.virtual_cores, 0)
    return Container(container_id, node, container.node_http_address, container.priority.priority, token, vcores)


def read_preempting(message: Message) -> List[str]:
    """Returns the containers of both contracts: the strict one, and the one that other containers could meet."""
    return [read_container_id(each.id) for each in message.strictContract.container + message.contract.container]


def read_container_status(status: Message) -> ContainerStatus:
    return ContainerStatus(read_container_id(status.container_id), status.exit_status, status.diagnostics)
