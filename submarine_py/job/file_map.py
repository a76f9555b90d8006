"""Work that is done once for each file, or batch of files, of a source."""

import math
from dataclasses import dataclass

from ..errors import InvalidInput
from .data import Data
from .fields import convert_fields

MAX_FILES = 200_000
# A batch's paths are the arguments of one command, and Linux gives those 2 MiB.
MAX_BATCH_SIZE = 5_000


@dataclass(frozen=True)
class FileMap:
    """The files that a job's workers take in turn. In the command, `%file%` is one of them, or `%files%` a batch.

    The source is a folder, a glob or `job:NAME`, as in `Data`.
    """

    source: str
    batch_size: int = 1
    fail_fast: bool = False
    timeout: float | None = None
    """Fails a file or a batch once it has run for so many seconds."""

    def __post_init__(self) -> None:
        convert_fields(FileMap, self)
        self.data  # noqa: B018 - checks the source
        if not 1 <= self.batch_size <= MAX_BATCH_SIZE:
            raise InvalidInput(f"The batch size must be from 1 to {MAX_BATCH_SIZE:,}, not {self.batch_size}.")
        if not (self.timeout is None or 0 < self.timeout < math.inf):
            raise InvalidInput("The time limit of a file must be above 0, and finite.")

    @property
    def data(self) -> Data:
        return Data(self.source, "inputs", sharded=True)
