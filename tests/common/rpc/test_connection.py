"""Replies that no real daemon gives. Each must be an error, and none may hang."""

import contextlib
import socket
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from submarine_py.common.rpc.connection import LARGEST_REPLY, Connection, NotSent, RpcError
from submarine_py.common.rpc.protobuf import Schema, delimited
from submarine_py.common.rpc.sasl import Login
from tests.support.relay import unused_port


def frame(header, body=None):
    data = delimited(header) + (b"" if body is None else delimited(body))
    return len(data).to_bytes(4, "big") + data


REPLY = Schema(text=(1, str))
SIMPLE = Login("the simple login of alice", "SIMPLE", "alice")


def call(reply, then_close=True, login=SIMPLE):
    def serve():
        with server.accept()[0] as peer, contextlib.suppress(OSError):
            peer.settimeout(60)
            peer.sendall(reply)
            if then_close:
                peer.shutdown(socket.SHUT_WR)
            while peer.recv(4096):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        connection = Connection(f"127.0.0.1:{server.getsockname()[1]}", "P", lambda: login, 60 if then_close else 0.3)
        with contextlib.closing(connection):
            return connection.call("method", {}, REPLY)


GOOD = frame({1: 1, 2: 0}, {1: "answer"})


def test_a_good_reply():
    assert call(GOOD).text == "answer"


@pytest.mark.parametrize(
    ("reply", "then_close", "words"),
    [
        (b"", True, "closed the connection"),
        (GOOD[:-1], True, "closed the connection"),
        (GOOD[:-1], False, "did not answer in time"),
        (b"", False, "did not answer in time"),
        ((LARGEST_REPLY + 1).to_bytes(4, "big"), False, "limit of 128 MiB"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", False, "not Hadoop RPC"),
        (frame({1: 1, 2: 0}), True, "not Hadoop RPC"),
        (frame({1: 7, 2: 0}, {}), True, "another call"),
    ],
)
def test_a_bad_reply_names_the_address_and_the_fault(reply, then_close, words):
    with pytest.raises(ConnectionError, match=rf"cannot call 127\.0\.0\.1:\d+: .*{words}") as caught:
        call(reply, then_close)
    assert not isinstance(caught.value, NotSent)


def test_a_refusal_names_the_address_and_the_login_but_has_no_stack_trace():
    with pytest.raises(RpcError, match=r"^127\.0\.0\.1:\d+ refused the simple login of alice: Denied: No\.$"):
        call(frame({1: 1, 2: 1, 4: "org.example.Denied", 5: "No.\n\tat org.example.Server.run"}))


def test_a_closed_port_certainly_had_no_effect():
    with pytest.raises(NotSent):
        Connection(f"127.0.0.1:{unused_port()}", "P", lambda: Login("", "SIMPLE"), 60).call("method", {}, REPLY)


@given(st.integers(0, len(GOOD) - 1), st.binary(min_size=1, max_size=4))
def test_a_damaged_reply_raises_only_our_errors(position, damage):
    with contextlib.suppress(ConnectionError, RpcError):
        assert isinstance(call(GOOD[:position] + damage + GOOD[position + 1 :]).text, str)
