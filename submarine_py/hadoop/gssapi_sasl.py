"""SASL GSSAPI (RFC 4752), by which Hadoop RPC logs in with a Kerberos ticket."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gssapi

from ..common.rpc.sasl import Mechanism, SaslError

# The bits for privacy, integrity and authentication, as `hadoop.rpc.protection` calls them.
_PRIVACY, _INTEGRITY, _AUTHENTICATION = 4, 2, 1
_LARGEST_WRAP = 65536


class Gssapi(Mechanism):
    def __init__(self, credentials: Any, server_principal: str) -> None:
        self._server = server_principal
        name = gssapi.Name(server_principal, gssapi.NameType.kerberos_principal)
        flag = gssapi.RequirementFlag
        flags = flag.mutual_authentication | flag.out_of_sequence_detection | flag.integrity | flag.confidentiality
        self._context = gssapi.SecurityContext(
            name=name, creds=credentials, usage="initiate", flags=flags, mech=gssapi.MechType.kerberos
        )
        self._protection = 0

    def respond(self, challenge: bytes) -> bytes:
        with self._explained():
            if not self._context.complete:
                return self._context.step(challenge or None) or b""
            offer = self._context.unwrap(challenge).message
            levels = [level for level in (_PRIVACY, _INTEGRITY, _AUTHENTICATION) if offer and offer[0] & level]
            if len(offer) != 4 or not levels:
                raise SaslError("it offers no level of hadoop.rpc.protection")
            self._protection = levels[0]
            if self._protection != _AUTHENTICATION:
                limit = int.from_bytes(offer[1:], "big")
                self.wrap_size = self._context.get_wrap_size_limit(limit, self._protection == _PRIVACY)
                if self.wrap_size <= 0:
                    raise SaslError("its buffer is too small for any message")
            choice = bytes([self._protection]) + (_LARGEST_WRAP if self.wrap_size else 0).to_bytes(3, "big")
            return bytes(self._context.wrap(choice, False).message)

    def verify(self, last_token: bytes) -> None:
        if not self._protection:
            raise SaslError(f"it did not prove that it is {self._server}")

    def wrap(self, data: bytes) -> bytes:
        with self._explained():
            return bytes(self._context.wrap(data, self._protection == _PRIVACY).message)

    def unwrap(self, data: bytes) -> bytes:
        with self._explained():
            return bytes(self._context.unwrap(data).message)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except gssapi.exceptions.GSSError as error:
            raise SaslError(f"Kerberos failed with {self._server}: {str(error).rpartition('): ')[2]}") from None
