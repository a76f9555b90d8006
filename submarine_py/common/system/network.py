"""This machine's addresses and ports, and the certificate authorities that it trusts."""

import contextlib
import fcntl
import itertools
import os
import socket
import ssl
import struct
from typing import Iterator, List, Optional
from urllib.parse import urlsplit

# The bundles of Debian, Red Hat, SUSE and Alpine.
_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_SIOCGIFADDR = 0x8915
_TRIES = 100


def system_bundle() -> Optional[str]:
    """Returns the machine's bundle of certificate authorities, to which sites add their own."""
    return next(filter(os.path.isfile, (os.environ.get("SSL_CERT_FILE", ""), *_BUNDLES)), None)


def allow_home_made(context: ssl.SSLContext) -> None:
    """Turns off Python 3.13's demand for extensions that many certificates lack. Chain and name are still checked."""
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT


def own_address(name_node_urls: List[str]) -> str:
    """The address by which this container reaches its node's name or, failing that, the NameNode.

    Asking for a route avoids `docker0`, and a host name that the node maps to loopback.
    """
    return next((ip for ip in _route_sources(name_node_urls) if not ip.startswith("127.")), "127.0.0.1")


def _route_sources(urls: List[str]) -> Iterator[str]:
    if not urls:
        return
    for host in filter(None, [os.environ.get("NM_HOST")] + [urlsplit(url).hostname for url in urls]):
        # Connecting a datagram socket sends nothing.
        with contextlib.suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((host, 9))
            yield probe.getsockname()[0]


def is_same_address(one: str, other: str) -> bool:
    """Whether two HOST:PORT addresses are the same. A host may be a name or an IP address."""
    (host, _, port), (other_host, _, other_port) = one.rpartition(":"), other.rpartition(":")
    with contextlib.suppress(OSError, UnicodeError):
        return port.isdigit() and port == other_port and socket.gethostbyname(host) == socket.gethostbyname(other_host)
    return False


def interface_of(address: str) -> str:
    """Returns the network interface whose first address is that of `ip:port`, or "" if there is none."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                if socket.inet_ntoa(answer[20:24]) == address.rpartition(":")[0]:
                    return name
    return ""


class HeldPort:
    """A free port that stays bound until the command starts, so that the kernel gives it to nobody else."""

    def __init__(self, preferred: int = 0) -> None:
        for wanted in itertools.chain([preferred], itertools.repeat(0, _TRIES)):
            self._holder, self._claim = socket.socket(), socket.socket(socket.AF_UNIX)
            with contextlib.suppress(OSError):
                self._holder.bind(("", wanted))
                self.number: int = self._holder.getsockname()[1]
                # This keeps other agents off the port, even between its release and the command's own bind.
                self._claim.bind(f"\0submarine-port-{self.number}")
                return
        raise OSError("the node has no free port")

    def hand_over(self) -> None:
        """Releases the port. A server without SO_REUSEADDR, such as XGBoost's tracker, could not bind it otherwise."""
        self._holder.close()
