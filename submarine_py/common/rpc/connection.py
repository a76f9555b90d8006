"""One connection of Hadoop RPC, version 9, with one call at a time. The fields are those of RpcHeader.proto."""

import os
import socket
import time
from typing import Callable, Optional, Tuple

from .errors import NotSent, RpcError, refusal
from .protobuf import DecodeError, Fields, Message, delimited, split_delimited
from .sasl import Login, Mechanism, SaslError

# Hadoop's own limit: the default of ipc.maximum.response.length.
LARGEST_REPLY = 128 * 2**20
_CONNECT_SECONDS = 10
_SASL_CALL, _CONTEXT_CALL = -33, -3
_SUCCESS, _NEGOTIATE, _INITIATE, _CHALLENGE, _RESPONSE, _WRAP = range(6)
_MOST_CHALLENGES = 8


class Connection:
    """It connects at the first call, and again after any failure. Each call has `timeout` seconds in all."""

    def __init__(self, address: str, protocol: str, login: Callable[[], Login], timeout: float) -> None:
        self.address = address
        self._protocol = protocol
        self._current_login = login
        self._timeout = timeout
        self._client_id = os.urandom(16)
        self._call_id = 0
        self._socket: Optional[socket.socket] = None
        self._protection: Optional[Mechanism] = None

    def call(self, method: str, request: Fields) -> Message:
        body = delimited({1: method, 2: self._protocol, 3: 1}) + delimited(request)
        self._deadline = time.monotonic() + self._timeout
        self._call_id = (self._call_id + 1) % 2**31
        is_sent = False
        try:
            if not self._socket:
                self._open()
            is_sent = True
            self._send(self._call_id, body)
            return self._reply_to(self._call_id, self._receive())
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
        self._send(_CONTEXT_CALL, delimited({2: {1: login.user}, 3: self._protocol}))

    def _log_in(self, method: str, start: Callable[[str, str], Mechanism]) -> None:
        offers = {offer.text(1): offer for offer in self._exchange({2: _NEGOTIATE}).messages(4)}
        if method not in offers:
            raise SaslError(f"it takes no {method} login, only {' or '.join(offers) or 'SIMPLE'}")
        offer = offers[method]
        mechanism = start(offer.text(3), offer.text(4))
        choice = {number: offer.data(number) for number in (1, 2, 3, 4)}
        reply = self._exchange({2: _INITIATE, 3: mechanism.respond(offer.data(5)), 4: choice})
        for _ in range(_MOST_CHALLENGES):
            if reply.integer(2) == _CHALLENGE:
                reply = self._exchange({2: _RESPONSE, 3: mechanism.respond(reply.data(3))})
        if reply.integer(2) == _CHALLENGE:
            raise ConnectionError(f"its login has over {_MOST_CHALLENGES} challenges")
        if reply.integer(2) != _SUCCESS:
            raise DecodeError
        mechanism.verify(reply.data(3))
        self._protection = mechanism if mechanism.wrap_size else None

    def _exchange(self, sasl: Fields) -> Message:
        self._send(_SASL_CALL, delimited(sasl))
        reply = self._reply_to(_SASL_CALL, self._read_frame())
        # An absent state would read as success.
        if 2 not in reply:
            raise DecodeError
        return reply

    def _send(self, call_id: int, body: bytes) -> None:
        frame = self._frame(call_id, body)
        if self._protection:
            size = self._protection.wrap_size
            wraps = [self._protection.wrap(frame[start : start + size]) for start in range(0, len(frame), size)]
            frame = b"".join(self._frame(_SASL_CALL, delimited({2: _WRAP, 3: wrap})) for wrap in wraps)
        self._timed_socket().sendall(frame)

    def _frame(self, call_id: int, body: bytes) -> bytes:
        zigzag_id = (call_id << 1) ^ (call_id >> 31)
        header = delimited({1: 2, 2: 0, 3: zigzag_id, 4: self._client_id})
        return (len(header) + len(body)).to_bytes(4, "big") + header + body

    def _receive(self) -> bytes:
        if not self._protection:
            return self._read_frame()
        frame = bytearray()
        while len(frame) < 4 or len(frame) < 4 + _size(bytes(frame[:4])):
            header, wrap = _split(self._read_frame())
            # A refusal outside the protection could come from anyone, so it is not believed.
            if header.integer(2) or wrap.integer(2) != _WRAP:
                raise ConnectionError("its reply lacks the protection that was agreed")
            frame += self._protection.unwrap(wrap.data(3))
        return bytes(memoryview(frame)[4:])

    def _reply_to(self, call_id: int, frame: bytes) -> Message:
        header, reply = _split(frame)
        if header.integer(2):
            raise refusal(self.address, self._login.description, header.text(4), header.text(5))
        if header.integer(1) % 2**32 != call_id % 2**32:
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


def _size(prefix: bytes) -> int:
    size = int.from_bytes(prefix, "big")
    if size > LARGEST_REPLY:
        raise ConnectionError(f"its reply is over the limit of {LARGEST_REPLY >> 20} MiB, or is not Hadoop RPC")
    return size


def _split(frame: bytes) -> Tuple[Message, Message]:
    """A reply's header and its body, which a refusal lacks."""
    data, end = split_delimited(frame)
    header = Message(data)
    if 1 not in header or 2 not in header:
        raise DecodeError
    return header, Message(b"" if header.integer(2) else split_delimited(frame, end)[0])
