"""A task's report once its command has ended: its last files, and whether a save was cut off."""

from typing import AbstractSet, NamedTuple, Optional

from ..protocol.snapshots import LastLook
from .disk import Changed
from .scan import parents
from .sending import Sender
from .watching import View, Watcher


class Ending(NamedTuple):
    """How a command ended. Times are by the wall clock."""

    time: float
    has_succeeded: bool
    # When it was told to stop, if it was.
    stopped_at: Optional[float] = None
    # Whether its program was ended by force, and so could not finish a save.
    was_killed: bool = False
    # Whether a save was under way when a signal ended some of its programs, while others went on.
    was_saving: bool = False
    # An executor's Python stays between its calls.
    is_still_running: bool = False


def send_last_look(
    watcher: Watcher, sender: Sender, view: View, ending: Ending, restored_folders: AbstractSet[str] = frozenset()
) -> LastLook:
    """`view` is the watcher's last one."""
    part = sender.send(view)
    if ending.has_succeeded:
        folders, filled = watcher.scan.folders, {above for path in watcher.scan.files for above in parents(path)}
        part = part._replace(
            empty_folders=sorted(folders - filled - restored_folders),
            removed_empty_folders=sorted(restored_folders - folders),
        )
    earlier = []
    for other in {each.id: each for each in watcher.views.values() if each.id != view.id}.values():
        # After a success, an earlier view is of use only if another task fails, so it is not worth an upload.
        if not ending.has_succeeded or sender.has_sent(other):
            try:
                earlier.append(sender.send(other))
            except Changed:
                continue
    is_recent = watcher.still_seconds(ending.time) < watcher.quiet
    # A program that fails while it rewrites a file closes that file, and leaves it short.
    is_broken_off = ending.was_killed or (not ending.has_succeeded and watcher.has_shrunk())
    return LastLook(
        part,
        earlier,
        has_succeeded=ending.has_succeeded,
        has_failed=not ending.has_succeeded and ending.stopped_at is None,
        was_cut_off=ending.was_saving or (is_broken_off and is_recent),
        still_seconds=watcher.still_seconds(min(ending.time, ending.stopped_at or ending.time)),
    )
