"""ApplicationMasterProtocol: a master's calls to the ResourceManager, by yarn_service_protos.proto."""

import os
import threading
import time
from typing import Dict, List, Optional, Set

from ..files.tokens import Token, of_container
from . import container_management, records
from .demand import Demand
from .digest_md5 import token_login
from .errors import AttemptEnded, RpcError
from .failover import Failover
from .protobuf import Fields, Message
from .records import Allocation, Container, LaunchContext, ResourceRequest

_PROTOCOL = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
_AM_RM_KIND = b"YARN_AM_RM_TOKEN"
_FINAL_STATUSES = {"SUCCEEDED": 1, "FAILED": 2, "KILLED": 3}
_AM_RESYNC, _AM_SHUTDOWN = 1, 2
_NOT_REGISTERED = "ApplicationMasterNotRegisteredException"
_ENDED = ("ApplicationAttemptNotFoundException", "InvalidToken")
_CALL_SECONDS = 60
_FINISH_POLL_SECONDS = 0.02
# In one heartbeat. Each restart or failover of the ResourceManager asks for one.
MOST_REGISTRATIONS = 10


def container_tokens() -> Dict[bytes, Token]:
    """What a master passes on to its tasks. With the AM-RM token, a task could act as the master."""
    return {alias: token for alias, token in of_container().items() if token.kind != _AM_RM_KIND}


class ApplicationMasterClient:
    """Any thread may call it. Calls to the ResourceManager take turns; those to NodeManagers do not wait."""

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
            self._registration = {1: host, 2: port, 3: tracking_url}
            self._register()

    def allocate(self, requests: List[ResourceRequest], release: List[str]) -> Allocation:
        """`requests` is the whole outstanding demand, after the grants so far. A priority left out is cancelled.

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
        """From the next call on, ask for no container on these hosts, and only these."""
        self._avoided, self._ever_avoided = hosts, self._ever_avoided.union(hosts)

    def finish(self, succeeded_failed_or_killed: str, diagnostics: str, tracking_url: str = "") -> None:
        """Returns once the ResourceManager has stored the final status."""
        request = {1: diagnostics, 2: tracking_url, 3: _FINAL_STATUSES[succeeded_failed_or_killed]}
        with self._lock:
            deadline, is_accepted = time.monotonic() + self._patience, False
            while True:
                try:
                    reply = self._call_as_registered("finishApplicationMaster", request)
                except AttemptEnded:
                    # After a failover, the attempt that this call ended has no valid token any more.
                    if not is_accepted:
                        raise
                    break
                if reply and reply.integer(1):
                    break
                if time.monotonic() > deadline:
                    raise ConnectionError(f"{self._resource_manager.address} did not store the final status in time")
                is_accepted = reply is not None
                time.sleep(_FINISH_POLL_SECONDS)
            self._resource_manager.close()

    def start_container(self, container: Container, context: LaunchContext) -> None:
        """Starting a container again is no error, and starts nothing."""
        container_management.start(container, context, self._node_tokens.get(container.node))

    def stop_container(self, container: Container) -> None:
        """It is no error if the container has ended, or was never started."""
        container_management.stop(container, self._node_tokens.get(container.node))

    def _heartbeat(self, asks: List[ResourceRequest], releases: List[str]) -> Optional[Allocation]:
        """A call that is repeated with the same response id gets the same reply, so nothing is lost or doubled."""
        ids = [records.container_id_fields(container_id) for container_id in releases]
        # Whole each time, so that a lost reply or a new ResourceManager needs no care.
        blacklist = {1: self._avoided, 2: sorted(self._ever_avoided.difference(self._avoided))}
        request = {1: [records.request_fields(ask) for ask in asks], 2: ids, 3: blacklist, 4: self._response_id}
        reply = self._call_as_registered("allocate", request)
        if reply and reply.integer(1) == _AM_SHUTDOWN:
            raise AttemptEnded(f"{self._resource_manager.address} told the master to shut down", "AM_SHUTDOWN")
        if reply and reply.integer(1) == _AM_RESYNC:
            self._register()
            return None
        return self._take_news(reply) if reply else None

    def _take_news(self, reply: Message) -> Allocation:
        granted = [records.read_container(container) for container in reply.messages(3)]
        completed = [records.read_container_status(status) for status in reply.messages(4)]
        news = Allocation(granted, completed, records.read_preempting(reply.message(8)), reply.integer(7))
        self._take_node_tokens(reply.messages(9))
        if 12 in reply:
            self._token = records.read_token(reply.message(12))
        # Last, so that a damaged reply is asked for again.
        self._response_id = reply.integer(2)
        return news

    def _call_as_registered(self, method: str, request: Fields) -> Optional[Message]:
        """None if the master had to register again, as after a restart or failover of the ResourceManager."""
        try:
            return self._call(method, request)
        except RpcError as error:
            if error.exception != _NOT_REGISTERED or not self._registration:
                raise
        self._register()
        return None

    def _register(self) -> None:
        self._response_id = 0
        self._demand.send_all_again()
        try:
            self._take_node_tokens(self._call("registerApplicationMaster", self._registration or {}).messages(6))
        except RpcError as error:
            # The reply to an earlier try was lost.
            if "already registered" not in error.explanation:
                raise

    def _call(self, method: str, request: Fields) -> Message:
        try:
            return self._resource_manager.call(method, request)
        except RpcError as error:
            if error.exception in _ENDED or "doesn't exist in cache" in error.explanation:
                raise AttemptEnded(str(error), error.exception, error.explanation) from None
            raise

    def _take_node_tokens(self, tokens: List[Message]) -> None:
        for token in tokens:
            self._node_tokens[records.read_node_id(token.message(1))] = records.read_token(token.message(2))
