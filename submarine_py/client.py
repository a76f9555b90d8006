"""The one way in to jobs, for programs and for the commands alike."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import runtimes
from .errors import JobNotFound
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
    def __init__(
        self,
        runtime: str | None = None,
        *,
        hadoop_conf_dir: str | os.PathLike[str] | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        """`runtime` is `yarn`, `local` or `MODULE:CLASS`; by default, `yarn` where Hadoop is configured.

        `settings` override the `submarine.*` keys of the XML files, except those that the site made final.
        """
        self._runtime = runtimes.load(Settings(Path(hadoop_conf_dir) if hadoop_conf_dir else None, settings), runtime)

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
        """Also knows the jobs that the Java client submitted."""
        try:
            return Run.find(self._runtime, job).status()
        except JobNotFound:
            from .operations.java_job import java_status

            if status := java_status(self._runtime, job if isinstance(job, str) else job.name):
                return status
            raise

    @explained()
    def wait(
        self,
        job: str | JobStatus,
        *,
        timeout: float | None = None,
        on_change: Callable[[JobStatus], None] | None = None,
        until: Callable[[JobStatus], bool] | None = None,
    ) -> JobStatus:
        """Return the job's last status, whether it succeeded or not. Raises `WaitTimeout` if time is up.

        With `until`, return as soon as that holds of the status, even if the job goes on.
        """
        from .operations.wait import wait

        return wait(Run.find(self._runtime, job), timeout, on_change, until)

    @explained()
    def download(self, job: str | JobStatus, folder: str | os.PathLike[str]) -> list[Path]:
        """Copy the job's checkpoint path into a new or empty folder. Returns the files."""
        from .operations.results import download

        return download(Run.find(self._runtime, job), Path(folder))

    @explained()
    def serve_tensorboard(
        self,
        jobs: Sequence[str | JobStatus],
        *,
        on_start: Callable[[str], None],
        host: str = "127.0.0.1",
        port: int = 6006,
    ) -> None:
        """Run TensorBoard on this machine until interrupted. `on_start` gets its URL."""
        from .operations.results import serve_tensorboard

        serve_tensorboard([Run.find(self._runtime, job) for job in jobs], host, port, on_start)

    @explained()
    def install_python(self, conda_env: str | os.PathLike[str] | None = None) -> str:
        """Store a spare Python for containers that have none. Returns where it is."""
        from .operations.spare_python import install

        return install(self._runtime, Path(conda_env) if conda_env else None)
