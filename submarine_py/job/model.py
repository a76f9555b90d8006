"""The one job model. Every command dialect translates into it."""

from dataclasses import dataclass

from .checks import check_job
from .description import JobDescription
from .fields import convert_fields
from .frameworks import DEFAULT_FRAMEWORK, FRAMEWORKS
from .role import Role


@dataclass(frozen=True, kw_only=True)
class Job(JobDescription):
    """A job to submit. Task 0 of its first role is the chief. Options left at None take the site's value."""

    framework: str = DEFAULT_FRAMEWORK

    def __post_init__(self) -> None:
        convert_fields(Job, self)
        check_job(self)

    def takes_shard(self, role: Role) -> bool:
        return FRAMEWORKS[self.framework].takes_shard(role)

    @property
    def is_tensorboard_only(self) -> bool:
        return not self.saves_outputs
