"""What decides which compiled packages the nodes can run."""

import re
from typing import NamedTuple, Self

MACHINES = ("x86_64", "aarch64")
OLDEST_GLIBC = "2.17"
_TEXT = re.compile(rf"({'|'.join(MACHINES)}),glibc=(2\.\d{{1,3}})(?:,driver=(\d{{1,4}}(?:\.\d+)*))?")
# Each major version of CUDA, with the first NVIDIA driver that runs it.
_FIRST_DRIVERS = {13: 580, 12: 525, 11: 450, 10: 410}


def as_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


class Platform(NamedTuple):
    machine: str
    glibc: str
    driver: str = ""
    """The version of NVIDIA's driver, if that is known."""

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _TEXT.fullmatch("".join(text.lower().split()))
        if not match or as_numbers(match[2]) < as_numbers(OLDEST_GLIBC):
            raise ValueError(text)
        return cls(match[1], match[2], match[3] or "")

    @property
    def cuda(self) -> int | None:
        """The newest major version of CUDA that the driver runs."""
        fitting = (cuda for cuda, first in _FIRST_DRIVERS.items() if as_numbers(self.driver) >= (first,))
        return next(fitting, None)

    def __str__(self) -> str:
        return f"{self.machine} with glibc {self.glibc}"
