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

# Debian's, Red Hat's, SUSE's and Alpine's.
_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_SIOCGIFADDR = 0x8915
_TRIES = 100


def system_bundle() -> Optional[str]:
    """The machine's own, in which sites put their authority."""
    return next(filter(os.path.isfile, (os.environ.get("SSL_CERT_FILE", ""), *_BUNDLES)), None)


def allow_home_made(context: ssl.SSLContext) -> None:
    """Python 3.13 demands extensions that many sites' certificates lack. The chain and the name are still checked."""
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
    """Each is HOST:PORT, with a name or a number for the host."""
    (host, _, port), (other_host, _, other_port) = one.rpartition(":"), other.rpartition(":")
    with contextlib.suppress(OSError, UnicodeError):
        return port.isdigit() and port == other_port and socket.gethostbyname(host) == socket.gethostbyname(other_host)
    return False


def interface_of(address: str) -> str:
    """The name of the network interface that has the `ip:port` address; empty if none has it as its first."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                if socket.inet_ntoa(answer[20:24]) == address.rpartition(":")[0]:
                    return name
    return ""


class HeldPort:
    """Bound until the command starts, so that the kernel gives it to nobody else."""

    def __init__(self, preferred: int = 0) -> None:
        for wanted in itertools.chain([preferred], itertools.repeat(0, _TRIES)):
            self._holder, self._claim = socket.socket(), socket.socket(socket.AF_UNIX)
            with contextlib.suppress(OSError):
                self._holder.bind(("", wanted))
                self.number: int = self._holder.getsockname()[1]
                # Keeps other agents from it for good, also while the command has not bound it yet.
                self._claim.bind(f"\0submarine-port-{self.number}")
                return
        raise OSError("the node has no free port")

    def hand_over(self) -> None:
        """A server that does not set SO_REUSEADDR, such as XGBoost's tracker, could not bind it otherwise."""
        self._holder.close()
