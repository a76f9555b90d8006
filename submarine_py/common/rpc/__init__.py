"""Hadoop RPC, and the two protocols of an ApplicationMaster. Every call blocks, and has a timeout."""

from .connection import AttemptEnded, RpcError
from .master_protocol import ApplicationMasterClient, container_tokens
from .records import Allocation, Container, ContainerStatus, LaunchContext, LocalResource, ResourceRequest
