"""What one task asks of the cluster, and the `memory=4G,vcores=2,gpu=1` grammar."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import ClassVar, Self

from ..errors import InvalidInput
from .fields import checked, convert_fields

GPU = "yarn.io/gpu"
_ALIASES = {"gpu": GPU, "fpga": "yarn.io/fpga"}
_MIB = 1024 * 1024
# As in YARN, G and GB are 1024 MiB too.
_MIB_PER_UNIT = {"k": Fraction(1, 1024), "m": Fraction(1), "g": Fraction(1024), "t": Fraction(_MIB)}
_QUANTITY = re.compile(r"(\d{1,19}(?:\.\d{1,19})?|\.\d{1,19})\s*([a-zA-Z]*)", re.ASCII)
_MEMORY_UNIT = re.compile(r"([kmgt])i?b?")
_TYPE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./-]*")
_LARGEST = 2**31 - 1
_EXAMPLE = "memory=4G,vcores=2,gpu=1"


@dataclass(frozen=True, kw_only=True)
class Resources:
    """The resources of one task. `other` maps YARN resource types, such as `yarn.io/gpu`, to counts."""

    GPU: ClassVar[str] = GPU
    """YARN's name for GPUs, in `other` and in a node's amounts."""

    memory_mb: int
    vcores: int = 1
    other: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        convert_fields(Resources, self)
        for name in self.other:
            if name.lower() in ("memory", "memory-mb", "vcores"):
                raise InvalidInput(f"{name} does not belong among the other resource types. Set memory_mb or vcores.")
        for name, amount in {"memory": self.memory_mb, "vcores": self.vcores, **self.other}.items():
            least = 0 if name in self.other else 1
            if not _TYPE_NAME.fullmatch(name):
                raise InvalidInput(f"{name!r} is not the name of a resource type. Example: {_EXAMPLE}")
            if not least <= amount <= _LARGEST:
                raise InvalidInput(f"{name} must be between {least} and {_LARGEST}, not {amount}.")

    @property
    def gpus(self) -> int:
        return self.other.get(GPU, 0)

    @property
    def amounts(self) -> dict[str, int]:
        """All the amounts, by YARN's names for the resource types."""
        return {"memory-mb": self.memory_mb, "vcores": self.vcores, **self.other}

    @classmethod
    @checked
    def parse(cls, text: str) -> Self:
        """Read a resource string such as `memory=4G,vcores=2,gpu=1`. The last of a repeated key wins."""
        pairs = [pair.strip() for pair in text.split(",")]
        while len(pairs) > 1 and not pairs[-1]:
            pairs.pop()
        amounts = dict(map(_parse_pair, pairs))
        if "memory" not in amounts:
            raise InvalidInput(f"{text!r} has no memory. Example: {_EXAMPLE}")
        memory_mb, vcores = amounts.pop("memory"), amounts.pop("vcores", 1)
        return cls(memory_mb=memory_mb, vcores=vcores, other={name: n for name, n in amounts.items() if n})

    def __str__(self) -> str:
        short = {full: alias for alias, full in _ALIASES.items()}
        other = "".join(f",{short.get(name, name)}={amount}" for name, amount in self.other.items())
        return f"memory={self.memory_mb}M,vcores={self.vcores}{other}"


def _parse_pair(pair: str) -> tuple[str, int]:
    key, _, value = (part.strip() for part in pair.partition("="))
    quantity = _QUANTITY.fullmatch(value)
    if not key or not quantity:
        raise InvalidInput(f"{pair!r} is not KEY=AMOUNT. Example: {_EXAMPLE}")
    amount, unit = Fraction(quantity[1]), quantity[2].lower()
    known = key.lower()
    if known in ("memory", "memory-mb"):
        return "memory", _mebibytes(pair, amount, unit or ("m" if known == "memory-mb" else ""))
    if known in ("cpu", "cpus", "vcore", "cores"):
        raise InvalidInput(f"{pair!r}: YARN calls processor cores vcores. Write vcores={value}.")
    if unit:
        raise InvalidInput(f"{pair!r}: {key} is a count and takes no unit.")
    if known == "vcores":
        return "vcores", math.ceil(amount)
    if amount.denominator != 1:
        raise InvalidInput(f"{pair!r}: {key} must be a whole number.")
    return _ALIASES.get(known, key), int(amount)


def _mebibytes(pair: str, amount: Fraction, unit: str) -> int:
    if not unit:
        if amount < _MIB:
            number = pair.partition("=")[2].strip()
            raise InvalidInput(
                f"{pair!r} has no unit, so it means bytes, which is less than 1 MiB. "
                f"Did you mean memory={number}{'M' if amount >= 128 else 'G'}?"
            )
        return int(amount // _MIB)
    prefix = _MEMORY_UNIT.fullmatch(unit)
    if not prefix:
        raise InvalidInput(f"{pair!r} has an unknown unit. Use M, G or T (Mi, Gi, MB and GB are the same).")
    return math.ceil(amount * _MIB_PER_UNIT[prefix[1]])
