"""Single values and names as users pass them, checked and turned into the plain types that are stored.

No message about a field or an argument repeats its value, which may be a secret.
"""

import contextlib
import math
import numbers
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import date, datetime, time, timedelta
from typing import Any

from ..common.protocol import role_of
from ..errors import InvalidInput

_NAME = re.compile(r"[a-z][a-z0-9-]{0,62}")
# The surrogates left out are how Python holds bytes that are not UTF-8.
_NEVER_IN_TEXT = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")
_URL_AS_PATH = re.compile(r"(?:hdfs|viewfs|s?webhdfs|https?|s3[an]?|gs|abfss?|wasbs?|ssh|git|rsync):/")
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def name_like(text: str) -> str:
    """A valid name that is made from the text, or an empty one if nothing of the text can be used."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).lstrip("-0123456789")[:63].rstrip("-")


def check_name(name: str, kind: str) -> None:
    if not is_name(name):
        raise InvalidInput(
            f"{name!r} is not a valid {kind} name. YARN allows up to 63 lower-case letters, digits and "
            f"dashes, starting with a letter, such as {name_like(name) or 'my-' + kind}."
        )


def match_task(job: str, tasks: Sequence[str], instance: str, containers: Mapping[str, str | None]) -> str | None:
    """The task that `instance` names, as `JOB-ROLE-INDEX`, `ROLE-INDEX`, a role of one task, or a container's id."""
    wanted = instance.strip().lower()
    for name in (wanted, wanted.removeprefix(f"{job}-")):
        of_role = [task for task in tasks if role_of(task) == name]
        if name in tasks or len(of_role) == 1:
            return name if name in tasks else of_role[0]
    return next((task for task, container in containers.items() if container == wanted), None)


class UnusableValue(InvalidInput, TypeError):
    """A field or an argument was given something that cannot stand for its type."""


def refusal(value: object, name: str, expected: str) -> UnusableValue:
    given = "None" if value is None else f"the {type(value).__name__} that was given"
    return UnusableValue(f"{name} must be {expected}, and {given} is not.")


def text(value: object, name: str, expected: str = "text") -> str:
    if isinstance(value, os.PathLike):
        value = os.fsdecode(value)
        if _URL_AS_PATH.match(value):
            raise UnusableValue(f"{name} is a URL in a Path, which drops one of its slashes. Give it as a str.")
    if not isinstance(value, str):
        raise refusal(value, name, expected)
    if _NEVER_IN_TEXT.search(value):
        raise UnusableValue(f"{name} has a NUL character, or half of a surrogate pair. Remove it.")
    # str() would give the member's name for some enums of strings.
    return str.__str__(value)


def word(value: object, name: str) -> str:
    """Text, a path or a number as text. True and False are refused, since programs spell them differently."""
    if isinstance(value, numbers.Number) and not isinstance(value, bool | complex):
        with contextlib.suppress(ValueError, TypeError):
            return str(int(value) if isinstance(value, numbers.Integral) else value)
    return text(value, name, "text, a path or a number")


def command(value: object, name: str) -> str:
    if isinstance(value, str):
        return text(value, name)
    if not is_list(value) or isinstance(value, Set):
        raise refusal(value, name, "a line for the shell, or a list of words")
    words: Any = value
    return shlex.join(word(each, f"{name}[{index}]") for index, each in enumerate(words))


def is_list(value: object) -> bool:
    # An array of no dimensions only claims that it can be iterated.
    is_iterable = isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0
    return is_iterable and not isinstance(value, str | bytes | bytearray | Mapping | os.PathLike)


def whole_number(value: object, name: str) -> int:
    number = _number(value)
    if not (abs(number) < 2**53 and number.is_integer()):
        raise refusal(value, name, "a whole number of at most 15 digits")
    return int(number)


def count_or_text(value: object, name: str) -> str:
    return text(value, name) if isinstance(value, str) else str(whole_number(value, name))


def seconds(value: object, name: str) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else _number(value)
    if math.isnan(number):
        raise refusal(value, name, "a number of seconds, or a timedelta")
    return value if type(value) is int else number


def parse_duration(duration: str) -> float:
    """The seconds in a duration such as `30s`, `2h22m` or `1.5d`. Only `0` needs no unit."""
    plain = text(duration, "A duration").strip().lower()
    if plain != "0" and not re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?[smhd])+", plain):
        raise InvalidInput(f"{duration!r} is not a duration. Write it with units, such as 30s, 2h22m or 7d.")
    return sum(float(amount) * _SECONDS_PER_UNIT[unit] for amount, unit in re.findall(r"([0-9.]+)([smhd])", plain))


def switch(value: object, name: str) -> bool:
    # NumPy's booleans are no kind of number.
    is_numpy = getattr(value, "dtype", None) == "bool" and getattr(value, "ndim", None) == 0
    if not (value is None or is_numpy or (isinstance(value, numbers.Integral) and int(value) in (0, 1))):
        raise refusal(value, name, "True or False")
    return bool(value)


def moment(value: object, name: str) -> datetime:
    """A datetime, a date or ISO text as a datetime. A date alone means the start of that day."""
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(value.strip().upper())
    raise refusal(value, name, "a datetime, a date, or text such as 2027-06-30T18:00:00Z")


def zone_name(value: object, name: str) -> str:
    """The name of a time zone that is given as text or as a `ZoneInfo`."""
    return text(getattr(value, "key", value), name, "a ZoneInfo, or a name such as Europe/Berlin")


def _number(value: Any) -> float:
    """The value as a float, or NaN if it is not a number."""
    if isinstance(value, numbers.Number | str) and not isinstance(value, bool | complex):
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            return float(value)  # type: ignore[arg-type]
    return math.nan


def run_name(value: object, name: str) -> str:
    """A run as a caller names it: in text, or by its status."""
    if hasattr(value, "run_id") and hasattr(value, "name"):
        return f"{value.name}/{value.run_id}".rstrip("/")
    return text(value, name, "a job's name or status").strip()


def trial_name(value: object, name: str) -> int | str:
    return "best" if isinstance(value, str) and value.lower() == "best" else whole_number(value, name)
