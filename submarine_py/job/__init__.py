"""The job model, its grammars, and what callers learn about jobs. No network."""

from .data import Data
from .docker import Mount
from .file_map import FileMap
from .frameworks import DEFAULT_FRAMEWORK, FRAMEWORKS, PLAIN_FRAMEWORK
from .frameworks.base import Framework
from .localization import CodeSync, Localization, is_url
from .model import Job
from .resources import GPU, Resources
from .role import Quicklink, Role
from .schedule import ConcurrencyPolicy, Schedule, ScheduledRun, ScheduleStatus
from .secrets import mask_text
from .status import (
    Attempt,
    Copied,
    DiskUse,
    Environment,
    Event,
    FileInfo,
    Finding,
    GpuUsage,
    JobStatus,
    LogChunk,
    Node,
    NodeJob,
    Pruned,
    Removed,
    StackGroup,
    Stacks,
    TaskStatus,
    TaskUsage,
    TrialCounts,
)
from .sweep import Sweep, Trial
from .values import is_name, parse_duration
