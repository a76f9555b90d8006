"""What a connection needs from a way to log in."""

from abc import ABC, abstractmethod
from typing import Callable, NamedTuple, Optional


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
        """Raise unless the server has proved who it is."""

    @abstractmethod
    def wrap(self, data: bytes) -> bytes: ...

    @abstractmethod
    def unwrap(self, data: bytes) -> bytes: ...


class Login(NamedTuple):
    description: str
    # Hadoop's name for it: SIMPLE, TOKEN or KERBEROS.
    method: str
    # For SIMPLE. With the others, the server knows the user from the login.
    user: Optional[str] = None
    # For the others. It is given the service and the host that the server names.
    mechanism: Optional[Callable[[str, str], Mechanism]] = None
