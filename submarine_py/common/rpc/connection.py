"""Calls over Hadoop RPC, version 9. A fault of the network, or a damaged reply, is a `ConnectionError`."""

import os
import socket
import time
from typing import Callable, List, Optional, Tuple

from ..system.retry import Backoff, TryNext, fail_over
from .protobuf import DecodeError, Fields, Message, Schema, delimited, split_delimited
from .sasl import Login, Mechanism, SaslError

# This is Hadoop's own limit: the default of ipc.maximum.response.length.
LARGEST_REPLY = 128 * 2**20
_CONNECT_SECONDS = 10
_SASL_CALL, _CONTEXT_CALL = -33, -3
_SUCCESS, _NEGOTIATE, _INITIATE, _CHALLENGE, _RESPONSE, _WRAP = range(6)
_PROTOBUF, _FINAL = 2, 0
_MOST_CHALLENGES = 8
_LONGEST_NAME, _LONGEST_EXPLANATION = 200, 1000
_TRY_AGAIN = ("StandbyException", "RetriableException", "NMNotYetReadyException")

# These are from RpcHeader.proto, ProtobufRpcEngine.proto and IpcConnectionContext.proto.
RpcRequestHeaderProto = Schema(rpcKind=1, rpcOp=2, callId=3, clientId=4)
RpcResponseHeaderProto = Schema(callId=(1, int), status=(2, int), exceptionClassName=(4, str), errorMsg=(5, str))
SaslAuth = Schema(method=(1, str), mechanism=(2, str), protocol=(3, str), serverId=(4, str), challenge=(5, bytes))
RpcSaslProto = Schema(state=(2, int), token=(3, bytes), auths=(4, [SaslAuth]))
RequestHeaderProto = Schema(methodName=1, declaringClassProtocolName=2, clientProtocolVersion=3)
IpcConnectionContextProto = Schema(userInfo=2, protocol=3)
UserInformationProto = Schema(effectiveUser=1)


class RpcError(OSError):
    """The server understood the call or the login, and refused it."""

    def __init__(self, message: str, exception: str = "", explanation: str = "") -> None:
        super().__init__(message)
        self.exception = exception
        self.explanation = explanation


class AttemptEnded(RpcError):
    """The ResourceManager has ended or forgotten this attempt, so the master must exit."""


class NotSent(ConnectionError):
    """The call certainly had no effect."""


def refusal(address: str, login: str, java_class: str, text: str) -> RpcError:
    exception = java_class[-_LONGEST_NAME:].replace("$", ".").rpartition(".")[2]
    # The stack trace is left out. A NodeManager's cause comes on the line after "Unauthorized request".
    words = text.partition("\n\tat ")[0].split(maxsplit=_LONGEST_EXPLANATION)
    explanation = " ".join(words)[:_LONGEST_EXPLANATION]
    return RpcError(f"{address} refused {login}: {exception}: {explanation}", exception, explanation)


