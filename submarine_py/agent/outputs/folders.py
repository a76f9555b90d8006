"""A task's output folders through its attempts, trials or calls: restoring them, and having them stored."""

import asyncio
import logging
import math
import os
import posixpath
import shutil
import threading
import time
from functools import partial
from typing import Callable, Dict, List, Optional, Set, Tuple

from ...common.checkpoints import commits
from ...common.checkpoints.mirror import AllJobs, Listing, event_mirror, list_snapshot
from ...common.checkpoints.scan import cause_of, parents
from ...common.files import FormatError, Json, LocalFileSystem
from ...common.files.transfer import Cancelled, despite_outages, in_parallel
from ...common.protocol import EventKind, Manifest, OutputMode, Plan, RolePlan, name_list, task_name
from ...common.protocol.activity import METRICS_FILE
from ...common.protocol.snapshots import WORKING_DIR, Look
from ...common.protocol.stores import open_store
from ...common.protocol.wording import size_text
from ...common.system.text import from_native, to_native
from ...common.system.waiting import first_of, in_thread
from ..inputs import workspace
from ..inputs.disk_room import DiskRoom
from . import restoring, working_dir
from .committer import Committer, ManifestFile, unfinished_folder
from .disk import Changed, Disk, Restored, Root, Unreadable
from .saving import CONTAINER_GONE, Ending, Saver, Sender
from .snapshot_host import SnapshotHost
from .watching import Held

log = logging.getLogger(__name__)
FOLDER = "__submarine_output"
_CLOCK_TICK_SECONDS = 0.02
_MARK = "__submarine_began"
_FIRST_PAUSE_SECONDS = 3
_OUTAGE_SECONDS = 300
# An evaluator has only the grace period to see the last checkpoint.
_FOLLOW_PAUSE_SECONDS = 5
_LOOK_SECONDS = 1
_FEW_FILES = 100
# Their names must fit in one message.
_MOST_BATCH_RESULTS = 20_000


