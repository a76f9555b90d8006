"""Hadoop RPC: a damaged reply is a fault of the connection, or gives records that can be sent back."""

import contextlib
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from submarine_py.common.files.tokens import Token
from submarine_py.common.rpc import master_protocol, protobuf, records
from submarine_py.common.rpc.connection import Failover, RpcError, refusal
from submarine_py.common.rpc.protobuf import DecodeError, Message, Schema, encode
from submarine_py.common.rpc.sasl import DigestMd5, Login
from submarine_py.hadoop.client_rpc import ClientRpc
from submarine_py.hadoop.errors import NoAnswer
from tests.common.rpc.test_connection import GOOD, REPLY, call, frame
from tests.support.mutation import EDGES, mutations

NUMBER = st.integers(-(2**63), 2**63 - 1)
LIST = Schema(items=(1, [Schema()]))


@given(st.dictionaries(st.integers(1, 2**29 - 1), NUMBER | st.binary()))
def test_fields_are_read_back(fields):
    schema = Schema(**{f"field{n}": (n, type(value)) for n, value in fields.items()})
    sent = schema(**{f"field{n}": value for n, value in fields.items()})
    inner = Message(Schema(inner=(1, schema)), encode({1: sent})).inner
    assert {n: getattr(inner, f"field{n}") for n in fields} == fields


@pytest.mark.parametrize("data", [b"\0\0", b"\x0d1234", b"\x0a" + b"\xff" * 8 + b"\x7f", b"\x08" + b"\xff" * 11])
def test_what_is_not_a_text_is_never_read_as_one(data):
    with pytest.raises(DecodeError):
        _ = Message(REPLY, data).text


def test_the_fields_of_inner_messages_count_too(monkeypatch):
    monkeypatch.setattr(protobuf, "MAX_FIELDS", 110)
    assert len(Message(LIST, encode({1: [{1: [0] * 10}] * 10})).items) == 10
    with pytest.raises(DecodeError, match="over 110 fields"):
        _ = Message(LIST, encode({1: [{1: [0] * 10}] * 11})).items


@pytest.mark.variation
def test_the_largest_reply_of_the_smallest_fields_is_refused():
    with pytest.raises(DecodeError, match="over 1,000,000 fields"):
        _ = Message(LIST, b"\x0a\0" * 2**26).items


def test_a_long_refusal_is_cut():
    assert len(str(refusal("host:1", "alice", "E" * 10**6, "ab " * 10**7))) < 1300


def sasl(fields):
    return frame({1: 2**32 - 33, 2: 0}, fields)


def mechanism(*_):
    return DigestMd5("user", "password", "/default", "client-nonce")


def offer(challenge):
    return sasl({2: 1, 4: {1: "TOKEN", 2: "DIGEST-MD5", 3: "", 4: "default", 5: challenge}})


def session(qop):
    """All that a server sends for a login and one call."""
    challenge = f'realm="default",nonce="n",qop="{qop}",charset=utf-8,cipher="3des,rc4",maxbuf=65536'.encode()
    server = mechanism()
    server.respond(challenge)
    server._sent = server._received
    wraps = (sasl({2: 5, 3: server.wrap(part)}) for part in (GOOD[:3], GOOD[3:]))
    return offer(challenge) + sasl({2: 0, 3: b"rspauth=" + server._server_proof}) + b"".join(wraps)


LOGIN = Login("a token", "TOKEN", mechanism=mechanism)
SESSIONS = [session("auth-int"), session("auth-conf")]


@pytest.mark.parametrize("replies", SESSIONS, ids=["integrity", "privacy"])
def test_a_protected_session_is_read(replies):
    assert call(replies, login=LOGIN).text == "answer"


@given(mutations(SESSIONS, [*EDGES, b'"', b"\\", b",", b"="]))
def test_a_damaged_session_fails_or_gives_the_true_answer(replies):
    with contextlib.suppress(ConnectionError, RpcError):
        assert call(replies, login=LOGIN).text == "answer"


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        (offer(b"nonce=n," + b" " * 2048 + b"qop=auth-conf"), "over 2,048 bytes"),
        (offer(b"nonce=n") + sasl({2: 3, 3: b"nonce=n"}) * 9, "over 8 challenges"),
        (sasl({}), "not Hadoop RPC"),
    ],
    ids=["long", "endless", "empty"],
)
def test_a_login_has_limits(replies, message):
    with pytest.raises(ConnectionError, match=message):
        call(replies, login=LOGIN)


