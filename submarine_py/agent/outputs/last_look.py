"""A task's report once its command has ended: its last files, and whether a save was cut off."""

import logging
import math
import posixpath
from typing import AbstractSet, Dict, List, NamedTuple, Optional

from ...common.checkpoints.scan import parents
from ...common.files import FileSystem
from ...common.protocol.snapshots import LastLook
from .committer import unfinished_folder
from .disk import Changed, Unreadable
from .sending import Sender, mode_of
from .watching import View, Watcher

log = logging.getLogger(__name__)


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
    exit_code: Optional[int] = None


def send_last_look(
    watcher: Watcher, sender: Sender, view: View, ending: Ending, restored_folders: AbstractSet[str] = frozenset()
) -> LastLook:
    """Uploads the watcher's last `view`, and says whether a save was cut off."""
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
    # A program that fails in a save closes its files, and leaves less than it had.
    is_broken_off = not ending.has_succeeded and (
        ending.was_killed or watcher.has_shrunk() or watcher.has_deleted_all()
    )
    return LastLook(
        part,
        earlier,
        has_succeeded=ending.has_succeeded,
        has_failed=not ending.has_succeeded and ending.stopped_at is None,
        was_cut_off=ending.was_saving or (is_broken_off and is_recent),
        still_seconds=watcher.still_seconds(min(ending.time, ending.stopped_at or ending.time)),
        has_saved_at_stop=ending.exit_code == 0
        and (ending.stopped_at or math.inf) <= watcher.first_unconfirmed_change(),
    )


def set_aside(sender: Sender, view: View, files: FileSystem, root: str, task: str) -> Dict[str, List[str]]:
    """With no coordinator left, stores every file that is in no snapshot beside it. Returns their stored versions."""
    folder, versions = unfinished_folder(task), {}
    for path, held in view.files.items():
        sent = sender.sent.get((path, held.file))
        there = sent and files.stat(posixpath.join(root, files.escape(path)))
        if sent and there and there.version == sent.version:
            continue
        aside = files.escape(f"{folder}/{path}")
        try:
            files.publish(posixpath.join(root, aside), sender.content(held, [0]), True, mode_of(held.file))
        except (Changed, Unreadable) as error:
            log.warning("cannot set %s aside: %r", path, error)
            continue
        stored = files.stat(posixpath.join(root, aside))
        versions[aside] = [stored.version] if stored else []
    return versions
