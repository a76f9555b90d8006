"""A task's `$SUBMARINE_OUTPUT_DIR` and log folder, and when they are copied, out or in."""

import asyncio
import logging
import os
import posixpath
import shutil
import time
from functools import partial
from typing import AbstractSet, Callable, Dict, List, Optional, Set, TypeVar

from ..files.transfer import is_outage
from ..protocol import OutputMode, Plan, RolePlan, StorePath, formats, name_list, task_name
from ..protocol.stores import open_store, token_for
from ..protocol.trials import METRICS_FILE
from ..system.text import from_native, to_native
from ..system.waiting import in_thread, wait_for_event
from .all_jobs import AllJobs
from .closed_files import RecentlyClosedFiles
from .manifest import ManifestWriter
from .mirror import Mirror, event_mirror, list_outputs
from .target import OutputTarget
from .uploader import QUIET_SECONDS, Changed, Uploader, cause_of

log = logging.getLogger(__name__)
T = TypeVar("T")
_FIRST_PAUSE_SECONDS = 3
_BUSY_PAUSE_SECONDS = 2
_RETRY_SECONDS = 5
_EXPIRY_MARGIN_SECONDS = 600
_OUTAGE_SECONDS = 300
# An evaluator has only the grace period to see the last checkpoint.
_FOLLOW_PAUSE_SECONDS = 5
_TRIES_AFTER_A_RACE = 3


