"""Gives the rules of snapshots their events and the time, and carries out their actions.

A gang's coordinator runs this. A trial, an executor's worker and a sidecar are jobs of one task, and run their own.
"""

import asyncio
import logging
import time
from typing import Any, Callable, Dict, List, Optional

from ...common.checkpoints.commits import finish_commits
from ...common.checkpoints.mirror import list_snapshot
from ...common.checkpoints.scan import cause_of
from ...common.files import FileSystem, FormatError, Json
from ...common.files.transfer import despite_outages
from ...common.protocol import EventKind, Plan, name_list
from ...common.protocol import snapshots as protocol
from ...common.protocol.stores import open_store
from ...common.system.waiting import in_thread, wait_until
from . import snapshots
from .committer import Committed, Committer, ManifestFile
from .restoring import of_run

log = logging.getLogger(__name__)
MESSAGE_TYPES = ("looked", "report piece", "sent", "last look")
_MOST_NOTICES = 5


class SnapshotHost:
    def __init__(
        self,
        plan: Plan,
        committer: Committer,
        tell: Callable[[str, Json], None],
        report: Callable[[str, Json], None],
        prepare: Optional[Callable[[], None]] = None,
    ) -> None:
        """`tell` sends a message to a task, and `report` one from it. `prepare` runs before the first commit."""
        self._plan = plan
        self._committer = committer
        self._tell = tell
        self._report = report
        self._prepare = prepare
        self._rules: Optional[snapshots.Snapshots] = None
        self._tasks: List[str] = []
        self._pieces: Dict[str, List[str]] = {}
        self._timer: Optional[asyncio.Handle] = None
        self._has_warned = False
        self._turn = asyncio.Lock()
        self._is_over = asyncio.Event()
        self._is_over.set()

    async def prepare(self) -> None:
        try:
            await self._in_turn(lambda: None)
        except (OSError, FormatError) as error:
            log.warning("cannot prepare the checkpoint path: %s", error)

    def begin(self, tasks: List[str]) -> None:
        """Starts the snapshots of an attempt. The attempt before must be over."""
        self._committer.begin_attempt()
        writers = self._rules.writers if self._rules else ()
        self._rules = snapshots.Snapshots(tasks, self._plan.copy_interval, time.monotonic(), writers)
        self._tasks = tasks
        self._pieces.clear()
        self._is_over.clear()
        self._advance()

    def take(self, task: str, message: Json) -> None:
        kind, rules, now = message["type"], self._rules, time.monotonic()
        if not rules or task not in self._tasks:
            return
        if kind == "looked":
            still, rewritten, view, scan_seconds = message["answer"]
            rules.looked(task, protocol.Looked(still, rewritten, view and protocol.ViewId(*view), scan_seconds), now)
        else:
            self._pieces.setdefault(task, []).append(message["text"])
        if kind in ("sent", "last look"):
            text = "".join(self._pieces.pop(task))
            if kind == "sent":
                self._warn_once(message["fault"])
                rules.sent(task, protocol.decode_part(text) if text else None, message["fault"])
            else:
                rules.ended(task, protocol.decode_last_look(text), now)
        self._advance()

    def lose(self, task: str) -> None:
        """Notes that the task will report nothing more in this attempt."""
        if self._rules and task in self._tasks:
            self._rules.ended(task, None, time.monotonic())
            self._advance()

    def hurry(self) -> None:
        if self._rules:
            self._rules.hurry(time.monotonic())
            self._advance()

    async def look_now(self, seconds: float) -> None:
        """Waits for a look at the present files, so that they can be the snapshot whatever is written next."""
        rules, began = self._rules, time.monotonic()

        def has_looked() -> bool:
            if not rules or rules is not self._rules or rules.has_looked_since(began):
                return True
            rules.look_now(time.monotonic())
            self._advance()
            return False

        await wait_until(has_looked, seconds)

    async def end_attempt(self) -> None:
        """Waits until the attempt's last commit is over."""
        for task in () if self._is_over.is_set() else self._tasks:
            self.lose(task)
        await self._is_over.wait()

    def _advance(self) -> None:
        assert self._rules
        for action in self._rules.advance(time.monotonic()):
            if isinstance(action, snapshots.AskForLook):
                for task in action.tasks:
                    self._tell(task, {"type": "look", "look": action.look})
            elif isinstance(action, snapshots.AskToSend):
                self._tell(action.task, {"type": "send", "view": action.view})
            elif isinstance(action, snapshots.Acknowledge):
                self._tell(action.task, {"type": "stored", "fault": action.fault})
            else:
                self._committing = asyncio.ensure_future(self._commit(self._rules, action))
        if self._timer:
            self._timer.cancel()
        deadline = self._rules.deadline
        if deadline is not None:
            self._timer = asyncio.get_event_loop().call_later(deadline - time.monotonic(), self._advance)
        if self._rules.is_over:
            self._is_over.set()

    async def _commit(self, rules: snapshots.Snapshots, commit: snapshots.Commit) -> None:
        fault = None
        try:
            if any(part != protocol.EMPTY_PART for part in commit.parts.values()) or any(commit.unfinished.values()):
                done = await self._in_turn(lambda: self._committer.commit(*commit[:3]))
                self._tell_user(done)
                for cause in sorted(set(done.refused.values()))[:1]:
                    fault = f"{name_list(done.refused)}: {cause}"
        except Exception as error:
            # Left unreported, this would keep the tasks waiting.
            log.exception("cannot commit a snapshot")
            fault = cause_of(error) if isinstance(error, OSError) else str(error)
        if not commit.is_last:
            self._warn_once(fault)
        rules.committed(fault)
        self._advance()

    async def _in_turn(self, step: Callable[[], Any]) -> Any:
        def work() -> Any:
            if self._prepare:
                self._prepare()
                self._prepare = None
            return step()

        async with self._turn:
            return await in_thread(despite_outages, work, self._plan.last_copy_timeout)

    def _warn(self, source: str, text: str, kind: str = "") -> None:
        self._report(source, {"type": "warning", "text": text, "kind": kind})

    def _warn_once(self, fault: Optional[str]) -> None:
        if fault and not self._has_warned:
            self._has_warned = True
            self._warn("job", f"Cannot store a snapshot of the outputs, and will keep trying: {fault}")

    def _tell_user(self, done: Committed) -> None:
        if done.has_changes:
            self._report("job", {"type": "snapshot stored"})
        advice = "Let only rank 0 write them, or put the rank in their names."
        for found, text in (
            (done.unfinished, "Set aside in {folder}, as their save may not have finished: {names}"),
            (done.conflicts, "Several tasks wrote {names}. This one's are in {folder}. " + advice),
            (done.displaced, "The checkpoint path already had {names}. What was there is now in {folder}."),
        ):
            for folder, paths in sorted(found.items())[:_MOST_NOTICES]:
                source = next((task for task in self._tasks if folder.endswith((f".{task}", f"/{task}"))), "job")
                self._warn(source, text.format(folder=folder, names=name_list(paths)), EventKind.SET_ASIDE)
            if len(found) > _MOST_NOTICES:
                more = f"The files of {len(found) - _MOST_NOTICES} more tasks were set aside in the same way."
                self._warn("job", more, EventKind.SET_ASIDE)


def host_for_gang(
    plan: Plan,
    store: FileSystem,
    master_number: int,
    fence: str,
    tell: Callable[[str, Json], None],
    report: Callable[[str, Json], None],
) -> SnapshotHost:
    """Makes a gang's snapshot host. A master that can have a successor writes through the folder `fence`."""
    assert plan.outputs
    files, root = open_store(plan, plan.outputs.store), plan.outputs.path
    manifest = ManifestFile(store, f"{plan.manifest_folder}/{plan.chief}.json", fence) if plan.manifest_folder else None
    committer = Committer(files, plan.outputs, plan.run_id, manifest)

    def prepare() -> None:
        committer.take_over(master_number)
        if plan.resume:
            finish_commits(files, root)
            resumed = of_run(list_snapshot(files, root), plan, None, files.escape)
            committer.note_resumed(
                {files.escape(path): entry.version for path, (_, entry) in resumed.items() if not entry.is_folder}
            )

    return SnapshotHost(plan, committer, tell, report, prepare)