class Connection:
    """Makes one call at a time, each within `timeout` seconds. It connects when first called, and after a failure."""

    def __init__(self, address: str, protocol_name: str, login: Callable[[], Login], timeout: float) -> None:
        self.address = address
        self._name = protocol_name
        self._current_login = login
        self._timeout = timeout
        self._client_id = os.urandom(16)
        self._call_id = 0
        self._socket: Optional[socket.socket] = None
        self._protection: Optional[Mechanism] = None

    def call(self, method: str, request: Fields, response: Schema) -> Message:
        header = RequestHeaderProto(methodName=method, declaringClassProtocolName=self._name, clientProtocolVersion=1)
        body = delimited(header) + delimited(request)
        self._deadline = time.monotonic() + self._timeout
        self._call_id = (self._call_id + 1) % 2**31
        is_sent = False
        try:
            if not self._socket:
                self._open()
            is_sent = True
            self._send(self._call_id, body)
            return Message(response, self._reply_to(self._call_id, self._receive()))
        except BaseException as error:
            self.close()
            if isinstance(error, SaslError):
                raise refusal(self.address, self._login.description, "SaslException", str(error)) from None
            if not isinstance(error, (OSError, UnicodeError)) or isinstance(error, RpcError):
                raise
            cause = "it did not answer in time" if isinstance(error, socket.timeout) else getattr(error, "strerror", "")
            raise (ConnectionError if is_sent else NotSent)(f"cannot call {self.address}: {cause or error}") from None

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = self._protection = None

    def _open(self) -> None:
        login = self._login = self._current_login()
        host, _, port = self.address.rpartition(":")
        self._socket = socket.create_connection((host.strip("[]"), int(port)), min(_CONNECT_SECONDS, self._timeout))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._timed_socket().sendall(b"hrpc\x09\0" + bytes([_SASL_CALL % 256 if login.mechanism else 0]))
        if login.mechanism:
            self._log_in(login.method, login.mechanism)
        user = UserInformationProto(effectiveUser=login.user)
        self._send(_CONTEXT_CALL, delimited(IpcConnectionContextProto(userInfo=user, protocol=self._name)))

    def _log_in(self, method: str, start: Callable[[str, str], Mechanism]) -> None:
        offers = {offer.method: offer for offer in self._exchange(_NEGOTIATE).auths}
        if method not in offers:
            raise SaslError(f"it takes no {method} login, only {' or '.join(offers) or 'SIMPLE'}")
        offer = offers[method]
        mechanism = start(offer.protocol, offer.serverId)
        choice = SaslAuth(method=method, mechanism=offer.mechanism, protocol=offer.protocol, serverId=offer.serverId)
        reply = self._exchange(_INITIATE, mechanism.respond(offer.challenge), choice)
        for _ in range(_MOST_CHALLENGES):
            if reply.state == _CHALLENGE:
                reply = self._exchange(_RESPONSE, mechanism.respond(reply.token))
        if reply.state == _CHALLENGE:
            raise ConnectionError(f"its login has over {_MOST_CHALLENGES} challenges")
        if reply.state != _SUCCESS:
            raise DecodeError
        mechanism.verify(reply.token)
        self._protection = mechanism if mechanism.wrap_size else None

    def _exchange(self, state: int, token: Optional[bytes] = None, choice: Optional[Fields] = None) -> Message:
        self._send(_SASL_CALL, delimited(RpcSaslProto(state=state, token=token, auths=choice)))
        reply = Message(RpcSaslProto, self._reply_to(_SASL_CALL, self._read_frame()))
        # An absent state would read as success.
        if "state" not in reply:
            raise DecodeError
        return reply

    def _send(self, call_id: int, body: bytes) -> None:
        frame = self._frame(call_id, body)
        if self._protection:
            size = self._protection.wrap_size
            wraps = [self._protection.wrap(frame[start : start + size]) for start in range(0, len(frame), size)]
            frame = b"".join(
                self._frame(_SASL_CALL, delimited(RpcSaslProto(state=_WRAP, token=wrap))) for wrap in wraps
            )
        self._timed_socket().sendall(frame)

    def _frame(self, call_id: int, body: bytes) -> bytes:
        zigzag_id = (call_id << 1) ^ (call_id >> 31)
        header = RpcRequestHeaderProto(rpcKind=_PROTOBUF, rpcOp=_FINAL, callId=zigzag_id, clientId=self._client_id)
        frame = delimited(header) + body
        return len(frame).to_bytes(4, "big") + frame

    def _receive(self) -> bytes:
        if not self._protection:
            return self._read_frame()
        frame = bytearray()
        while len(frame) < 4 or len(frame) < 4 + _size(bytes(frame[:4])):
            header, body = _split(self._read_frame())
            wrap = Message(RpcSaslProto, body)
            # A refusal outside the protection could come from anyone, so it is not believed.
            if header.status or wrap.state != _WRAP:
                raise ConnectionError("its reply lacks the protection that was agreed")
            frame += self._protection.unwrap(wrap.token)
        return bytes(memoryview(frame)[4:])

    def _reply_to(self, call_id: int, frame: bytes) -> bytes:
        header, reply = _split(frame)
        if header.status:
            raise refusal(self.address, self._login.description, header.exceptionClassName, header.errorMsg)
        if header.callId % 2**32 != call_id % 2**32:
            raise ConnectionError("it answered another call")
        return reply

    def _read_frame(self) -> bytes:
        return self._read(_size(self._read(4)))

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            chunk = self._timed_socket().recv(min(size - len(data), 2**16))
            if not chunk:
                raise ConnectionError("it closed the connection")
            data += chunk
        return bytes(data)

    def _timed_socket(self) -> socket.socket:
        remaining = self._deadline - time.monotonic()
        if remaining <= 0 or not self._socket:
            raise socket.timeout
        self._socket.settimeout(remaining)
        return self._socket


class Failover:
    """Tries each of a service's addresses at least once, until one answers. Its calls must be safe to repeat."""

    def __init__(
        self, addresses: List[str], protocol: str, login: Callable[[], Login], patience: float, timeout: float
    ) -> None:
        if not addresses:
            raise ValueError(f"{protocol} needs an address")
        self._connections = [Connection(address, protocol, login, timeout) for address in addresses]
        self._patience = patience

    @property
    def address(self) -> str:
        """The address that answered last."""
        return self._connections[0].address

    def call(self, method: str, request: Fields, response: Schema) -> Message:
        may_have_arrived = False

        def call(connection: Connection) -> Message:
            nonlocal may_have_arrived
            try:
                return connection.call(method, request, response)
            except (RpcError, ConnectionError) as error:
                if isinstance(error, RpcError) and error.exception not in _TRY_AGAIN:
                    raise
                may_have_arrived = may_have_arrived or not isinstance(error, (RpcError, NotSent))
                self._connections.append(self._connections.pop(0))
                raise TryNext(error, may_wait=True) from None

        def error_of(faults: List[Exception]) -> Exception:
            return (ConnectionError if may_have_arrived else NotSent)("; ".join(map(str, faults)))

        return fail_over(self._connections, call, Backoff(self._patience, first=0.1, longest=2), error_of)

    def close(self) -> None:
        for connection in self._connections:
            connection.close()


def _size(prefix: bytes) -> int:
    size = int.from_bytes(prefix, "big")
    if size > LARGEST_REPLY:
        raise ConnectionError(f"its reply is over the limit of {LARGEST_REPLY >> 20} MiB, or is not Hadoop RPC")
    return size


def _split(frame: bytes) -> Tuple[Message, bytes]:
    """Returns a reply's header and its body. A refusal has an empty body."""
    data, end = split_delimited(frame)
    header = Message(RpcResponseHeaderProto, data)
    if "callId" not in header or "status" not in header:
        raise DecodeError
    return header, b"" if header.status else split_delimited(frame, end)[0]
