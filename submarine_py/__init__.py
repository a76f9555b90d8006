"""Run machine-learning training on Hadoop YARN. The names in `__all__` are the public API; all else is private."""

from .version import __version__ as __version__

# The names are imported at their first use, so that the command can handle Ctrl-C before the slow imports.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .client import Client
    from .common.protocol import EndRule, OutputMode, Reason, State, TrialState
    from .errors import *
    from .job import *
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module in ("errors", "common.protocol", "job", "client") if name in __all__ else ():
            if value := getattr(import_module(f"{__name__}.{module}"), name, None):
                return globals().setdefault(name, value)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "DEFAULT_FRAMEWORK",
    "FRAMEWORKS",
    "PLAIN_FRAMEWORK",
    "Attempt",
    "Client",
    "ClusterUnavailable",
    "CodeSync",
    "ConcurrencyPolicy",
    "Copied",
    "Data",
    "DiskUse",
    "EndRule",
    "Environment",
    "Event",
    "ExecutorBroken",
    "FileInfo",
    "FileMap",
    "Finding",
    "Framework",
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
    "OutputMode",
    "Pruned",
    "Quicklink",
    "Reason",
    "Removed",
    "Resources",
    "Role",
    "Schedule",
    "ScheduleStatus",
    "ScheduledRun",
    "StackGroup",
    "Stacks",
    "State",
    "SubmarineError",
    "Sweep",
    "TaskStatus",
    "TaskUsage",
    "Trial",
    "TrialCounts",
    "TrialState",
    "WaitTimeout",
    "parse_duration",
]
