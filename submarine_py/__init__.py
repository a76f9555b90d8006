"""Run machine-learning training on Hadoop YARN. The names here are the public API; all else is private."""

from .client import Client
from .errors import ClusterUnavailable, InvalidInput, JobNotFound, NameInUse, SubmarineError, WaitTimeout
from .job.code_sync import CodeSync
from .job.docker import Mount
from .job.localization import Localization
from .job.model import EndRule, Job, Role
from .job.quicklink import Quicklink
from .job.resources import Resources
from .job.schedule import ConcurrencyPolicy, Schedule, ScheduledRun, ScheduleStatus
from .job.status import Event, Finding, JobStatus, Pruned, Reason, State, TaskStatus
from .job.usage import GpuUsage, LogChunk, Node, NodeJob, TaskUsage
from .version import __version__ as __version__

__all__ = [
    "Client",
    "ClusterUnavailable",
    "CodeSync",
    "ConcurrencyPolicy",
    "EndRule",
    "Event",
    "Finding",
    "GpuUsage",
    "InvalidInput",
    "Job",
    "JobNotFound",
    "JobStatus",
    "Localization",
    "LogChunk",
    "Mount",
    "NameInUse",
    "Node",
    "NodeJob",
    "Pruned",
    "Quicklink",
    "Reason",
    "Resources",
    "Role",
    "Schedule",
    "ScheduleStatus",
    "ScheduledRun",
    "State",
    "SubmarineError",
    "TaskStatus",
    "TaskUsage",
    "WaitTimeout",
]
