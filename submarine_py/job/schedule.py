"""A job that runs again and again, and what a caller learns about it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from ..common.protocol import State
from ..errors import InvalidInput
from . import values
from .fields import convert_fields
from .model import Job

# YARN's 63 characters, less a dash and ten digits.
_LONGEST_NAME = 52
# A time outside this range cannot be shown in every time zone.
_EARLIEST, _LATEST = datetime(1, 1, 3), datetime(9999, 12, 29)


class ConcurrencyPolicy(StrEnum):
    """What happens when a run is due and an earlier one is still going."""

    ALLOW = "Allow"
    FORBID = "Forbid"
    """The new run starts once the earlier one has ended."""
    REPLACE = "Replace"
    """The earlier run is stopped first."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A job to run on a schedule. Each run is named NAME-UNIXSECONDS, after the job and the time it was due."""

    job: Job
    expression: str = ""
    """A cron expression: 5 fields, 6 with seconds first, or a name such as @daily."""
    after: str | None = None
    """In place of that, another schedule. This one runs once for each successful run of it."""
    timezone: Annotated[str, values.zone_name] | None = None
    """A time zone such as Europe/Berlin. The default is UTC."""
    concurrency_policy: ConcurrencyPolicy = ConcurrencyPolicy.ALLOW
    deadline: datetime | None = None
    """No run starts after it. With no offset, it is in the schedule's time zone."""
    history_limit: int = 10
    """How many finished runs keep their records. Outputs always stay."""
    suspended: bool = False

    def __post_init__(self) -> None:
        convert_fields(Schedule, self)
        if bool(self.expression.strip()) == bool(self.after):
            raise InvalidInput('Say when it runs, with either --schedule, such as "0 22 * * *", or --after SCHEDULE.')
        if self.job.after or self.job.key:
            raise InvalidInput(
                "A schedule's job takes no key, and waits for no job. A schedule can run after one other."
            )
        if len(self.job.name) > _LONGEST_NAME:
            raise InvalidInput(
                f"A schedule's name may have {_LONGEST_NAME} characters, since its runs add 11 and YARN allows 63. "
                f"Shorten it by {len(self.job.name) - _LONGEST_NAME}."
            )
        if self.deadline and not _EARLIEST <= self.deadline.replace(tzinfo=None) <= _LATEST:
            raise InvalidInput("The deadline must be between 0001-01-03 and 9999-12-29. For none, leave it out.")
        if self.history_limit < 0:
            raise InvalidInput(f"The history limit must be 0 or more, not {self.history_limit}.")


@dataclass(frozen=True, kw_only=True)
class ScheduledRun:
    """One run of a schedule. There is a job of this `name`, unless the submit itself failed."""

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
    """When up to three next runs are due, even while suspended. The first is in the past if it is overdue."""
    last_tick: float | None
    history: tuple[ScheduledRun, ...] = ()
    """Its runs, oldest first. This is empty in a list of schedules."""
    id: str = ""
    """An id that tells it from an earlier schedule of the same name."""
    after: str | None = None
    """The schedule that it follows. It then has no `expression` and no `next_runs`."""
    last_run: ScheduledRun | None = None
