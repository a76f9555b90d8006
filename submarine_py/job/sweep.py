"""A command that is run once for each set of parameters, and what became of each such trial."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from ..common.protocol import Reason, TrialState
from ..errors import InvalidInput
from . import placeholders, values
from .fields import convert_fields
from .search_space import Range, is_switch, parse_values, random_trials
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
    metric: str | None = None
    """The number in a trial's metrics.json or metrics.jsonl that is its score. It needs a `goal`."""
    goal: Literal["min", "max"] | None = None
    early_stop: Literal["asha"] | None = None
    """Stops the trials whose score, by the `step` in their metrics.jsonl, is not among the best third."""
    min_steps: float | None = None
    """The first step at which a trial may be stopped. The default is the first reported, or `total_steps` / 27."""

    @classmethod
    def random(
        cls, parameters: Mapping[str, Iterable[object] | str], max_trials: int, seed: int = 0, **options: Any
    ) -> Self:
        """Different random trials. A parameter is a list, `uniform(A,B)`, `loguniform(A,B)` or `randint(A,B)`."""
        if not isinstance(parameters, Mapping):
            raise values.UnusableValue("The parameters must be a dict, with a list or a range for each.")
        if (count := values.whole_number(max_trials, "max_trials")) < 1:
            raise InvalidInput("--max-trials must be 1 or more.")
        check_size(count, count * len(parameters))
        space = {
            name: Range.parse(name, each) if isinstance(each, str) else [_value(v, name) for v in _listed(name, each)]
            for name, each in parameters.items()
        }
        return cls(
            trials=list(within_limits(random_trials(space, count, values.whole_number(seed, "seed")))), **options
        )

    @classmethod
    def grid(cls, parameters: Mapping[str, Iterable[object]], **options: Any) -> Self:
        """A trial for every combination of values. The last parameter changes fastest."""
        if not isinstance(parameters, Mapping) or not all(map(values.is_list, parameters.values())):
            raise values.UnusableValue("A grid must be a dict with a list of values for each parameter.")
        check_parameter_count(len(parameters))
        lists, count = dict[str, list[Any]](), 1
        for name, each in parameters.items():
            lists[name] = _listed(name, each)
            count *= len(lists[name])
            check_size(count, 0)
        check_size(count, count * len(lists))
        return cls(trials=[dict(zip(lists, row, strict=True)) for row in itertools.product(*lists.values())], **options)

    @classmethod
    def read(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """A trial for each row of a CSV file with a header, or of a JSON-lines file."""
        from .trials_file import read_trials

        return cls(trials=read_trials(values.text(path, "The path")), **options)

    @staticmethod
    def parse_values(name: str, text: str) -> list[str] | str:
        """A parameter's values as `--param` writes them. A range stays a text."""
        return parse_values(name, text)

    @property
    def names(self) -> list[str]:
        return list(self.trials[0])

    @property
    def switches(self) -> list[str]:
        """The parameters whose values are flags or empty. An empty one is then no word at all."""
        return [name for name in self.names if is_switch(list({trial[name] for trial in self.trials}))]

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
        if bool(self.metric) != bool(self.goal):
            raise InvalidInput("--metric NAME and --goal min|max go together. Give both.")
        if self.early_stop and not self.metric:
            raise InvalidInput("--early-stop needs --metric NAME and --goal min|max.")
        if self.min_steps is not None and not (self.early_stop and 0 < self.min_steps < math.inf):
            raise InvalidInput("--min-steps needs --early-stop, and must be above 0.")


def _listed(name: str, each: Iterable[object]) -> list[object]:
    if not values.is_list(each):
        raise values.UnusableValue(f"The parameter {name} must have a list of values.")
    # A range or a generator may be endless.
    if not (found := list(itertools.islice(each, MAX_TRIALS + 1))):
        raise InvalidInput(f"The parameter {name} has no values. Give it one or more.")
    check_size(len(found), 0)
    return found


def _check_names(names: Sequence[str]) -> None:
    check_name_sizes(names)
    by_variable: dict[str, str] = {}
    for name in names:
        if not re.fullmatch(placeholders.PARAMETER_NAME, name):
            raise InvalidInput(
                f"{name[:50]!r} cannot name a parameter. Use letters, digits and . _ -, and start with a letter. "
                "In a file of trials, remove any line above the header."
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
    rank: int | None = None
    """Its place by the sweep's metric, from 1. Trials that succeeded come first, and NaN is the worst score."""
