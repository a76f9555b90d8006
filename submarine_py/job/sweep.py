"""A command that is run once for each set of parameters, and what became of each such trial."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from ..common.protocol import Reason, TrialState
from ..errors import InvalidInput
from . import placeholders, values
from .fields import convert_fields
from .trials_file import MAX_TRIALS, check_name_sizes, check_parameter_count, check_size, within_limits


def _value(value: object, name: str) -> str:
    """A parameter's value as text. True, False and None keep Python's spelling, since the user wrote them so."""
    return str(value) if value is None or isinstance(value, bool) else values.word(value, name)


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """A job's trials, which its workers take in turn. `%NAME%` in the command stands for a parameter."""

    trials: Sequence[Mapping[str, Annotated[str, _value]]] = field(repr=False)
    """Each trial's parameters. All trials have the same names."""
    fail_fast: bool = False
    trial_timeout: float | None = None

    @classmethod
    def grid(cls, parameters: Mapping[str, Iterable[object]], **options: Any) -> Self:
        """A trial for every combination of values. The last parameter changes fastest."""
        if not isinstance(parameters, Mapping) or not all(map(values.is_list, parameters.values())):
            raise values.UnusableValue("A grid must be a dict with a list of values for each parameter.")
        check_parameter_count(len(parameters))
        lists, count = dict[str, list[Any]](), 1
        for name, each in parameters.items():
            # A range or a generator may be endless.
            lists[name] = list(itertools.islice(each, MAX_TRIALS + 1))
            if not lists[name]:
                raise InvalidInput(f"The parameter {name} has no values. Give it one or more.")
            count *= len(lists[name])
            check_size(count, 0)
        check_size(count, count * len(lists))
        return cls(trials=[dict(zip(lists, row, strict=True)) for row in itertools.product(*lists.values())], **options)

    @classmethod
    def read(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """A trial for each row of a CSV file with a header, or of a JSON-lines file."""
        from .trials_file import read_trials

        return cls(trials=read_trials(values.text(path, "The path")), **options)

    @property
    def names(self) -> list[str]:
        return list(self.trials[0])

    def __post_init__(self) -> None:
        if values.is_list(self.trials):
            # Check the limits before the trials are copied, and again below, once numbers have become text.
            kind = tuple if isinstance(self.trials, tuple) else list
            object.__setattr__(self, "trials", kind(within_limits(self.trials)))
        convert_fields(Sweep, self)
        if not self.trials or not self.names:
            raise InvalidInput("A sweep needs at least one trial, and at least one parameter.")
        _check_names(self.names)
        for number, trial in enumerate(within_limits(self.trials), 1):
            if unshared := trial.keys() ^ self.trials[0].keys():
                raise InvalidInput(
                    f"Trials 1 and {number} differ in whether they have {min(unshared)[:50]}. Give it to all."
                )
        if not (self.trial_timeout is None or 0 < self.trial_timeout < math.inf):
            raise InvalidInput("The time limit of a trial must be above 0, and finite.")


def _check_names(names: Sequence[str]) -> None:
    check_name_sizes(names)
    by_variable: dict[str, str] = {}
    for name in names:
        if not re.fullmatch(placeholders.PARAMETER_NAME, name):
            raise InvalidInput(
                f"{name[:50]!r} cannot name a parameter. Use letters, digits and . _ -, and start with a letter."
            )
        if name.lower() in placeholders.PATHS:
            raise InvalidInput(f"%{name}% stands for one of the job's paths. Give the parameter another name.")
        if (other := by_variable.setdefault(placeholders.variable_of(name), name)) != name:
            raise InvalidInput(f"The parameter {name} is given twice, once as {other}. Keep one, or rename it.")


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One trial at one moment. Times are Unix seconds, and are those of its last start."""

    number: int
    """Its place in the sweep, from 1."""
    parameters: dict[str, str]
    state: TrialState
    metrics: dict[str, float] = field(default_factory=dict)
    """The numbers in its `metrics.json`. Those of an inner object are named OUTER.INNER."""
    metrics_error: str = ""
    reason: Reason | None = None
    message: str = ""
    exit_code: int | None = None
    attempts: int = 0
    started: float | None = None
    ended: float | None = None
    task: str | None = None
    node: str | None = None
    folder: str | None = None
    """Where its outputs are, in the job's checkpoint path."""
