"""How large a sweep may be. The master holds all its trials."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from ..errors import InvalidInput

T = TypeVar("T")
MAX_TRIALS = 20_000
MAX_PARAMETERS = 1_000
MAX_NAME_CHARACTERS = 200
# Trials times parameters.
MAX_VALUES = 1_000_000
MAX_CHARACTERS = 16 * 2**20
MAX_TRIAL_CHARACTERS = 30_000


def within_limits(trials: Iterable[T]) -> Iterator[T]:
    """Refuses at the first trial that is too much, so the rest are never built."""
    values = characters = 0
    for count, trial in enumerate(trials, 1):
        row = trial.values() if isinstance(trial, Mapping) else ()
        check_parameter_count(len(row))
        size = sum(len(value) for value in row if isinstance(value, str))
        values, characters = values + len(row), characters + size
        check_size(count, values)
        if size > MAX_TRIAL_CHARACTERS or characters > MAX_CHARACTERS:
            raise InvalidInput(
                f"The parameters may have {MAX_TRIAL_CHARACTERS:,} characters for a trial, and {MAX_CHARACTERS:,} in "
                "all. Put long values in files, and give their names."
            )
        yield trial


def check_size(trials: int, values: int) -> None:
    if trials > MAX_TRIALS:
        raise InvalidInput(f"A sweep may have {MAX_TRIALS:,} trials, and this has more. Split it into several.")
    if values > MAX_VALUES:
        raise InvalidInput(
            f"A sweep may have {MAX_VALUES:,} values, which is its trials times its parameters. "
            "Split it, or put those that never change in the command."
        )


def check_parameter_count(count: int) -> None:
    if count > MAX_PARAMETERS:
        raise InvalidInput(
            f"A sweep may have {MAX_PARAMETERS:,} parameters. Put the rest in a file, and give its name."
        )


def check_name_sizes(names: Collection[str]) -> None:
    check_parameter_count(len(names))
    if any(len(name) > MAX_NAME_CHARACTERS for name in names):
        raise InvalidInput(f"A parameter's name may have {MAX_NAME_CHARACTERS} characters. Shorten it.")