CONTAINER_ID = "container_e02_1700000000000_0007_01_000003"
ID, NODE, TOKEN = records.container_id_fields(CONTAINER_ID), {1: "node", 2: 8041}, {1: "id", 2: "password"}
GRANT = {1: ID, 2: NODE, 3: "node:8042", 5: {1: 1}, 6: TOKEN}
ALLOCATION = {2: 1, 3: GRANT, 4: {1: ID, 4: -100}, 8: {1: {1: {1: ID}}}, 9: {1: NODE, 2: TOKEN}, 12: TOKEN}


def answering(*replies):
    unsent = iter(replies)
    return mock.patch.object(
        Failover, "call", side_effect=lambda _method, _request, schema: Message(schema, next(unsent))
    )


def master():
    with mock.patch.object(master_protocol, "of_container", lambda: {b"": Token(b"", b"", b"YARN_AM_RM_TOKEN", b"")}):
        return master_protocol.ApplicationMasterClient(["127.0.0.1:1"])


@given(mutations([encode(ALLOCATION)], [*EDGES, b"\xff" * 9 + b"\1", b"\2", b"\x0a"]))
def test_a_damaged_allocation_is_refused_or_names_what_can_be_called(reply):
    with contextlib.suppress(ConnectionError, RpcError), answering(reply, *[b""] * 2):
        news = master().allocate([], [])
        for text in (*news.preempting, *(each.id for each in (*news.granted, *news.completed))):
            sent = Message(records.ContainerIdProto, encode(records.container_id_fields(text)))
            assert records.read_container_id(sent) == text
        for container in news.granted:
            assert container.node.isprintable() and 0 < int(container.node.rpartition(":")[2]) < 65536


@pytest.mark.parametrize(
    "damage",
    [{3: GRANT | {1: ID | {3: -1}}}, {3: GRANT | {1: {}}}, {3: GRANT | {2: {1: "node", 2: 2**16}}}, {12: {}}, {8: 1}],
)
def test_a_damaged_allocation_counts_as_lost(damage):
    client, wanted = master(), [records.ResourceRequest(2, {"memory-mb": 1}, 1)]
    with answering(encode(ALLOCATION | damage), encode(ALLOCATION), b"") as calls:
        with pytest.raises(DecodeError):
            client.allocate(wanted, [])
        assert [each.id for each in client.allocate(wanted, []).granted] == [CONTAINER_ID]
        client.allocate(wanted, [])
    # The response id, and how many requests were sent.
    assert [(each.args[1][4], len(each.args[1][1])) for each in calls.call_args_list] == [(0, 1), (0, 1), (1, 1)]


def test_a_master_does_not_register_for_ever():
    with answering(*[encode({1: 1})] * 100), pytest.raises(ConnectionError, match="register 10 times"):
        master().allocate([], [])


def new_application(reply):
    site = mock.Mock(resource_manager_addresses=lambda *_: ["127.0.0.1:1"])
    with answering(reply):
        return ClientRpc(site, mock.Mock(), "alice", str, "").new_application()


NEW_APPLICATION = encode({1: {1: 7, 2: 1700000000000}, 2: {1: 8192, 2: 4, 3: {1: "yarn.io/gpu", 2: 1}}})


def test_a_new_application_has_an_id_and_a_largest_container():
    largest = {"memory-mb": 8192, "vcores": 4, "yarn.io/gpu": 1}
    assert new_application(NEW_APPLICATION) == ("application_1700000000000_0007", largest)
    for reply in (b"", encode({1: {1: -7, 2: 1}}), encode({1: {1: 7, 2: 1}}), encode({1: 1})):
        with pytest.raises(NoAnswer, match="the ResourceManager answered, but its reply"):
            new_application(reply)


@given(mutations([NEW_APPLICATION]))
def test_a_damaged_new_application_is_refused_or_can_be_submitted(reply):
    with contextlib.suppress(NoAnswer):
        application_id, largest = new_application(reply)
        assert records.application_id_fields(application_id) and largest["memory-mb"] >= 0
