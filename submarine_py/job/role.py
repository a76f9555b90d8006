"""A role, which is a group of a job's tasks that are alike, and a link to a web page that a task serves."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from ..common.protocol import EndRule, OutputMode
from ..errors import InvalidInput
from . import values
from .docker import Mount
from .fields import Word, checked, convert_fields
from .localization import Localization
from .resources import Resources
from .secrets import mask_text
from .values import check_name

_QUICKLINK = re.compile(r"([\w][\w .-]*)=(https?)://([a-z][a-z0-9-]*-\d+):(\d{1,5})/?")
TENSORBOARD_LINK = "TensorBoard"
_UNSET: Any = object()
_DEFAULTS = {"outputs": OutputMode.SAVE, "gets_code": True, "link": None, "port": 0}


@dataclass(frozen=True)
class Quicklink:
    label: str
    task: str
    port: int
    scheme: str = "http"

    def __post_init__(self) -> None:
        convert_fields(Quicklink, self)
        text = f"{self.label}={self.scheme}://{self.task}:{self.port}"
        if not _QUICKLINK.fullmatch(text) or not 0 < self.port < 65536:
            raise _not_a_link(text)

    @classmethod
    @checked
    def parse(cls, text: str) -> Self:
        if not (match := _QUICKLINK.fullmatch(text.strip())):
            raise _not_a_link(text)
        return cls(match[1], match[3], int(match[4]), match[2])


def _not_a_link(text: str) -> InvalidInput:
    return InvalidInput(f"{mask_text(text)!r} is not LABEL=http://TASK:PORT, such as Notebook=http://master-0:8888.")


def defaults_for(name: str, end_rule: str) -> dict[str, Any]:
    """The `outputs`, `gets_code`, `link` and `port` of a role that sets none of the four."""
    if name == "tensorboard":
        sidecar = {"outputs": OutputMode.EVENTS, "gets_code": False} if end_rule == EndRule.SIDECAR else {}
        return _DEFAULTS | sidecar | {"link": TENSORBOARD_LINK, "port": 6006}
    return _DEFAULTS | ({"outputs": OutputMode.FOLLOW} if name == "evaluator" else {})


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
    outputs: OutputMode = _UNSET
    gets_code: bool = _UNSET
    """Whether its tasks get the job's synced code, working directory and log folder."""
    link: str | None = _UNSET
    """A label under which the status shows the address of task 0's $SUBMARINE_PORT."""
    port: int = _UNSET
    """The number to give $SUBMARINE_PORT, if that port is free."""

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
        return self.outputs == OutputMode.EVENTS

    def __post_init__(self) -> None:
        unset = [name for name in _DEFAULTS if getattr(self, name) is _UNSET]
        vars(self).update((name, _DEFAULTS[name]) for name in unset)
        convert_fields(Role, self)
        check_name(self.name, "role")
        if len(unset) == len(_DEFAULTS):
            vars(self).update(defaults_for(self.name, self.end_rule))
        if not 0 <= self.port < 65536:
            raise InvalidInput(f"The port of the role {self.name} must be between 0 and 65535, not {self.port}.")
        if self.link is not None:
            Quicklink(self.link, f"{self.name}-0", 1)  # Checks the label, which can reach YARN.
        if self.replicas < 1:
            raise InvalidInput(f"The role {self.name} needs at least 1 task, not {self.replicas}.")
        if not self.command.strip():
            raise InvalidInput(f"The role {self.name} needs a command, such as python train.py.")
