"""The one way in to jobs, for programs and for the commands alike."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import runtimes
from .job.model import Job
from .job.status import JobStatus
from .operations.faults import explained
from .operations.run import Run
from .settings import Settings


class Client:
    """One user's jobs on one runtime. Every method raises only `SubmarineError` and its subclasses.

    Where a method takes a `job`, that is a name, which means its latest run, or a `JobStatus`, which
    means the very run that it describes. Notices go to the logger `submarine_py`.
    """

    @explained()
    def __init__(self, runtime: str | None = None, *, hadoop_conf_dir: str | os.PathLike[str] | None = None) -> None:
        """`runtime` is `yarn`, `local` or `MODULE:CLASS`; by default, `yarn` where Hadoop is configured."""
        self._runtime = runtimes.load(Settings(Path(hadoop_conf_dir) if hadoop_conf_dir else None), runtime)

    @property
    def location(self) -> str:
        """Where this client's jobs run, in words."""
        return self._runtime.location

    @explained()
    def dry_run(self, job: Job) -> dict[str, Any]:
        """What `submit` would send, with secrets masked. Changes nothing."""
        from .operations.submit import dry_run

        return dry_run(self._runtime, job)

    @explained()
    def submit(self, job: Job, *, on_progress: Callable[[str, int, int | None], None] | None = None) -> JobStatus:
        """Start the job and return at once. `on_progress` gets each upload's name, bytes sent and total."""
        from .operations.submit import submit

        return submit(self._runtime, job, on_progress)

    @explained()
    def status(self, job: str | JobStatus) -> JobStatus:
        return Run.find(self._runtime, job).status()

    @explained()
    def wait(
        self,
        job: str | JobStatus,
        *,
        timeout: float | None = None,
        on_change: Callable[[JobStatus], None] | None = None,
    ) -> JobStatus:
        """Return the job's last status, whether it succeeded or not. Raises `WaitTimeout` if time is up."""
        from .operations.wait import wait

        return wait(Run.find(self._runtime, job), timeout, on_change)
