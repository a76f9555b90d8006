"""The values that a parameter can take, as `--param` writes them, and random trials from them."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from ..errors import InvalidInput

_RANGE = re.compile(r"\s*(uniform|log_?uniform|randint)\s*\(", re.IGNORECASE)
_QUOTED_VALUE = re.compile(r'\s*"((?:[^"]|"")*+)"\s*(?=,|\Z)')
# Inside brackets, a quoted text may have brackets of its own.
_PIECE = re.compile(r"""[^][(){},"']++|"(?:[^"\\]|\\.)*+"|(?<![\w'])'[^']*+'|.""", re.DOTALL)
_STARTS_QUOTED = re.compile(r'\s*"')
_FLAG = re.compile(r"--?[A-Za-z].*", re.DOTALL)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_DIGITS = 6


@dataclass(frozen=True)
class Range:
    """Both ends belong to it."""

    kind: str
    low: float
    high: float

    @classmethod
    def parse(cls, name: str, text: str) -> Self:
        start = _RANGE.match(text)
        kind = start[1].lower().replace("_", "") if start else ""
        try:
            if not start or not text.rstrip().endswith(")"):
                raise ValueError
            low, high = map(int if kind == "randint" else float, text.rstrip()[start.end() : -1].split(","))
            if not math.isfinite(high - low):
                raise ValueError
        except (ValueError, OverflowError):
            raise InvalidInput(
                f"The range of {name} must be alone, and be uniform(A,B), loguniform(A,B) or, with whole numbers, "
                "randint(A,B). For a value of that spelling, put it in double quotes."
            ) from None
        if low >= high:
            fault = "empty" if low == high else "upside down"
            raise InvalidInput(f"The range of {name} is {fault}. Give its lower end first, and then a higher one.")
        if kind == "loguniform" and low <= 0:
            raise InvalidInput(f"The range of {name} is logarithmic, so both its ends must be above 0.")
        return cls(kind, low, high)

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.kind == "randint" else math.inf

    def pick(self, chance: int) -> str:
        """`chance` is a random number of 256 bits."""
        low, high, share = self.low, self.high, chance / 2**256
        if self.kind == "randint":
            return str(int(low) + chance % int(self.size))
        is_plain = self.kind == "uniform"
        value = (
            low + share * (high - low) if is_plain else math.exp((1 - share) * math.log(low) + share * math.log(high))
        )
        # A narrow range needs more digits.
        digits = _DIGITS + max(0, round(math.log10(max(abs(low), abs(high)) / (high - low))))
        return repr(min(max(float(f"{value:.{digits}g}"), low), high))


def parse_values(name: str, text: str) -> list[str] | str:
    """Splits a list at the commas outside quotes and brackets. The text of a range is returned whole."""
    if _RANGE.match(text):
        return text
    if not text.strip():
        raise InvalidInput(f"The parameter {name} has no values. Give it one or more.")
    found, bare, position = [], [], 0
    while position <= len(text):
        if quoted := _QUOTED_VALUE.match(text, position):
            value, end = quoted[1].replace('""', '"'), quoted.end()
        else:
            bare.append(value := text[position : (end := _end_of_value(name, text, position))])
        found.append(value.strip())
        position = end + 1
    for value in filter(_RANGE.match, bare):
        Range.parse(name, f"{value},")
    if "" in map(str.strip, bare) and not is_switch(found):
        raise InvalidInput(f'The parameter {name} has an empty value. Remove the comma, or write "" for it.')
    return found


def _end_of_value(name: str, text: str, position: int) -> int:
    if _STARTS_QUOTED.match(text, position):
        raise InvalidInput(f"The values of {name} have a stray quote. Quote them as in CSV.")
    awaited, last = list[str](), len(text.rstrip())
    while position < len(text) and (awaited or text[position] != ","):
        token = _PIECE.match(text, position) if awaited else None
        piece = token[0] if token else text[position]
        if piece in _CLOSING:
            awaited.append(_CLOSING[piece])
        elif awaited and piece == awaited[-1]:
            awaited.pop()
        elif piece in "\r\n" and not awaited and position < last:
            raise InvalidInput(f"The values of {name} have a stray line end. Quote them as in CSV.")
        position += len(piece)
    if awaited:
        raise InvalidInput(f"A value of {name} lacks its {awaited[-1]}. Add that, or put the value in double quotes.")
    return position


def is_switch(values: Sequence[str]) -> bool:
    """Whether the values are flags and nothing, as for a flag that is on in some trials and off in others."""
    return any(values) and not all(values) and all(_FLAG.fullmatch(value) for value in values if value)


def random_trials(space: Mapping[str, Sequence[str] | Range], count: int, seed: int) -> Iterator[dict[str, str]]:
    """Yields up to `count` different trials. A larger count gives the same ones first, in any release."""
    sizes = (each.size if isinstance(each, Range) else len(set(each)) for each in space.values())
    count, seen = int(min(count, math.prod(min(size, count) for size in sizes))), set[tuple[str, ...]]()
    # A range of a few floating-point numbers may have fewer values than that.
    for draw in range(50 * count):
        trial = {name: _pick(each, f"{seed} {draw} {name.lower()}") for name, each in space.items()}
        if (row := tuple(trial.values())) not in seen:
            seen.add(row)
            yield trial
        if len(seen) == count:
            return


def _pick(choices: Sequence[str] | Range, source: str) -> str:
    chance = int.from_bytes(hashlib.sha256(source.encode(errors="replace")).digest())
    return choices.pick(chance) if isinstance(choices, Range) else choices[chance % len(choices)]
