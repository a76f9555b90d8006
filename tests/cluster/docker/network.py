"""A network namespace with no route out, kept alive by one idle process."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

from ..errors import ClusterError
from ..processes import Background, parent_of
from ..tools import require, run

# From a range reserved for documentation, so it is nobody's address outside the namespace.
ADDRESS = "198.51.100.1"
BRIDGE = "cluster0"
CLONE_NEWNET = 0x40000000
OWN_NAMESPACE = Path("/proc/thread-self/ns/net")


class PrivateNetwork:
    def __init__(self, folder: Path) -> None:
        self._holder = Background(folder, "network")

    def create(self) -> None:
        ip = require("ip", "iproute2")
        self._holder.start([require("unshare", "util-linux"), "--net", "sleep", "infinity"])
        self._holder.wait_until(self._is_apart, 20)
        with self.inside():
            run(ip, "link", "set", "lo", "up")
            run(ip, "link", "add", "name", BRIDGE, "type", "bridge")
            run(ip, "address", "add", f"{ADDRESS}/24", "dev", BRIDGE)
            # Without an address of its own, a bridge takes that of a container and changes as they go.
            run(ip, "link", "set", BRIDGE, "address", "02:00:00:00:00:01", "up")

    @property
    def path(self) -> Path:
        return Path(f"/proc/{self._holder_pid()}/ns/net")

    def inside(self) -> contextlib.AbstractContextManager[None]:
        return _entered(self.path)

    def outside(self) -> contextlib.AbstractContextManager[None]:
        """The network that the cluster was started from, where the holder's reaper still is."""
        return _entered(Path(f"/proc/{parent_of(self._holder_pid())}/ns/net"))

    def _holder_pid(self) -> int:
        if pid := self._holder.pid:
            return pid
        raise ClusterError("The cluster's network namespace is gone. Start the cluster again.")

    def _is_apart(self) -> bool:
        try:
            return not self.path.samefile(OWN_NAMESPACE)
        except (OSError, ClusterError):  # The holder has died, and its log will say why.
            return False


@contextlib.contextmanager
def _entered(namespace: Path) -> Iterator[None]:
    with OWN_NAMESPACE.open("rb") as before, namespace.open("rb") as target:
        _setns(target.fileno())
        try:
            yield
        finally:
            _setns(before.fileno())


def _setns(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET):
        raise ClusterError(f"Cannot change network namespace: {os.strerror(ctypes.get_errno())}")
