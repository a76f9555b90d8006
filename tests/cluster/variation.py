from collections.abc import Mapping
from dataclasses import dataclass, field

from .errors import ClusterError


@dataclass(frozen=True)
class Variation:
    """How a cluster differs from the default one."""

    version: str = "3.4.2"
    settings: Mapping[str, str] = field(default_factory=dict)
    docker: bool = False
    services_api: bool = True
    kerberos: bool = False
    ha: bool = False
    tls: bool = False
    nodes: int = 1
    httpfs: bool = False
    kms: bool = False
    stock: bool = False
    """Hadoop's own defaults, where the usual cluster has values that make tests quick."""
    fair: bool = False
    hdfs_only: bool = False
    realm_of: str = ""
    """The folder of another cluster, whose KDC this one shares."""

    def __post_init__(self) -> None:
        # A copy in Hadoop's spelling, so that a variation equals itself after being saved and loaded.
        spelled = {
            key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in self.settings.items()
        }
        object.__setattr__(self, "settings", spelled)
        if self.nodes not in (1, 2, 3):
            raise ClusterError(f"A test cluster has 1 to 3 nodes, not {self.nodes!r}.")
        if self.docker and self.nodes > 1:
            raise ClusterError("Docker cannot be combined with several nodes.")
        if (self.httpfs or self.kms) and self.tls:
            raise ClusterError("Neither HttpFS nor the KMS can be combined with TLS.")
        if self.has_own_network and (self.kerberos or self.tls or self.needs_java_8):
            raise ClusterError(
                "Neither Docker nor several nodes can be combined with Kerberos, TLS or a Hadoop before 3.3."
            )

    @property
    def has_own_network(self) -> bool:
        return self.docker or self.nodes > 1

    @property
    def needs_java_8(self) -> bool:
        return self.version.startswith(("3.0.", "3.1.", "3.2."))

    def __hash__(self) -> int:
        return hash(frozenset((vars(self) | {"settings": frozenset(self.settings.items())}).items()))
