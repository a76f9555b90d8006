"""Data that tasks fetch straight from its file system, and the `SOURCE[:TARGET]` grammar."""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

from ..common.files.globs import GLOB
from ..errors import InvalidInput
from .fields import checked, convert_fields
from .localization import Localization, is_part_of_url

JOB_PREFIX = "job:"
# After a job's name, this takes its outputs however it ended.
ANY_END = "@ended"
# The longest path that HDFS takes.
MAX_PATH_CHARACTERS = 8_000


@dataclass(frozen=True)
class Data:
    """Put `source` at `target` before the command starts.

    The source is a file, a folder or a glob; `job:NAME[@ended][/PATH]`; or a name that a `submarine.data.NAME` setting
    defines. The target is as in `Localization`. If it is `sharded`, each worker gets its own share of the files.
    """

    source: str
    target: str = "."
    sharded: bool = False

    def __post_init__(self) -> None:
        convert_fields(Data, self)
        if max(len(self.source), len(self.target)) > MAX_PATH_CHARACTERS:
            raise InvalidInput(f"The data's source and target may have {MAX_PATH_CHARACTERS:,} characters each.")
        if not self.source.removeprefix(JOB_PREFIX).strip():
            raise InvalidInput("The source is empty. Write SOURCE[:TARGET], such as /data/mnist:mnist or job:NAME.")
        self.path  # noqa: B018 - checks the target

    @property
    def path(self) -> str:
        """Where the data lands. A glob is named after the last folder before its first wildcard."""
        parts = re.sub(rf"^{JOB_PREFIX}([^/]*?)({ANY_END})?(?=/|$)", r"\1", self.source).partition("://")
        names = GLOB.sub("\0", parts[2].partition("/")[2] if parts[1] else parts[0]).split("/")
        plain = [name for name in takewhile(lambda name: "\0" not in name, names) if name.strip(".")]
        return Localization(f"/{plain[-1] if plain else 'data'}", self.target).path

    @property
    def job_name(self) -> str | None:
        """The job or schedule whose outputs it is, if any."""
        name = self.source.removeprefix(JOB_PREFIX).partition("/")[0].removesuffix(ANY_END)
        return name if self.source.startswith(JOB_PREFIX) else None

    @classmethod
    @checked
    def parse(cls, text: str, sharded: bool = False) -> Self:
        """Read `SOURCE[:TARGET]`. Data is read-only, so a last `:ro` changes nothing."""
        rest, colon, mode = text.rpartition(":")
        if colon and rest + colon != JOB_PREFIX:
            if mode.lower() in ("rw", "wr"):
                raise InvalidInput(f"Data is read-only. Remove :{mode}, or write :./{mode} for a target of that name.")
            text = rest if mode.lower() == "ro" else text
        source, colon, target = text.rpartition(":")
        if not colon or source + colon == JOB_PREFIX or is_part_of_url(source, target):
            source, target = source + colon + target, "."
        return cls(source, target, sharded)

    @classmethod
    def _of_path(cls, path: str) -> Self:
        return cls(path)
