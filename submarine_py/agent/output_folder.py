"""A task's `$SUBMARINE_OUTPUT_DIR`, and when it is copied: out for most tasks, and in for TensorBoard."""

import asyncio
import errno
import logging
import os
import posixpath
import shutil
import time
from typing import Callable, List, Optional

from . import formats
from .all_jobs import AllJobs
from .formats import Plan, RolePlan
from .mirror import Mirror
from .outputs import Changed, Uploader, is_event_file
from .text import from_native
from .waiting import in_thread, wait_for_event
from .webhdfs import open_store

log = logging.getLogger(__name__)
_FIRST_PAUSE_SECONDS = 3
_BUSY_PAUSE_SECONDS = 2
_RETRY_SECONDS = 5
# Trying again would only keep the task's GPUs for longer.
_LASTING_FAULTS = (errno.EACCES, errno.EDQUOT, errno.ENOSPC, errno.ENOTDIR, errno.EISDIR, errno.EINVAL)


class OutputFolder:
    def __init__(self, plan: Plan, role: RolePlan, is_chief: bool) -> None:
        self.path = os.path.realpath("__submarine_output")
        self._plan = plan
        self._shows_events = role.name == formats.TENSORBOARD
        self._is_chief = is_chief
        self._uploader: Optional[Uploader] = None
        self._fetch: Optional[Callable[[], object]] = None

    def prepare(self) -> None:
        os.makedirs(self.path, exist_ok=True)
        plan, local = self._plan, from_native(self.path)
        if plan.all_jobs_folder:
            self._fetch = AllJobs(open_store(plan.store), plan.all_jobs_folder, local, open_store).update
        if not plan.outputs:
            return
        files = open_store(plan.outputs.store)
        if self._shows_events:
            self._fetch = Mirror(files, plan.outputs.path, local, is_event_file).update
            return
        if plan.resume:
            Mirror(files, plan.outputs.path, local).update()
        plan_file = open_store(plan.store).stat(posixpath.join(plan.run_folder, formats.PLAN_FILE))
        run_began = plan_file.modified if plan_file else 0
        self._uploader = Uploader(files, plan.outputs.path, self.path, self._is_chief, run_began)

    async def keep_copying(self, finished: asyncio.Event, warn: Callable[[str], None]) -> None:
        interval, warned = self._plan.copy_interval, False
        pause = next_pause = min(_FIRST_PAUSE_SECONDS, interval)
        while (self._uploader or self._fetch) and not await wait_for_event(finished, next_pause):
            # Soon at first, for the user who watches a job start.
            pause = next_pause = min(pause * 1.2, interval)
            try:
                if self._fetch:
                    await in_thread(self._fetch)
                if self._uploader:
                    busy = await in_thread(self._uploader.copy_while_running)
                    next_pause = min(_BUSY_PAUSE_SECONDS, pause) if busy else pause
            except OSError as error:
                log.warning("cannot copy: %s", error)
                if not warned:
                    warn(f"Cannot copy to or from the checkpoint path, and will keep trying: {error}")
                warned = True

    async def copy_last(self, exit_code: int, ended: float) -> List[str]:
        """Returns what it left out as perhaps half written. Raises `OSError` if outputs are lost."""
        if not self._uploader:
            if not self._shows_events and any(names for _, _, names in os.walk(self.path)):
                raise OSError("this client cannot write to the checkpoint path, as it said at submit")
            return []
        deadline = time.monotonic() + self._plan.last_copy_timeout
        while True:
            try:
                copying = in_thread(self._uploader.copy_last, exit_code, ended)
                left_out = await asyncio.wait_for(copying, deadline - time.monotonic())
                break
            except asyncio.TimeoutError:
                raise OSError(f"the copy took over {self._plan.last_copy_timeout:g} s") from None
            except (OSError, Changed) as error:
                if getattr(error, "errno", None) in _LASTING_FAULTS or time.monotonic() + _RETRY_SECONDS > deadline:
                    raise OSError(getattr(error, "strerror", None) or str(error)) from error
                log.warning("cannot copy, trying again: %s", error)
            await asyncio.sleep(_RETRY_SECONDS)
        if not left_out:
            # The local runtime keeps working directories, and should not keep everything twice.
            await in_thread(shutil.rmtree, self.path, True)
        return left_out