class OutputFolder:
    def __init__(self, plan: Plan, role: RolePlan, index: int) -> None:
        self.path = os.path.realpath("__submarine_output")
        self._plan = plan
        self._role = role
        self._task = task_name(role.name, index)
        self.warn: Callable[[str], None] = log.warning
        self.report_contested: Callable[[Dict[str, bool]], None] = lambda paths: None
        self._reported: Set[str] = set()
        self._uploaders: List[Uploader] = []
        self._fetchers: List[Callable[[], object]] = []
        # Fetches what the checkpoint path holds of earlier runs and of other tasks.
        self.fetch_checkpoints: Callable[..., object] = lambda *_: None
        self._all_saved = self._is_abandoned = False
        token = token_for(plan, plan.outputs.store) if plan.kerberos and plan.outputs else None
        self.expect_login_end(token.last_moment() if token else None)
        self._closed_files = RecentlyClosedFiles()
        if self._closed_files.descriptor >= 0:
            asyncio.get_event_loop().add_reader(self._closed_files.descriptor, self._closed_files.read)

    def prepare(self) -> None:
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
        if not plan.outputs:
            return
        self._files, self._store = open_store(plan, plan.outputs.store), open_store(plan, plan.store)
        plan_path = posixpath.join(plan.run_folder, formats.PLAN_FILE)
        plan_file = self._retry_on_outage(partial(self._store.stat, plan_path))
        self._run_began = plan_file.modified if plan_file else 0
        if plan.is_sweep:
            return
        # A task's next container must not replace the list of this one.
        suffix = f".{os.urandom(4).hex()}" if plan.may_restart else ""
        files, remote, manifest = self._files, plan.outputs.path, self._manifest(self._task + suffix, plan.outputs)
        uploader = self._upload(self.path, remote, manifest)
        if plan.logdir:
            below = posixpath.join(remote, files.escape(posixpath.basename(plan.logdir)))
            self._upload(os.path.realpath(to_native(plan.logdir)), below, manifest)
        listing = partial(list_outputs, files, remote)
        mirror = Mirror(files, listing, local, uploader.adopt, uploader.target.uploaded.__contains__)
        self.fetch_checkpoints = mirror.update
        if plan.resume:
            self._retry_on_outage(self.fetch_checkpoints)
            manifest.save()
        if self._role.outputs == OutputMode.FOLLOW:
            self._fetchers.append(self.fetch_checkpoints)

    def begin_trial(self, folder: str, earlier: List[str]) -> None:
        """It starts with the outputs of the last of the `earlier` folders that has any."""
        self.path, outputs = os.path.realpath(f"__submarine_trials/{folder}"), self._plan.outputs
        self._uploaders, self._reported, self._all_saved = [], set(), False
        os.makedirs(self.path)
        if not outputs:
            return
        for other in reversed(earlier):
            # Its numbers would pass for those of this start.
            listing = partial(list_outputs, self._files, posixpath.join(outputs.path, other), METRICS_FILE.__ne__)
            if self._retry_on_outage(Mirror(self._files, listing, from_native(self.path)).update):
                break
        self._upload(self.path, posixpath.join(outputs.path, folder), self._manifest(folder, outputs))

    def _manifest(self, name: str, outputs: StorePath) -> ManifestWriter:
        folder = self._plan.manifest_folder
        return ManifestWriter(self._store, folder and f"{folder}/{name}.json", outputs)

    def _upload(self, folder: str, remote: str, manifest: ManifestWriter) -> Uploader:
        self._closed_files.watch(folder)
        is_chief = self._task == self._plan.chief or self._plan.is_sweep
        run_id = posixpath.basename(self._plan.run_folder)
        target = OutputTarget(self._files, remote, is_chief, self._run_began, manifest, run_id)
        self._uploaders.append(Uploader(target, folder, self._closed_files))
        return self._uploaders[-1]

    def begin_attempt(self, is_first_rank: bool, began: Optional[float]) -> None:
        for uploader in self._uploaders:
            uploader.target.begin_attempt(is_first_rank, began)

    def abandon(self) -> None:
        """Nothing more is copied."""
        self._is_abandoned = True

    def expect_login_end(self, end: Optional[float]) -> None:
        """Plans a copy for shortly before the job's token ends, after which nothing more can be copied."""
        self._expiry_copy = end - min(_EXPIRY_MARGIN_SECONDS, (end - time.time()) / 4) if end else 0

    def roll_back(self) -> None:
        for uploader in self._uploaders:
            self._retry_on_outage(uploader.roll_back)

    def prepare_retry(self) -> None:
        self.roll_back()
        for uploader in self._uploaders:
            self._retry_on_outage(uploader.target.forget_replaced)
        # Every rank loads the checkpoint, though only one wrote it. That one may have deleted it just before it died.
        self._retry_on_outage(partial(self.fetch_checkpoints, True))

    def _retry_on_outage(self, step: Callable[[], T]) -> T:
        """A NameNode that restarts just as a command is about to start should not fail the job."""
        deadline, pause = time.monotonic() + min(self._plan.start_timeout, _OUTAGE_SECONDS), 0.1
        while True:
            try:
                return step()
            except ConnectionError as error:
                if time.monotonic() + pause > deadline:
                    raise
                log.warning("the store did not answer, trying again: %s", error)
            time.sleep(pause)
            pause = min(pause * 2, _RETRY_SECONDS)

    def closed_at(self, moment: float) -> Set[str]:
        return self._closed_files.since(moment - QUIET_SECONDS)

    async def keep_copying(self, finished: asyncio.Event) -> None:
        interval, warned = self._plan.copy_interval, False
        if self._role.outputs == OutputMode.FOLLOW:
            interval = min(interval, _FOLLOW_PAUSE_SECONDS)
        pause = next_pause = min(_FIRST_PAUSE_SECONDS, interval)
        while self._uploaders or self._fetchers:
            until_expiry_copy = self._expiry_copy - time.time()
            if await wait_for_event(finished, until_expiry_copy if 0 < until_expiry_copy < next_pause else next_pause):
                return
            # Soon at first, for the user who watches a job start.
            pause = next_pause = min(pause * 1.2, interval)
            try:
                if await in_thread(self._copy):
                    next_pause = min(_BUSY_PAUSE_SECONDS, pause)
            except OSError as error:
                log.warning("cannot copy: %s", error)
                if not warned:
                    self.warn(f"Cannot copy to or from the checkpoint path, and will keep trying: {error}")
                warned = True
            self._report()

    def _report(self) -> None:
        """Tell the user, once, of each entry that was not copied, and of each file that a copy displaced."""
        for uploader in self._uploaders:
            by_cause: Dict[str, List[str]] = {}
            causes = dict(uploader.skipped, **{path: cause_of(error) for path, error in uploader.lost.items()})
            for path in causes.keys() - self._reported:
                by_cause.setdefault(causes[path], []).append(path)
                self._reported.add(path)
            for cause, paths in sorted(by_cause.items())[:10]:
                self.warn(f"Not copied: {name_list(paths)} ({cause})")
            target = uploader.target
            if target.overwritten:
                self.warn(f"Replaced what the checkpoint path held before this run: {name_list(target.overwritten)}")
            self.report_contested(target.contested)
            target.overwritten, target.contested = [], {}

    def _copy(self) -> bool:
        """Returns whether the task was in the middle of writing."""
        busy = [uploader.copy_while_running() for uploader in self._uploaders]
        for fetch in self._fetchers:
            fetch()
        return any(busy)

    async def copy_last(self, exit_code: int, ended: float, open_at_kill: AbstractSet[str] = frozenset()) -> List[str]:
        """Returns what it left out as perhaps half written. Raises `OSError` if outputs are lost."""
        self._all_saved = False
        if self._is_abandoned:
            return []
        if not self._uploaders:
            if self._role.outputs != OutputMode.EVENTS and any(names for _, _, names in os.walk(self.path)):
                raise OSError("this client cannot write to the checkpoint path, as it said at submit")
            return []
        deadline = time.monotonic() + self._plan.last_copy_timeout

        def copy() -> List[str]:
            left_out = [path for each in self._uploaders for path in each.copy_last(exit_code, ended, open_at_kill)]
            lost = {path: error for each in self._uploaders for path, error in each.lost.items()}
            for error in sorted(lost.values(), key=is_outage, reverse=True)[:1]:
                raise OSError(error.errno, f"{name_list(lost)}: {cause_of(error)}", error.filename)
            return left_out

        tries = 0
        while True:
            tries += 1
            try:
                left_out = await asyncio.wait_for(in_thread(copy), deadline - time.monotonic())
                self._report()
                self._all_saved = not left_out and not any(uploader.skipped for uploader in self._uploaders)
                return left_out
            except asyncio.TimeoutError:
                raise OSError(f"the copy took over {self._plan.last_copy_timeout:g} s") from None
            except (OSError, Changed) as error:
                # Another task may have removed a folder just as this one needed it.
                may_pass = tries < _TRIES_AFTER_A_RACE if isinstance(error, (Changed, FileNotFoundError)) else False
                # Any other fault would last, and trying again would only keep the task's GPUs for longer.
                if not (may_pass or is_outage(error)) or time.monotonic() + _RETRY_SECONDS > deadline:
                    self._report()
                    raise OSError(getattr(error, "strerror", None) or str(error)) from error
                if tries == 1 and not may_pass:
                    self.warn(f"Cannot make the last copy of the outputs yet, and will keep trying: {error}")
            await asyncio.sleep(_RETRY_SECONDS)

    def discard_if_saved(self) -> None:
        """The local runtime keeps working directories, and should not keep everything twice."""
        if self._all_saved:
            shutil.rmtree(self.path, ignore_errors=True)