class Outputs:
    def __init__(self, plan: Plan, role: RolePlan, index: int, working_folder: str) -> None:
        self.path = os.path.realpath(FOLDER)
        self._plan = plan
        self._role = role
        self._task = task_name(role.name, index)
        self._working_folder = working_folder
        self._patience = min(plan.start_timeout, _OUTAGE_SECONDS)
        # It sends a message to the coordinator.
        self.send: Callable[[Json], None] = lambda message: log.warning("%s", message.get("text"))
        self.is_container_gone: Callable[[], bool] = bool
        self._saver: Optional[Saver] = None
        self._own_host: Optional[SnapshotHost] = None
        self._early_look: Optional[Json] = None
        self._fetchers: List[Callable[[], object]] = []
        self._fetching: Optional[asyncio.Future[None]] = None
        self._held: Dict[str, Restored] = {}
        self._folders: Set[str] = set()
        self._told: Set[str] = set()
        self._cancelled = threading.Event()
        self._is_alone = asyncio.Event()
        self._below = self._manifest_name = ""
        self._began: Optional[float] = None
        self._all_saved = self._has_node_copy = False

    @property
    def _saves(self) -> bool:
        """Whether the task's outputs are stored as snapshots. A map's are stored only once a batch has succeeded."""
        return bool(self._plan.outputs) and self._role.outputs != OutputMode.EVENTS and not self._plan.is_map

    @property
    def is_uploading(self) -> bool:
        return bool(self._saver and self._saver.is_uploading)

    def prepare(self, is_node_shared: bool = False) -> None:
        os.makedirs(self.path, exist_ok=True)
        plan, local = self._plan, from_native(self.path)
        if self._role.outputs == OutputMode.EVENTS:
            if plan.all_jobs_folder:
                all_jobs = AllJobs(open_store(plan, plan.store), plan.all_jobs_folder, local, partial(open_store, plan))
                self._fetchers.append(all_jobs.update)
            for place in filter(None, (plan.outputs, plan.remote_logdir)):
                self._fetchers.append(event_mirror(open_store(plan, place.store), place.path, local).update)
            return
        if plan.logdir:
            os.makedirs(to_native(plan.logdir), exist_ok=True)
        self._disk = Disk([Root("", self.path), *self._other_roots()], self.is_container_gone)
        self._held = {path: Restored(file, "") for path, file in self._disk.scan({}).files.items()}
        if not plan.outputs:
            return
        self._root, self._files = plan.outputs.path, open_store(plan, plan.outputs.store)
        # A task's next container must not replace the list of this one.
        self._manifest_name = f"{self._task}.{os.urandom(4).hex()}" if plan.saves_alone(self._task) else plan.chief
        if plan.resume and not (plan.is_sweep or plan.is_map):
            self._restore(self._list_own, is_node_shared)

    def warn(self, text: str, kind: str = "") -> None:
        log.warning("%s", text)
        self.send({"type": "warning", "text": text, "kind": kind})

    def take(self, message: Json) -> None:
        """Takes a message of the coordinator's snapshots."""
        if self._saver:
            self._saver.take(message)
        elif message["type"] == "look":
            self._early_look = message

    def expect_attempt(self) -> None:
        self._saver = self._early_look = None
        self._cancelled = threading.Event()

    async def begin_attempt(self, is_retry: bool, is_node_shared: bool = False) -> None:
        """Prepares the folders for a start of the command. A retry gets the latest snapshot, and nothing else."""
        if self._saves and is_retry:
            try:
                await in_thread(self._restore, self._list_own, is_node_shared)
            except Cancelled:
                return
        self._begin()

    async def begin_trial(self, folder: str, earlier: List[str]) -> None:
        """Prepares the folders for a trial, with the snapshot of the last `earlier` folder that has one."""
        if self._began is not None and self._role.gets_code:
            await in_thread(self._reset_code_folder, self._began)
        self._below = self._manifest_name = folder
        self._own_host = self._began = None
        self._told.clear()
        if not self._saves:
            shutil.rmtree(self.path, ignore_errors=True)
            os.makedirs(self.path, exist_ok=True)
            return
        try:
            await in_thread(self._restore, partial(self._list_earlier, earlier), False)
        except Cancelled:
            return
        inherited = [path for path, each in self._held.items() if each.version]
        for path in inherited:
            del self._held[path]
        if inherited:
            # Stored at once, so that this start's folder is never seen with only a part of them.
            self._folders = set()
            self._begin()
            await self.finish(Ending(time.time(), True, is_still_running=True))
        self._begin()

    async def begin_batch(self) -> None:
        """Empties the folders for a map's next batch."""
        if self._began is not None:
            await in_thread(self._reset_code_folder, self._began)
        self._began = None
        await in_thread(self._restore, dict, False)
        self._begin()

    def upload_batch(self, name: str) -> List[Tuple[str, str, str]]:
        """Uploads a batch's results. Returns each one's path, upload and version, or raises `OSError`."""
        scan = self._disk.scan(self._held)
        self._tell_skipped(scan.skipped)
        if scan.is_container_gone:
            raise OSError(CONTAINER_GONE)
        for path, cause in scan.unreadable.items():
            raise OSError(f"{path}: {cause}")
        made = (path for path in scan.files if path not in self._held or self._held[path].file != scan.files[path])
        results = {path: Held(scan.files[path], scan.sources[path], 0, False) for path in made}
        # Every batch may leave a scratch file of the same name.
        for path, held in self._results(Ending(time.time(), True)).items():
            results[path.replace(WORKING_DIR, f"{WORKING_DIR}/{name}", 1)] = held
        if len(results) > _MOST_BATCH_RESULTS:
            raise OSError(f"one batch may have {_MOST_BATCH_RESULTS:,} results. Pack them, or use a smaller batch")
        sender = Sender(self._disk, self._files, commits.uploads_folder(self._root, self._plan.run_id), False)
        uploaded = []

        def upload(path: str) -> None:
            try:
                sent = despite_outages(lambda: sender.upload(results[path]), self._patience)
            except (Changed, Unreadable):
                raise OSError(f"{path} changed, or could not be read") from None
            uploaded.append((self._files.escape(path), sent.upload, sent.version))

        in_parallel(upload, results, threading.Event())
        return uploaded

    async def store_call(self) -> Optional[str]:
        """Stores what an executor's call has written. Returns what went wrong."""
        saver = self._saver
        if not saver or not (
            saver.has_changes() if len(self._held) < _FEW_FILES else await in_thread(saver.has_changes)
        ):
            return None
        fault = await self.finish(Ending(time.time(), True, is_still_running=True))
        self._begin()
        return fault

    def cancel_restore(self) -> None:
        self._cancelled.set()

    def stop_looking(self) -> None:
        if self._saver:
            self._saver.stop_looking()

    async def is_saving(self, reported_at: Optional[float] = None) -> bool:
        """Whether a save is under way. A slow look counts as yes, since a stop must not wait for it."""
        try:
            return bool(
                self._saver and await asyncio.wait_for(in_thread(self._saver.is_saving, reported_at), _LOOK_SECONDS)
            )
        except asyncio.TimeoutError:
            return True

    async def note_finished_save(self) -> None:
        """Lets a trial fall back on the files that it has now, in case a stop cuts off its next write."""
        if self._own_host:
            await self._own_host.look_now(_LOOK_SECONDS)

    def lose_coordinator(self) -> None:
        if not self._plan.saves_alone(self._task):
            self._is_alone.set()

    async def finish(self, ending: Ending) -> Optional[str]:
        """Returns once the last outputs are stored, or with the reason why they are not."""
        saver, self._all_saved = self._saver, False
        if self._fetching and not ending.is_still_running:
            self._fetching.cancel()
        if not saver:
            return None
        try:
            fault = await asyncio.wait_for(self._store_last(saver, ending), self._plan.last_copy_timeout)
        except asyncio.TimeoutError:
            fault = f"storing them took over {self._plan.last_copy_timeout:g} s"
        except OSError as error:
            fault = cause_of(error)
        if self._own_host and not saver.stored.done():
            self._own_host.lose(self._task)
        self._saver, self._held, self._folders = None, saver.versions(), saver.watcher.scan.folders
        self._tell_skipped(saver.watcher.scan.skipped)
        saver.release()
        self._all_saved = not fault
        return fault

    def discard_if_saved(self) -> None:
        """Removes the stored outputs from the disk, since the local runtime keeps working directories."""
        if self._all_saved and not os.path.islink(self.path):
            shutil.rmtree(self.path, ignore_errors=True)

    def _other_roots(self) -> List[Root]:
        plan, roots = self._plan, []
        for path in plan.saved_paths if self._role.gets_code else ():
            working = os.path.realpath(self._working_folder)
            folder = os.path.realpath(os.path.join(working, to_native(path)))
            if os.path.commonpath([working, folder]) != working:
                raise OSError(f"--save {path} leads out of the working directory, through a link")
            roots.append(Root(path, folder))
        if plan.logdir and posixpath.relpath(plan.logdir, plan.working_dir or ".") not in plan.saved_paths:
            roots.append(Root(posixpath.basename(plan.logdir), os.path.realpath(to_native(plan.logdir)), False))
        return roots

    def _begin(self) -> None:
        plan = self._plan
        if self._began is None and self._plan.working_dir_bytes is not None:
            # By the disk's own clock, which is coarser than the system's.
            with open(_MARK, "w") as mark:
                os.utime(mark.fileno())
                self._began = os.fstat(mark.fileno()).st_ctime
        if self._saves:
            uploads, is_alone = commits.uploads_folder(self._root, plan.run_id), plan.saves_alone(self._task)
            has_peers = not is_alone and (bool(plan.min_workers) or plan.task_count > 1)
            send = self._begin_alone() if is_alone else self.send
            self._saver = Saver(
                plan, self._disk, Sender(self._disk, self._files, uploads, has_peers), self._held, send, self._task
            )
            self._saver.on_look = self._after_look
            if self._early_look:
                self._saver.take(self._early_look)
            if self._role.outputs == OutputMode.FOLLOW:
                watcher, lock = self._saver.watcher, self._saver.lock
                self._fetchers = [
                    restoring.Follower(self._files, self._list_committed, self.path, watcher, lock).update
                ]
        if self._fetchers and (not self._fetching or self._fetching.done()):
            self._fetching = asyncio.ensure_future(self._keep_fetching())

    def _begin_alone(self) -> Callable[[Json], None]:
        """Starts the snapshots of a task that saves alone. Returns where its messages go."""
        plan = self._plan
        assert plan.outputs
        if not self._own_host:
            committer = Committer(self._files, plan.outputs, plan.run_id, self._manifest_file(), self._below)
            resumed = {self._files.escape(path): each.version for path, each in self._held.items() if each.version}
            prepare = partial(committer.note_resumed, resumed) if plan.resume and not plan.is_sweep else None
            self._own_host = SnapshotHost(
                plan, committer, self._take_soon, lambda _, message: self.send(message), prepare
            )
        self._own_host.begin([self._task])
        return partial(self._own_host.take, self._task)

    def _take_soon(self, task: str, message: Json) -> None:
        """Queues a message for the current attempt, even if the next has begun when it arrives."""
        if self._saver:
            asyncio.get_event_loop().call_soon(self._saver.take, message)

    def _after_look(self, look: Look) -> None:
        # Every task has answered the first look, and so has restored its files.
        if look.number > 1 and self._has_node_copy:
            self._has_node_copy = False
            restoring.drop_node_copy()

    async def _store_last(self, saver: Saver, ending: Ending) -> Optional[str]:
        results = await in_thread(self._results, ending) if self._began and not ending.is_still_running else {}
        unreadable = None
        if not self._is_alone.is_set():
            unreadable = await saver.report_last_look(ending, results, self._folders)
            await first_of(saver.stored, self._is_alone.wait())
        if saver.stored.done():
            return unreadable or saver.stored.result()
        paths = await saver.set_aside(ending, results, self._files, self._root)
        plan = self._plan
        if paths and plan.outputs and plan.manifest_folder:
            log.warning("with no coordinator, these were set aside: %s", name_list(paths))
            listed = f"{plan.manifest_folder}/{self._task}.{os.urandom(4).hex()}.json"
            await in_thread(open_store(plan, plan.store).save, listed, Manifest(plan.outputs, paths, {}, []), True)
        return None

    def _results(self, ending: Ending) -> Dict[str, Held]:
        most_bytes = self._plan.working_dir_bytes
        if most_bytes is None or not self._role.gets_code or self._began is None:
            return {}
        outputs = {root.folder for root in self._disk.roots}
        files, changed_at, left = working_dir.find_results(self._working_folder, self._began, outputs, most_bytes)
        if ending.was_killed or ending.was_saving:
            aside = unfinished_folder(self._task)
            cut = [path for path in files if changed_at[path] > ending.time - self._plan.quiet_seconds]
            files.update([(f"{aside}/{path}", files.pop(path)) for path in cut])
        whole = [path for path in files if path.startswith(WORKING_DIR)]
        if whole and not (self._plan.is_map and WORKING_DIR in self._told):
            self._told.add(WORKING_DIR)
            self.send({"type": "notice", "text": f"The outputs include {name_list(whole)}."})
        if left:
            limits = f"{size_text(most_bytes)} and {working_dir.MOST_FILES:,} files"
            names = name_list(path[len(WORKING_DIR) + 1 :] for path in left)
            text = f"Not stored, as only {limits} of the working directory are: {names}. Name its folder with --save."
            self.warn(text, EventKind.SET_ASIDE)
        return files

    def _reset_code_folder(self, since: float) -> None:
        """Undoes what the last trial did to the code folder, but for caches. The next might resume from its files."""
        root = os.path.realpath(self._working_folder)
        kept = {each.folder for each in self._disk.roots} | {os.path.abspath(each.target) for each in self._role.files}
        left = working_dir.find_results(root, since, kept, math.inf).files.values()
        paths = [os.path.relpath(held.source, root) for held in left]
        for path in paths:
            os.unlink(f"{root}/{path}")
            for folder in sorted(parents(path), reverse=True):
                LocalFileSystem().delete_if_empty(from_native(f"{root}/{folder}"))
        if paths:
            workspace.unpack_project(self._working_folder, list({path.partition("/")[0] for path in paths}))
            time.sleep(_CLOCK_TICK_SECONDS)  # What was put back must not pass for the next trial's.

    def _tell_skipped(self, skipped: Dict[str, str]) -> None:
        by_cause: Dict[str, List[str]] = {}
        for path in skipped.keys() - self._told:
            by_cause.setdefault(skipped[path], []).append(path)
        self._told.update(skipped)
        for cause, paths in sorted(by_cause.items()):
            self.warn(f"Not stored: {name_list(paths)} ({cause})", EventKind.SET_ASIDE)

    def _restore(self, listing: Callable[[], Listing], is_node_shared: bool) -> None:
        self._has_node_copy |= is_node_shared
        room = DiskRoom(self._plan.most_disk_share, self._plan.least_free_bytes)
        restoring.Restorer(self._disk, self._files, self._patience, self._cancelled, room).restore(
            listing, self._held, is_node_shared
        )
        if self._plan.saved_paths and self._role.gets_code:
            workspace.unpack_project(self._working_folder, self._plan.saved_paths)
        scan = self._disk.scan(self._held)
        self._held.update((path, Restored(scan.files[path], "")) for path in scan.files.keys() - self._held.keys())
        self._folders = scan.folders

    def _list_own(self) -> Listing:
        commits.finish_commits(self._files, self._root)
        return self._list_committed()

    def _list_committed(self) -> Listing:
        listing, stored = list_snapshot(self._files, self._root), self._manifest_file()
        # After the listing, since a file is listed there before it appears.
        manifest = stored and stored.store.load(stored.path, Manifest)
        return restoring.of_run(listing, self._plan, manifest, self._files.escape)

    def _list_earlier(self, folders: List[str]) -> Listing:
        if folders:
            commits.finish_commits(self._files, self._root)
        for folder in reversed(folders):
            listing = list_snapshot(self._files, posixpath.join(self._root, folder))
            if listing:
                # Its numbers would pass for those of this start.
                return {path: item for path, item in listing.items() if path != METRICS_FILE}
        return {}

    def _manifest_file(self) -> Optional[ManifestFile]:
        plan = self._plan
        if not plan.manifest_folder:
            return None
        return ManifestFile(open_store(plan, plan.store), f"{plan.manifest_folder}/{self._manifest_name}.json")

    async def _keep_fetching(self) -> None:
        interval, has_warned = self._plan.copy_interval, False
        if self._role.outputs == OutputMode.FOLLOW:
            interval = min(interval, _FOLLOW_PAUSE_SECONDS)
        pause = min(_FIRST_PAUSE_SECONDS, interval)
        while True:
            await asyncio.sleep(pause)
            # Soon at first, for the user who watches a job start.
            pause = min(pause * 1.2, interval)
            try:
                for fetch in self._fetchers:
                    await in_thread(fetch)
            except (OSError, FormatError) as error:
                if not has_warned:
                    self.warn(f"Cannot read the checkpoint path, and will keep trying: {error}")
                has_warned = True
