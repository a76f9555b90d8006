"""A task's `$SUBMARINE_OUTPUT_DIR` and log folder, and when they are copied, out or in."""

import asyncio
import errno
import logging
import os
import posixpath
import shutil
import time
from functools import partial
from typing import AbstractSet, Callable, List, Optional, Set, TypeVar

from . import formats
from .all_jobs import AllJobs
from .closings import Closings
from .formats import Plan, RolePlan
from .mirror import Mirror
from .outputs import QUIET_SECONDS, Changed, Uploader, is_event_file
from .stores import last_moment_of_login, open_store
from .text import from_native, to_native
from .waiting import in_thread, wait_for_event

log = logging.getLogger(__name__)
T = TypeVar("T")
_FIRST_PAUSE_SECONDS = 3
_BUSY_PAUSE_SECONDS = 2
_RETRY_SECONDS = 5
_LAST_CALL_SECONDS = 600
_OUTAGE_SECONDS = 300
# An evaluator has only the grace period to see the last checkpoint.
_EVALUATOR_PAUSE_SECONDS = 5
# Trying again would only keep the task's GPUs for longer.
_LASTING_FAULTS = (errno.EACCES, errno.EDQUOT, errno.ENOSPC, errno.ENOTDIR, errno.EISDIR, errno.EINVAL)


class OutputFolder:
    def __init__(self, plan: Plan, role: RolePlan, is_chief: bool) -> None:
        self.path = os.path.realpath("__submarine_output")
        self._plan = plan
        self._role = role
        self._is_chief = is_chief
        self._uploaders: List[Uploader] = []
        self._fetchers: List[Callable[[], object]] = []
        self._checkpoints: Optional[Mirror] = None
        self._all_saved = False
        self._closings = Closings()
        if self._closings.descriptor >= 0:
            asyncio.get_event_loop().add_reader(self._closings.descriptor, self._closings.read)

    def prepare(self) -> None:
        os.makedirs(self.path, exist_ok=True)
        plan, local = self._plan, from_native(self.path)
        if self._role.name == formats.TENSORBOARD:
            if plan.all_jobs_folder:
                self._fetchers.append(
                    AllJobs(open_store(plan, plan.store), plan.all_jobs_folder, local, partial(open_store, plan)).update
                )
            for place in filter(None, (plan.outputs, plan.remote_logdir)):
                self._fetchers.append(Mirror(open_store(plan, place.store), place.path, local, is_event_file).update)
            return
        if plan.logdir:
            os.makedirs(to_native(plan.logdir), exist_ok=True)
        if not plan.outputs:
            return
        files, remote = open_store(plan, plan.outputs.store), plan.outputs.path
        plan_path = posixpath.join(plan.run_folder, formats.PLAN_FILE)
        plan_file = self._patiently(partial(open_store(plan, plan.store).stat, plan_path))
        run_began = plan_file.modified if plan_file else 0

        def upload(folder: str, target: str) -> Uploader:
            self._closings.watch(folder)
            self._uploaders.append(Uploader(files, target, folder, self._is_chief, run_began, self._closings))
            return self._uploaders[-1]

        uploader = upload(self.path, remote)
        if plan.logdir:
            below = posixpath.join(remote, files.escape(posixpath.basename(plan.logdir)))
            upload(os.path.realpath(to_native(plan.logdir)), below)
        self._checkpoints = Mirror(
            files, remote, local, lambda path: not uploader.has_uploaded(files.unescape(path)), uploader.adopt
        )
        if plan.resume:
            self._patiently(self.fetch_checkpoints)
        if self._role.name == "evaluator":
            self._fetchers.append(self.fetch_checkpoints)

    def fetch_checkpoints(self) -> None:
        """What the checkpoint path holds of earlier runs and of other tasks."""
        if self._checkpoints:
            self._checkpoints.update()

    def prepare_retry(self) -> None:
        for uploader in self._uploaders:
            self._patiently(uploader.roll_back)
        # Every rank loads the checkpoint, though only one wrote it.
        self._patiently(self.fetch_checkpoints)

    def _patiently(self, step: Callable[[], T]) -> T:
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
        return self._closings.since(moment - QUIET_SECONDS)

    async def keep_copying(self, finished: asyncio.Event, warn: Callable[[str], None]) -> None:
        interval, warned = self._plan.copy_interval, False
        if self._role.name == "evaluator":
            interval = min(interval, _EVALUATOR_PAUSE_SECONDS)
        pause = next_pause = min(_FIRST_PAUSE_SECONDS, interval)
        last_call = self._last_call()
        while self._uploaders or self._fetchers:
            until_last_call = last_call - time.time()
            if await wait_for_event(finished, until_last_call if 0 < until_last_call < next_pause else next_pause):
                return
            # Soon at first, for the user who watches a job start.
            pause = next_pause = min(pause * 1.2, interval)
            try:
                if await in_thread(self._copy):
                    next_pause = min(_BUSY_PAUSE_SECONDS, pause)
            except OSError as error:
                log.warning("cannot copy: %s", error)
                if not warned:
                    warn(f"Cannot copy to or from the checkpoint path, and will keep trying: {error}")
                warned = True

    def _last_call(self) -> float:
        """Shortly before the job's token ends, after which nothing more can be copied. 0 if it has none."""
        end = last_moment_of_login(self._plan, self._plan.outputs.store) if self._plan.outputs else None
        return end - min(_LAST_CALL_SECONDS, (end - time.time()) / 4) if end else 0

    def _copy(self) -> bool:
        """Returns whether the task was in the middle of writing."""
        busy = [uploader.copy_while_running() for uploader in self._uploaders]
        for fetch in self._fetchers:
            fetch()
        return any(busy)

    async def copy_last(self, exit_code: int, ended: float, open_at_kill: AbstractSet[str] = frozenset()) -> List[str]:
        """Returns what it left out as perhaps half written. Raises `OSError` if outputs are lost."""
        self._all_saved = False
        if not self._uploaders:
            if self._role.name != formats.TENSORBOARD and any(names for _, _, names in os.walk(self.path)):
                raise OSError("this client cannot write to the checkpoint path, as it said at submit")
            return []
        deadline = time.monotonic() + self._plan.last_copy_timeout

        def copy() -> List[str]:
            return [path for uploader in self._uploaders for path in uploader.copy_last(exit_code, ended, open_at_kill)]

        while True:
            try:
                left_out = await asyncio.wait_for(in_thread(copy), deadline - time.monotonic())
                self._all_saved = not left_out
                return left_out
            except asyncio.TimeoutError:
                raise OSError(f"the copy took over {self._plan.last_copy_timeout:g} s") from None
            except (OSError, Changed) as error:
                if getattr(error, "errno", None) in _LASTING_FAULTS or time.monotonic() + _RETRY_SECONDS > deadline:
                    raise OSError(getattr(error, "strerror", None) or str(error)) from error
                log.warning("cannot copy, trying again: %s", error)
            await asyncio.sleep(_RETRY_SECONDS)

    def discard_if_saved(self) -> None:
        """The local runtime keeps working directories, and should not keep everything twice."""
        if self._all_saved:
            shutil.rmtree(self.path, ignore_errors=True)
