"""SASL logins: what a connection needs of a mechanism, and DIGEST-MD5 (RFC 2831), which Hadoop uses for tokens."""

import base64
import hashlib
import hmac
import os
import re
import sys
from abc import ABC, abstractmethod
from typing import Any, Callable, Dict, NamedTuple, Optional

from ..files.tokens import Token

_DIRECTIVE = re.compile(r'([\w-]{1,32})=(?:"((?:[^"\\]|\\.)*)"|([^,]*))')
_STRONGEST_FIRST = ("auth-conf", "auth-int", "auth")
# This is the RFC's own limit.
LONGEST_CHALLENGE = 2048
_MAC_SIZE, _TRAILER_SIZE = 10, 6


class SaslError(Exception):
    """The server's terms cannot be met, so another try is useless."""


class Mechanism(ABC):
    """One SASL login, and then the protection of that connection's bytes."""

    # The most that one wrap may hold. It stays 0 if `hadoop.rpc.protection` is `authentication`.
    wrap_size = 0

    @abstractmethod
    def respond(self, challenge: bytes) -> bytes: ...

    @abstractmethod
    def verify(self, last_token: bytes) -> None:
        """Raises unless the server has proved who it is."""

    @abstractmethod
    def wrap(self, data: bytes) -> bytes: ...

    @abstractmethod
    def unwrap(self, data: bytes) -> bytes: ...


class Login(NamedTuple):
    description: str
    # Hadoop's name for the way to log in: SIMPLE, TOKEN or KERBEROS.
    method: str
    # Only SIMPLE names the user. With the other methods, the server learns that from the login.
    user: Optional[str] = None
    # Starts a TOKEN or KERBEROS login, given the service and the host that the server names.
    mechanism: Optional[Callable[[str, str], Mechanism]] = None


def token_login(token: Token, description: str) -> Login:
    user, password = (base64.b64encode(field).decode() for field in (token.identifier, token.password))
    return Login(description, "TOKEN", mechanism=lambda service, host: DigestMd5(user, password, f"{service}/{host}"))


class DigestMd5(Mechanism):
    def __init__(self, user: str, password: str, uri: str, client_nonce: str = "") -> None:
        self._user = user
        self._password = password
        self._uri = uri
        self._client_nonce = client_nonce or os.urandom(16).hex()
        self._server_proof = b""

    def respond(self, challenge: bytes) -> bytes:
        offer = _directives(challenge)
        qop = next((qop for qop in _STRONGEST_FIRST if qop in re.split(r"[,\s]+", offer.get("qop", "auth"))), None)
        buffer_size = offer.get("maxbuf", "65536")
        if not qop or "nonce" not in offer or not re.fullmatch(r"[1-9][0-9]{2,7}", buffer_size):
            raise ConnectionError("its DIGEST-MD5 challenge is garbled")
        is_private = qop == "auth-conf"
        if is_private and "rc4" not in re.split(r"[,\s]+", offer.get("cipher", "")):
            raise SaslError(
                "hadoop.rpc.protection is privacy, for which submarine-py needs the cipher rc4, but the server's "
                f"Java offers only: {offer.get('cipher', '')}"
            )
        realm, nonce = offer.get("realm", ""), offer["nonce"]
        secret = _md5(f"{self._user}:{realm}:{self._password}".encode())
        key = _md5(secret + f":{nonce}:{self._client_nonce}".encode())

        def proof(method: str) -> str:
            request = f"{method}:{self._uri}" + ("" if qop == "auth" else ":" + "0" * 32)
            parts = [key.hex(), nonce, "00000001", self._client_nonce, qop, _md5(request.encode()).hex()]
            return _md5(":".join(parts).encode()).hex()

        self._server_proof = proof("").encode()
        if qop != "auth":
            self.wrap_size = int(buffer_size) - _MAC_SIZE - _TRAILER_SIZE
            self._sent = _Direction(key, "client-to-server", is_private)
            self._received = _Direction(key, "server-to-client", is_private)
        texts = dict(username=self._user, realm=realm, nonce=nonce, cnonce=self._client_nonce)
        texts["digest-uri"] = self._uri
        quoted = ['{}="{}"'.format(name, re.sub(r'(["\\])', r"\\\1", text)) for name, text in texts.items()]
        plain = ["charset=utf-8", "nc=00000001", f"qop={qop}", f"response={proof('AUTHENTICATE')}"]
        return ",".join(quoted + plain + (["cipher=rc4"] if is_private else [])).encode()

    def verify(self, last_token: bytes) -> None:
        given = _directives(last_token).get("rspauth", "").encode()
        if not given or not hmac.compare_digest(given, self._server_proof):
            raise ConnectionError("it did not prove that it knows the token")

    def wrap(self, data: bytes) -> bytes:
        trailer = self._sent.next_trailer()
        return self._sent.apply_cipher(data + self._sent.mac(trailer, data)) + trailer

    def unwrap(self, data: bytes) -> bytes:
        trailer = self._received.next_trailer()
        signed = self._received.apply_cipher(data[:-_TRAILER_SIZE])
        message, mac = signed[:-_MAC_SIZE], signed[-_MAC_SIZE:]
        if not data.endswith(trailer) or not hmac.compare_digest(mac, self._received.mac(trailer, message)):
            raise ConnectionError("its reply failed the integrity check")
        return message


