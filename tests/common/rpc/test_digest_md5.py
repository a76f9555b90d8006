"""The published examples, and what a real server never does. Real daemons check the rest."""

import pytest

from submarine_py.common.rpc.sasl import DigestMd5, Rc4, SaslError

CHALLENGE = 'realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="{}",algorithm=md5-sess,charset=utf-8'


def login():
    return DigestMd5("chris", "secret", "imap/elwood.innosoft.com", "OA6MHXh6VqTrRk")


def test_the_example_of_rfc_2831():
    mechanism = login()
    assert b"response=d388dad90d4bbd760a152321f2143af7" in mechanism.respond(CHALLENGE.format("auth").encode())
    mechanism.verify(b"rspauth=ea40f60335c427b5527b84dbabcdfffd")
    for wrong in (b"", b"rspauth=", b"rspauth=ea40f60335c427b5527b84dbabcdfffe"):
        with pytest.raises(ConnectionError, match="did not prove"):
            mechanism.verify(wrong)


def test_rc4_by_rfc_6229_across_two_messages():
    cipher = Rc4(bytes([1, 2, 3, 4, 5]))
    assert (cipher.apply(bytes(3)) + cipher.apply(bytes(5))).hex() == "b2396305f03dc027"


def test_a_message_that_the_server_did_not_sign_is_refused():
    mechanism = login()
    mechanism.respond(CHALLENGE.format("auth-int").encode())
    with pytest.raises(ConnectionError, match="integrity"):
        mechanism.unwrap(mechanism.wrap(b"our own message"))


def test_privacy_without_our_cipher_names_the_setting():
    with pytest.raises(SaslError, match=r"hadoop\.rpc\.protection is privacy.*3des"):
        login().respond((CHALLENGE.format("auth-conf") + ',cipher="3des"').encode())
