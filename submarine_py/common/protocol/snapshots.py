"""What agents tell their coordinator about their outputs, and the names of our own folders in a checkpoint path."""

import json
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

# Hadoop's readers skip names that start with an underscore.
UNFINISHED = "_unfinished"
CONFLICTS = "_conflicts"
WORKING_DIR = "_working-dir"
# These folders lie beside the snapshot, and are never restored.
OUR_FOLDERS = (UNFINISHED, CONFLICTS, WORKING_DIR)
_QUIET_SECONDS = 2


def quiet_seconds(interval: float) -> float:
    """Returns for how long files must stay unchanged before a save counts as finished."""
    return min(_QUIET_SECONDS, interval)


def is_beside_snapshot(path: str) -> bool:
    return path.partition("/")[0] in OUR_FOLDERS


class ViewId(NamedTuple):
    """Identifies what one task's folders held at a look, by the numbers of the looks that found the last changes."""

    whole: int = 0
    without_logs: int = 0


class Look(NamedTuple):
    """The coordinator's request that a task look at its output files."""

    number: int
    # The task keeps a view of its files if they have been still for this long. With None, it keeps one in any case.
    quiet: Optional[float]
    # The latest look at which all tasks were quiet together.
    confirmed: int


class Looked(NamedTuple):
    """A task's answer to a `Look`: for how long its files have been unchanged, and which view it kept."""

    still_seconds: float
    # The same time, for the files that are rewritten constantly.
    rewritten_seconds: float
    # This is None if the task kept no view.
    view: Optional[ViewId]
    scan_seconds: float = 0


class SentFile(NamedTuple):
    # Its name among the run's uploads.
    upload: str
    # Its `Entry.version` in the store.
    version: str
    modified: float
    # This is empty in a job of one task.
    checksum: str
    # The number of the look that first found it like this.
    since: int
    # Whether it is a log or a result from the working directory, which belongs to no save and is always stored.
    stands_alone: bool


class Part(NamedTuple):
    """One task's share of a snapshot, as all that it has changed since the attempt began."""

    view: ViewId
    files: Dict[str, SentFile]
    # The stored version of each restored file that the task has replaced or deleted.
    superseded: Dict[str, str]
    # The folders that it has removed, each with the last look that found it.
    removed_folders: Dict[str, int]
    # The files that could not be read, each with the reason.
    unreadable: Dict[str, str]
    # The empty folders that it made, and the restored ones that it removed. Only a command that succeeded has these.
    empty_folders: Sequence[str] = ()
    removed_empty_folders: Sequence[str] = ()


EMPTY_PART = Part(ViewId(), {}, {}, {}, {})


class LastLook(NamedTuple):
    """What a task reports once its processes are gone."""

    part: Part
    # The parts from earlier looks, in case the last one is not a whole snapshot.
    earlier: List[Part]
    has_succeeded: bool
    # Whether it failed before it was told to stop.
    has_failed: bool
    # Whether its program was ended in the middle of a save.
    was_cut_off: bool
    # For how long its files had been still when it ended, or was told to stop.
    still_seconds: float
    # Whether its program exited with code 0 after a stop, and made all its unconfirmed changes in answer to that.
    has_saved_at_stop: bool
    # Whether its container had gone, so that the node may have deleted some of its files.
    is_container_gone: bool = False


def encode(report: Tuple[object, ...]) -> str:
    """Encodes a report as bare lists, without field names, since a part may have very many files."""
    return json.dumps(report, separators=(",", ":"))


def decode_part(text: str) -> Part:
    return _part(*json.loads(text))


def decode_last_look(text: str) -> LastLook:
    part, earlier, *facts = json.loads(text)
    return LastLook(_part(*part), [_part(*each) for each in earlier], *facts)


def _part(view: List[int], files: Dict[str, List[Any]], *rest: Any) -> Part:
    return Part(ViewId(*view), {path: SentFile(*file) for path, file in files.items()}, *rest)
