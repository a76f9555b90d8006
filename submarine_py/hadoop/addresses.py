"""HOST:PORT, as the site's files spell it."""

import contextlib
import re
import socket
from typing import NamedTuple

from ..errors import InvalidInput

_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.ASCII)
_WILDCARD = re.compile(r"0\.0\.0\.0|\[[0:]+\]")


class Address(NamedTuple):
    host: str
    """This is empty for a wildcard, which says where a daemon listens but not where it is."""
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def url(self, secure: bool) -> str:
        return f"{'https' if secure else 'http'}://{self}"


def parse(text: str, key: str, default_port: int) -> Address:
    match = _HOST_AND_PORT.fullmatch(text or "0.0.0.0")
    if not match or int(match[2] or 0) > 65535:
        raise InvalidInput(f"{key} is {text!r} in the Hadoop configuration. It must be HOST:PORT.")
    return Address("" if _WILDCARD.fullmatch(match[1]) else match[1], int(match[2] or default_port))


def ip_of(host: str) -> str:
    """Returns the host's IP address, or the name itself if it does not resolve."""
    with contextlib.suppress(OSError, UnicodeError):
        return socket.gethostbyname(host)
    return host


def is_same_host(one: str, other: str) -> bool:
    return one.lower() == other.lower() or bool(one and other and ip_of(one) == ip_of(other))
