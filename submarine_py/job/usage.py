"""What tasks and nodes use, and what a log gives."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class LogChunk:
    """The next bytes of one log file. A chunk can end in the middle of a line."""

    task: str
    file: str
    data: bytes


@dataclass(frozen=True, kw_only=True)
class GpuUsage:
    """Values that the driver does not give are None."""

    index: str
    percent: float | None
    memory_used_bytes: float | None
    memory_total_bytes: float | None


@dataclass(frozen=True, kw_only=True)
class TaskUsage:
    cores: float
    memory_bytes: int
    gpus: tuple[GpuUsage, ...] = ()


@dataclass(frozen=True, kw_only=True)
class NodeJob:
    """One application's share of a node. Amounts are by YARN's types: `memory-mb`, `vcores`, `yarn.io/gpu`."""

    name: str
    user: str
    queue: str | None
    application_id: str
    used: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    ip: str | None
    state: str
    """As YARN has it: RUNNING, UNHEALTHY, DECOMMISSIONING, LOST and so on."""
    labels: tuple[str, ...] = ()
    health_report: str = ""
    used: Mapping[str, int]
    total: Mapping[str, int]
    jobs: tuple[NodeJob, ...] = ()
