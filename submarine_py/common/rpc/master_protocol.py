"""A master's calls: ApplicationMasterProtocol to the ResourceManager, and ContainerManagementProtocol to nodes."""

import contextlib
import os
import threading
import time
from typing import Dict, List, Optional, Sequence, Set, Tuple

from ..files.tokens import RM_KIND, Token, of_container
from . import records
from .connection import AttemptEnded, Failover, RpcError, refusal
from .protobuf import Fields, Message, Schema
from .records import Allocation, Container, LaunchContext, ResourceRequest, TokenProto
from .sasl import token_login

_PROTOCOL = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
_NODE_PROTOCOL = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
_NODE_LOGIN = "the master's NodeManager token"
_ALREADY_STARTED = ("Attempt to relaunch the same container", "already is running on this node")
_ALREADY_GONE = "is not handled by this NodeManager"
_AM_RM_KIND = b"YARN_AM_RM_TOKEN"
_FINAL_STATUSES = {"SUCCEEDED": 1, "FAILED": 2, "KILLED": 3}
_L_COMPLETED = 2
_AM_RESYNC, _AM_SHUTDOWN = 1, 2
_NOT_REGISTERED = "ApplicationMasterNotRegisteredException"
_ENDED = ("ApplicationAttemptNotFoundException", "InvalidToken")
_CALL_SECONDS, _NODE_SECONDS = 60, 30
_FINISH_POLL_SECONDS = 0.02
# The limit for one heartbeat. The master must register again after each restart or failover of the ResourceManager.
MOST_REGISTRATIONS = 10

# These are from yarn_service_protos.proto and yarn_protos.proto, with "ApplicationMaster" left out of the names.
NMTokenProto = Schema(nodeId=(1, records.NodeIdProto), token=(2, TokenProto))
RegisterRequestProto = Schema(host=1, rpc_port=2, tracking_url=3)
RegisterResponseProto = Schema(nm_tokens_from_previous_attempts=(6, [NMTokenProto]))
FinishRequestProto = Schema(diagnostics=1, tracking_url=2, final_application_status=3)
FinishResponseProto = Schema(isUnregistered=(1, int))
ResourceBlacklistRequestProto = Schema(blacklist_additions=1, blacklist_removals=2)
AllocateRequestProto = Schema(ask=1, release=2, blacklist_request=3, response_id=4)
AllocateResponseProto = Schema(
    a_m_command=(1, int), response_id=(2, int), allocated_containers=(3, [records.ContainerProto]),
    completed_container_statuses=(4, [records.ContainerStatusProto]), limit=(5, records.ResourceProto),
    num_cluster_nodes=(7, int), preempt=(8, records.PreemptionMessageProto), nm_tokens=(9, [NMTokenProto]),
    am_rm_token=(12, TokenProto),
)  # fmt: skip
SerializedExceptionProto = Schema(message=(1, str), class_name=(3, str))
ContainerExceptionMapProto = Schema(exception=(2, SerializedExceptionProto))
StartContainerRequestProto = Schema(container_launch_context=1, container_token=2)
StartContainersRequestProto = Schema(start_container_request=1)
StartContainersResponseProto = Schema(failed_requests=(3, [ContainerExceptionMapProto]))
StopContainersRequestProto = Schema(container_id=1)
StopContainersResponseProto = Schema(failed_requests=(2, [ContainerExceptionMapProto]))
GetLocalizationStatusesRequestProto = Schema(container_id=1)
LocalizationStatusProto = Schema(localization_state=(2, int))
ContainerLocalizationStatusesProto = Schema(localization_statuses=(2, [LocalizationStatusProto]))
GetLocalizationStatusesResponseProto = Schema(
    cntn_localization_statuses=(1, [ContainerLocalizationStatusesProto]),
    failed_requests=(2, [ContainerExceptionMapProto]),
)


class Demand:
    def __init__(self) -> None:
        # The requests by priority, each with the count that the ResourceManager should have now.
        self._asked: Dict[int, ResourceRequest] = {}
        self._uncertain: Set[int] = set()
        self._live: Set[str] = set()
        self._released: Set[str] = set()
        self._releases_sent: Set[str] = set()

    def changes(self, requests: List[ResourceRequest], release: List[str]) -> Tuple[List[ResourceRequest], List[str]]:
        wanted = {priority: request._replace(containers=0) for priority, request in self._asked.items()}
        wanted.update((request.priority, request) for request in requests)
        asks = [ask for key, ask in wanted.items() if key in self._uncertain or ask != self._asked.get(key)]
        self._released.update(self._live.intersection(release))
        return asks, sorted(self._released - self._releases_sent)

    def answered(self, asks: List[ResourceRequest], releases: List[str], reply: Allocation) -> Allocation:
        """Records a reply, and returns it without the completions that an earlier ResourceManager has reported."""
        sent = {ask.priority: ask._replace(resources=dict(ask.resources)) for ask in asks}
        self._asked.update(sent)
        self._uncertain.difference_update(sent)
        self._releases_sent.update(releases)
        for container in reply.granted:
            self._live.add(container.id)
            asked = self._asked.get(container.priority)
            if container.priority in sent:
                # The new count may have overwritten the one that this grant lowered.
                self._uncertain.add(container.priority)
            elif asked:
                self._asked[asked.priority] = asked._replace(containers=max(asked.containers - 1, 0))
        completed = {status.id: status for status in reply.completed if status.id in self._live}
        for ids in (self._live, self._released, self._releases_sent):
            ids.difference_update(completed)
        return reply._replace(completed=list(completed.values()))

    def send_all_again(self) -> None:
        self._uncertain.update(self._asked)
        self._releases_sent.clear()


