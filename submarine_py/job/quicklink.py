"""A named link to a port of one task, and the `LABEL=http://INSTANCE:PORT` grammar."""

import re
from dataclasses import dataclass
from typing import Self

from ..errors import InvalidInput
from .fields import checked, convert_fields
from .secrets import mask_text

_GRAMMAR = re.compile(r"([\w][\w .-]*)=(https?)://([a-z][a-z0-9-]*-\d+):(\d{1,5})/?")


@dataclass(frozen=True)
class Quicklink:
    label: str
    task: str
    port: int
    scheme: str = "http"

    def __post_init__(self) -> None:
        convert_fields(Quicklink, self)
        text = f"{self.label}={self.scheme}://{self.task}:{self.port}"
        if not _GRAMMAR.fullmatch(text) or not 0 < self.port < 65536:
            raise _not_a_link(text)

    @classmethod
    @checked
    def parse(cls, text: str) -> Self:
        if not (match := _GRAMMAR.fullmatch(text.strip())):
            raise _not_a_link(text)
        return cls(match[1], match[3], int(match[4]), match[2])


def _not_a_link(text: str) -> InvalidInput:
    return InvalidInput(f"{mask_text(text)!r} is not LABEL=http://TASK:PORT, such as Notebook=http://master-0:8888.")
