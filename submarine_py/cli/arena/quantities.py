"""Kubernetes quantities, rounded up to YARN's whole vcores and MiB."""

import math
import re
from fractions import Fraction

import click

_QUANTITY = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}) ?([A-Za-z]*)")
_BYTES = {"": 1} | {f"{p}{i}": (1024 if i else 1000) ** n for n, p in enumerate("KMGT", 1) for i in ("", "I")}
_MIB = 1024 * 1024


def vcores(text: str) -> int:
    match = _QUANTITY.fullmatch(text.strip())
    if not match or match[2] not in ("", "m") or not Fraction(match[1]):
        raise click.BadParameter(f"{text!r} is not an amount of processor cores. Write 2, 0.5 or 500m.")
    return math.ceil(Fraction(match[1]) / (1000 if match[2] else 1))


def mebibytes(text: str) -> int:
    match = _QUANTITY.fullmatch(text.strip())
    unit = match[2].upper().removesuffix("B") if match else None
    # To Kubernetes a small m is a thousandth of a byte, which nobody means.
    if not match or unit not in _BYTES or match[2] == "m":
        raise click.BadParameter(f"{text!r} is not an amount of memory. Write 4Gi or 512Mi.")
    size = Fraction(match[1]) * _BYTES[unit]
    if size < _MIB:
        raise click.BadParameter(f"{text!r} is less than 1 MiB. Add a unit, as in 4Gi or 512Mi.")
    return math.ceil(size / _MIB)