def container_tokens() -> Dict[bytes, Token]:
    """Returns the tokens to pass on to tasks. Those for the ResourceManager are the master's alone."""
    return {alias: token for alias, token in of_container().items() if token.kind not in (_AM_RM_KIND, RM_KIND)}


class ApplicationMasterClient:
    """A master's client of YARN, for any thread. Only its calls to the ResourceManager wait for each other."""

    def __init__(self, scheduler_addresses: List[str], patience_seconds: float = 900) -> None:
        tokens = [token for token in of_container().values() if token.kind == _AM_RM_KIND]
        if not tokens:
            raise OSError("this container has no AM-RM token, so YARN did not start it as a master")
        self._token = tokens[0]
        name = f"the AM-RM token of {os.environ.get('CONTAINER_ID', 'this master')}"
        self._resource_manager = Failover(
            scheduler_addresses, _PROTOCOL, lambda: token_login(self._token, name), patience_seconds, _CALL_SECONDS
        )
        self._patience = patience_seconds
        self._lock = threading.RLock()
        self._registration: Optional[Fields] = None
        self._response_id = 0
        self._reply_was_lost = False
        self._demand = Demand()
        self._node_tokens: Dict[str, Token] = {}
        self._avoided: List[str] = []
        self._ever_avoided: Set[str] = set()

    def register(self, host: str, port: int, tracking_url: str) -> None:
        with self._lock:
            self._registration = RegisterRequestProto(host=host, rpc_port=port, tracking_url=tracking_url)
            self._register()

    def allocate(self, requests: List[ResourceRequest], release: List[str]) -> Allocation:
        """Sends a heartbeat. `requests` are all that is still wanted, so a priority that is left out is cancelled.

        Each granted container is reported as completed at most once, and no other container is.
        """
        with self._lock:
            for _ in range(MOST_REGISTRATIONS):
                asks, releases = self._demand.changes(requests, release)
                try:
                    news = self._heartbeat(asks, releases)
                except ConnectionError:
                    self._demand.answered(asks, [], Allocation([], []))
                    self._demand.send_all_again()
                    self._reply_was_lost = True
                    raise
                if news:
                    break
            else:
                address = self._resource_manager.address
                raise ConnectionError(f"{address} made the master register {MOST_REGISTRATIONS} times in a row")
            allocation = self._demand.answered(asks, releases, news)
            if self._reply_was_lost:
                # This may be the stored reply to the earlier call, and then this call's changes were not read.
                self._demand.send_all_again()
                self._reply_was_lost = False
            return allocation

    def avoid(self, hosts: List[str]) -> None:
        """Sets the hosts on which no container is wanted, from the next heartbeat on. It replaces the earlier list."""
        self._avoided, self._ever_avoided = hosts, self._ever_avoided.union(hosts)

    def finish(self, final_status: str, diagnostics: str, tracking_url: str = "") -> None:
        """Reports SUCCEEDED, FAILED or KILLED, and returns once the ResourceManager has stored that."""
        request = FinishRequestProto(
            diagnostics=diagnostics, tracking_url=tracking_url, final_application_status=_FINAL_STATUSES[final_status]
        )
        with self._lock:
            deadline, is_accepted = time.monotonic() + self._patience, False
            while True:
                try:
                    reply = self._call_as_registered("finishApplicationMaster", request, FinishResponseProto)
                except AttemptEnded:
                    # After a failover, the attempt that this call ended has no valid token any more.
                    if not is_accepted:
                        raise
                    break
                if reply and reply.isUnregistered:
                    break
                if time.monotonic() > deadline:
                    raise ConnectionError(f"{self._resource_manager.address} did not store the final status in time")
                is_accepted = reply is not None
                time.sleep(_FINISH_POLL_SECONDS)
            self._resource_manager.close()

    def start_container(self, container: Container, context: LaunchContext) -> None:
        """Starts the container. If it has been started already, this does nothing."""
        launch, token = (
            records.launch_context_fields(context),
            container.token and TokenProto(**container.token._asdict()),
        )
        start = StartContainerRequestProto(container_launch_context=launch, container_token=token)
        request = StartContainersRequestProto(start_container_request=start)
        self._call_node(container.node, "startContainers", request, StartContainersResponseProto, _ALREADY_STARTED)

    def stop_container(self, container: Container) -> None:
        """Stops the container. If it has ended, or was never started, this does nothing."""
        request = StopContainersRequestProto(container_id=records.container_id_fields(container.id))
        self._call_node(container.node, "stopContainers", request, StopContainersResponseProto, [_ALREADY_GONE])

    def count_localized(self, container: Container) -> int:
        """How many of the container's files its node has ready. Before Hadoop 3.3, this raises `RpcError`."""
        request = GetLocalizationStatusesRequestProto(container_id=records.container_id_fields(container.id))
        reply = self._call_node(
            container.node, "getLocalizationStatuses", request, GetLocalizationStatusesResponseProto
        )
        files = (file for each in reply.cntn_localization_statuses for file in each.localization_statuses)
        return sum(file.localization_state == _L_COMPLETED for file in files)

    def _call_node(
        self, node: str, method: str, request: Fields, response: Schema, harmless: Sequence[str] = ()
    ) -> Message:
        """Raises the reply's failure, unless it has one of the `harmless` texts.

        Each call connects anew, so threads share nothing and no socket stays idle.
        """
        if node not in self._node_tokens:
            raise RpcError(f"the ResourceManager gave the master no token for {node}", "InvalidToken")
        login = token_login(self._node_tokens[node], _NODE_LOGIN)
        with contextlib.closing(Failover([node], _NODE_PROTOCOL, lambda: login, _NODE_SECONDS, _NODE_SECONDS)) as calls:
            reply = calls.call(method, request, response)
        for error in (failure.exception for failure in reply.failed_requests):
            if not any(words in error.message for words in harmless):
                raise refusal(node, _NODE_LOGIN, error.class_name, error.message)
        return reply

    def _heartbeat(self, asks: List[ResourceRequest], releases: List[str]) -> Optional[Allocation]:
        """Returns None if the master had to register again. A repeated response id gets the same reply again."""
        ids = [records.container_id_fields(container_id) for container_id in releases]
        # The whole blacklist is sent each time, so that a lost reply or a new ResourceManager needs no care.
        allowed = sorted(self._ever_avoided.difference(self._avoided))
        blacklist = ResourceBlacklistRequestProto(blacklist_additions=self._avoided, blacklist_removals=allowed)
        ask = [records.request_fields(each) for each in asks]
        request = AllocateRequestProto(ask=ask, release=ids, blacklist_request=blacklist, response_id=self._response_id)
        reply = self._call_as_registered("allocate", request, AllocateResponseProto)
        if not reply:
            return None
        if reply.a_m_command == _AM_SHUTDOWN:
            raise AttemptEnded(f"{self._resource_manager.address} told the master to shut down", "AM_SHUTDOWN")
        if reply.a_m_command == _AM_RESYNC:
            self._register()
            return None
        granted = [records.read_container(container) for container in reply.allocated_containers]
        completed = [records.read_container_status(status) for status in reply.completed_container_statuses]
        # A queue that is over its limit may have less than nothing left.
        has_room = "limit" in reply and min(reply.limit.memory, reply.limit.virtual_cores) >= 0
        headroom = records.read_resource(reply.limit) if has_room else None
        news = Allocation(granted, completed, records.read_preempting(reply.preempt), reply.num_cluster_nodes, headroom)
        self._take_node_tokens(reply.nm_tokens)
        if "am_rm_token" in reply:
            self._token = records.read_token(reply.am_rm_token)
        # This comes last, so that a damaged reply is asked for again.
        self._response_id = reply.response_id
        return news

    def _call_as_registered(self, method: str, request: Fields, response: Schema) -> Optional[Message]:
        """Returns None if the master had to register again, as after a restart or failover of the ResourceManager."""
        try:
            return self._call(method, request, response)
        except RpcError as error:
            if error.exception != _NOT_REGISTERED or not self._registration:
                raise
        self._register()
        return None

    def _register(self) -> None:
        self._response_id = 0
        self._demand.send_all_again()
        try:
            reply = self._call("registerApplicationMaster", self._registration or {}, RegisterResponseProto)
            self._take_node_tokens(reply.nm_tokens_from_previous_attempts)
        except RpcError as error:
            # The reply to an earlier try was lost.
            if "already registered" not in error.explanation:
                raise

    def _call(self, method: str, request: Fields, response: Schema) -> Message:
        try:
            return self._resource_manager.call(method, request, response)
        except RpcError as error:
            if error.exception in _ENDED or "doesn't exist in cache" in error.explanation:
                raise AttemptEnded(str(error), error.exception, error.explanation) from None
            raise

    def _take_node_tokens(self, tokens: List[Message]) -> None:
        for token in tokens:
            self._node_tokens[records.read_node_id(token.nodeId)] = records.read_token(token.token)
