"""A job that runs again and again, and what a caller learns about it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from ..errors import InvalidInput
from .model import Job
from .status import State

# YARN's 63 characters, less a dash and ten digits.
_LONGEST_NAME = 52


class ConcurrencyPolicy(StrEnum):
    """What happens when a run is due and an earlier one is still going."""

    ALLOW = "Allow"
    FORBID = "Forbid"
    """The new run starts once the earlier one has ended."""
    REPLACE = "Replace"
    """The earlier run is stopped first."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """It has its job's name. Each run is that job, named NAME-UNIXSECONDS for the time at which it was due."""

    job: Job
    expression: str
    """5 fields, 6 with seconds first, or an @ name."""
    timezone: str | None = None
    """Such as Europe/Berlin. UTC by default."""
    concurrency_policy: ConcurrencyPolicy = ConcurrencyPolicy.ALLOW
    deadline: datetime | None = None
    """No run starts after it. With no offset, it is in the schedule's time zone."""
    history_limit: int = 10
    """How many finished runs keep their records. Outputs always stay."""
    suspended: bool = False

    def __post_init__(self) -> None:
        if len(self.job.name) > _LONGEST_NAME:
            raise InvalidInput(
                f"A schedule's name may have {_LONGEST_NAME} characters, since its runs add 11 and YARN allows 63. "
                f"Shorten it by {len(self.job.name) - _LONGEST_NAME}."
            )
        if self.concurrency_policy not in list(ConcurrencyPolicy):
            raise InvalidInput(
                f"Unknown concurrency policy {self.concurrency_policy!r}. Use one of: {', '.join(ConcurrencyPolicy)}."
            )
        if self.history_limit < 0:
            raise InvalidInput(f"The history limit must be 0 or more, not {self.history_limit}.")


@dataclass(frozen=True, kw_only=True)
class ScheduledRun:
    """`name` is a job's, unless the submit itself failed."""

    name: str
    state: State
    message: str
    due: float
    created: float
    ended: float | None = None


@dataclass(frozen=True, kw_only=True)
class ScheduleStatus:
    """A schedule at one moment. Times are Unix seconds."""

    name: str
    framework: str
    queue: str | None
    expression: str
    timezone: str
    concurrency_policy: ConcurrencyPolicy
    deadline: float | None
    history_limit: int
    suspended: bool
    created: float
    last_due: float | None
    """When the latest run was due."""
    next_runs: tuple[float, ...]
    """Up to three, also while suspended. The first is in the past if that run is overdue."""
    last_tick: float | None
    history: tuple[ScheduledRun, ...] = ()
    """Oldest first. A list of schedules leaves it out."""
    id: str = ""
    """Tells it from an earlier schedule of the same name."""
