"""The list of a job's data, which is fixed at its submit, and how its files are dealt out."""

import heapq
from typing import List, NamedTuple, Optional

from ..files import FormatError, Json

DATA_LINK = "__submarine_data"
DATA_FILE = "data.json"
# A map's files. Only its master reads this.
INPUTS_FILE = "inputs.json"


class DataFile(NamedTuple):
    # The path below the target. It is empty if the source is this one file.
    path: str
    size: int
    modified: float
    executable: bool = False
    # The path below the root, if that differs from `path`.
    stored: Optional[str] = None


class DataSet(NamedTuple):
    store: Json
    root: str
    target: str
    sharded: bool
    files: List[DataFile]
    # The folders that hold no file.
    folders: List[str]

    def source_of(self, file: DataFile) -> str:
        below = file.path if file.stored is None else file.stored
        # Every file passes here before it is fetched.
        if file.size < 0 or "\0" in file.path + below or ".." in f"{file.path}/{below}".split("/"):
            raise FormatError(f"The list of the data in {self.root} is damaged. Submit the job again.")
        return f"{self.root.rstrip('/')}/{below}" if below else self.root


class DataRequest(NamedTuple):
    """What a job asks of one source."""

    # The source as messages show it.
    source: str
    target: str
    sharded: bool
    # How many tasks need a file of their own.
    shards: int
    most_files: int


class LateData(NamedTuple):
    """Outputs of a job that is still live, which the master lists once it has ended."""

    request: DataRequest
    # The path or glob below that job's checkpoint path.
    wanted: str
    # The `DataList` in the run's folder, and the place in it.
    file: str
    place: int


class DataList(NamedTuple):
    sets: List[DataSet]


class Share(NamedTuple):
    """A task's index among the tasks that take shards, and their number."""

    place: int
    of: int


def deal(files: List[DataFile], share: Share) -> List[DataFile]:
    """Returns one task's files. Each goes, largest first, to the task with least. Given enough, all tasks get some."""
    loads, taken = [(0, 0, place) for place in range(share.of)], []
    for file in sorted(files, key=lambda file: (-file.size, file.path)):
        size, count, place = loads[0]
        heapq.heapreplace(loads, (size + file.size, count + 1, place))
        if place == share.place:
            taken.append(file)
    return sorted(taken, key=lambda file: file.path)
