"""How a runtime gives access to a run's log files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..common.protocol import TaskState
from ..common.protocol.launch_faults import Fault
from ..store import Record
from .report import Report

APPLICATION_MASTER = "application-master"
"""The name that means the job's master, where a task's name is expected."""


@dataclass(frozen=True)
class LogFile:
    size: int
    read: Callable[[int], Iterator[bytes]]
    """Reads from an offset to the end, which may by then lie past `size`."""


class LogFiles(ABC):
    master_files: tuple[str, ...]

    @abstractmethod
    def find(self, task: str, known: TaskState | None, name: str) -> LogFile | None:
        """Return a task's log file, if it exists yet. `known` is what the coordinator knew of the task."""

    @abstractmethod
    def find_failure_cause(self, record: Record, report: Report) -> Fault | None:
        """What the report and the logs say of a failure that no agent could see."""

    def tasks(self) -> list[str]:
        """The names of the tasks, for an application that has no record."""
        return []

    def may_still_come(self) -> bool:
        """Whether files of an ended run may be on their way from one place to another."""
        return False

    def why_missing(self) -> str:
        return ""
