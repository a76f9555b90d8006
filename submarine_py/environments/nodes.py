"""What a job's nodes have, and the script that finds it out there."""

import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import settings
from ..errors import InvalidInput
from ..job.platform import Platform

OWN_PYTHON = '"${SUBMARINE_PYTHON:-python3}"'
_LOOK = (
    "import sys, importlib.util as u; print('python=%d.%d' % sys.version_info[:2]); "
    "print('has_modules=%d' % all(map(u.find_spec, sys.argv[1:])))"
)


class Nodes(NamedTuple):
    machine: str = ""
    glibc: str = ""
    driver: str = ""
    python: str = ""
    """The version of the Python that was asked about, if they have it."""
    has_modules: bool = False
    lack_python: bool = False
    """Whether the master or an agent finds no Python to run on."""
    time: float = 0

    @property
    def platform(self) -> Platform:
        try:
            return Platform.parse(f"{self.machine},glibc={self.glibc}")._replace(driver=self.driver)
        except ValueError:
            has = f"glibc {self.glibc}" if self.glibc else "no glibc"
            raise InvalidInput(
                f"No environment can be built for the nodes, which are {self.machine} with {has}. Use --python-env or "
                f"an --image, or correct that in {settings.PLATFORM.name}."
            ) from None


class Question(NamedTuple):
    python: str = OWN_PYTHON
    """A Python, as a word for the shell."""
    modules: Sequence[str] = ()
    is_vital: bool = False
    """Whether the submit cannot go on without the nodes' platform."""

    @property
    def script(self) -> str:
        return (
            'echo "machine=$(uname -m)"; getconf GNU_LIBC_VERSION || ldd --version; cat /proc/driver/nvidia/version; '
            f"{self.python} -c {shlex.join([_LOOK, *self.modules])}; true"
        )


def read_answer(output: str) -> Nodes:
    def find(pattern: str) -> str:
        return found[1] if (found := re.search(pattern, output, re.MULTILINE)) else ""

    return Nodes(
        machine=find(r"^machine=(\w+)"),
        glibc=find(r"^(?:glibc|ldd \(.*\)) (2\.\d+)"),
        driver=find(r"^NVRM version:.*?\s(\d{3}\.[\d.]+)"),
        python=find(r"^python=(.*)"),
        has_modules=find(r"^has_modules=(.*)") == "1",
    )


Ask = Callable[[Question], Nodes | None]
"""Returns what the nodes have, or None if that cannot be found out now."""
