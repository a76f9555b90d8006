"""A real Hadoop cluster for tests. See docs/contributing/test-cluster.md."""

from .cluster import Cluster
from .errors import ClusterError
from .variation import Variation

__all__ = ["Cluster", "ClusterError", "Variation"]