class _Direction:
    def __init__(self, key: bytes, name: str, is_private: bool) -> None:
        self._signing_key = _md5(key + f"Digest session key to {name} signing key magic constant".encode())
        sealing_key = _md5(key + f"Digest H(A1) to {name} sealing key magic constant".encode())
        self._cipher = Rc4(sealing_key) if is_private else None
        self._sequence = -1

    def next_trailer(self) -> bytes:
        self._sequence = (self._sequence + 1) % 2**32
        return b"\0\1" + self._sequence.to_bytes(4, "big")

    def mac(self, trailer: bytes, message: bytes) -> bytes:
        return hmac.new(self._signing_key, trailer[2:] + message, _new_md5).digest()[:_MAC_SIZE]

    def apply_cipher(self, data: bytes) -> bytes:
        return self._cipher.apply(data) if self._cipher else data


class Rc4:
    """The RC4 cipher, which the standard library lacks. Its key stream goes on from one message to the next."""

    def __init__(self, key: bytes) -> None:
        state, j = list(range(256)), 0
        for i in range(256):
            j = (j + state[i] + key[i % len(key)]) & 255
            state[i], state[j] = state[j], state[i]
        self._state, self._indexes = state, (0, 0)

    def apply(self, data: bytes) -> bytes:
        state, (i, j), result = self._state, self._indexes, bytearray(data)
        for position in range(len(result)):
            i = (i + 1) & 255
            j = (j + state[i]) & 255
            state[i], state[j] = state[j], state[i]
            result[position] ^= state[(state[i] + state[j]) & 255]
        self._indexes = i, j
        return bytes(result)


def _directives(data: bytes) -> Dict[str, str]:
    if len(data) > LONGEST_CHALLENGE:
        raise ConnectionError(f"its DIGEST-MD5 challenge has over {LONGEST_CHALLENGE:,} bytes")
    found = _DIRECTIVE.findall(data.decode(errors="replace"))
    return {name: re.sub(r"\\(.)", r"\1", quoted) or plain for name, quoted, plain in found}


def _new_md5(data: bytes = b"") -> Any:
    # In FIPS mode, OpenSSL gives MD5 only with this flag. Hadoop's tokens allow no other hash.
    return hashlib.md5(data, usedforsecurity=False) if sys.version_info >= (3, 9) else hashlib.md5(data)


def _md5(data: bytes) -> bytes:
    return bytes(_new_md5(data).digest())
