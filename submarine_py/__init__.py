"""Run machine-learning training on Hadoop YARN. The names here are the public API; all else is private."""

from .version import __version__ as __version__

# The names are imported at their first use, so that the command can handle Ctrl-C before the slow imports.
TYPE_CHECKING = False
if TYPE_CHECKING:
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
else:
    _JOB_MODULES = (
        "code_sync",
        "docker",
        "localization",
        "model",
        "quicklink",
        "resources",
        "schedule",
        "status",
        "usage",
    )

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in __all__:
            for module in ("errors", *(f"job.{each}" for each in _JOB_MODULES), "client"):
                if value := getattr(import_module(f"{__name__}.{module}"), name, None):
                    return globals().setdefault(name, value)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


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
