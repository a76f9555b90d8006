"""A job's tasks that are alike, and how they count towards its end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Self

from ..errors import InvalidInput
from . import values
from .docker import Mount
from .fields import Word, convert_fields
from .localization import Localization
from .names import check_name
from .resources import Resources


class EndRule(StrEnum):
    """How a role's tasks count towards the job's end."""

    AWAITED = "awaited"
    """Must exit 0."""
    TRAILING = "trailing"
    """Must not fail, but may never exit: stopped a grace period after the awaited tasks are done."""
    SERVED = "served"
    """Stopped once the others are done; fails the job if it fails first."""
    SIDECAR = "sidecar"
    """Never delays or fails the job. Alone in a job, it runs until it is stopped."""


@dataclass(frozen=True, kw_only=True)
class Role:
    """Tasks that are alike. `env`, `files` and `mounts` add to the job's, and `image` replaces it."""

    name: str
    command: Annotated[str, values.command] = field(repr=False)
    resources: Resources
    replicas: int = 1
    end_rule: EndRule = EndRule.AWAITED
    env: Mapping[str, Word] = field(default_factory=dict, repr=False)
    files: Sequence[Localization] = field(default=(), repr=False)
    image: str | None = None
    mounts: Sequence[Mount] = ()

    @classmethod
    def tensorboard(cls, *, resources: Resources | None = None, image: str | None = None) -> Self:
        """TensorBoard on the job's outputs or, as a job's only role, on those of all the user's jobs."""
        return cls(
            name="tensorboard",
            command='tensorboard --logdir "$SUBMARINE_OUTPUT_DIR" --host "$SUBMARINE_HOST" --port "$SUBMARINE_PORT"',
            resources=resources or Resources(memory_mb=4096),
            end_rule=EndRule.SIDECAR,
            image=image,
        )

    @property
    def is_tensorboard(self) -> bool:
        return self.name == "tensorboard" and self.end_rule == EndRule.SIDECAR

    def __post_init__(self) -> None:
        convert_fields(Role, self)
        check_name(self.name, "role")
        if self.replicas < 1:
            raise InvalidInput(f"The role {self.name} needs at least 1 task, not {self.replicas}.")
        if not self.command.strip():
            raise InvalidInput(f"The role {self.name} needs a command, such as python train.py.")
