"""`Client`, through which both programs and the commands work with jobs."""

import builtins
import logging
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal

from . import runtimes
from .errors import InvalidInput, JobNotFound
from .job import Environment, Finding, Job, JobStatus, LogChunk, Node, Pruned, Resources, Stacks, TaskUsage, Trial
from .job.fields import TrialName, Word
from .operations.error_translation import Outage, public_api
from .operations.lookup import find, find_ours
from .operations.status.reading import detailed_status
from .operations.submit_notes import status_of_submit
from .settings import DEFAULT_RESOURCES, MAX_IDLE, OUTAGE_LIMIT, Settings, SettingValue

if TYPE_CHECKING:
    from .cron.api import Cron
    from .data.api import DataFiles
    from .operations.executor import PoolExecutor


@public_api
class Client:
    """One user's jobs on one runtime. Every method raises only `SubmarineError` and its subclasses.

    Where a method takes a `job`, that is the name of a job or a schedule, which means its latest run, or NAME/RUN_ID,
    an application's id or a `JobStatus`, which mean that very run.
    Notices go to the logger `submarine_py`.
    """

    # Each method imports what it needs, since the imports take longer than most requests do.

    def __init__(
        self,
        runtime: str | None = None,
        *,
        hadoop_conf_dir: str | os.PathLike[str] | None = None,
        settings: Mapping[str, SettingValue] | None = None,
    ) -> None:
        """Choose the runtime: `yarn`, `local` or `MODULE:CLASS`. The default is `yarn` where Hadoop is configured.

        `settings` override the `submarine.*` keys of the XML files, except those that the site made final.
        """
        self._runtime = runtimes.load(Settings(Path(hadoop_conf_dir) if hadoop_conf_dir else None, settings), runtime)

    @property
    def location(self) -> str:
        """Where this client's jobs run, in words."""
        return self._runtime.location

    @property
    def runtime(self) -> str:
        """The name of this client's runtime, such as `yarn` or `local`."""
        return self._runtime.name

    @property
    def default_resources(self) -> Resources:
        """The site's default resources, for a task whose user names none."""
        return self._runtime.settings.get(DEFAULT_RESOURCES)

    @property
    def longest_idle_time(self) -> float:
        """For how many seconds the site lets a notebook or an executor stay idle. It may be infinite."""
        return self._runtime.settings.get(MAX_IDLE) or math.inf

    @property
    def cron(self) -> "Cron":
        """The user's schedules."""
        from .cron.api import Cron

        return Cron(self._runtime)

    @property
    def data(self) -> "DataFiles":
        """Files on HDFS or, on the local runtime, on this machine."""
        from .data.api import DataFiles

        return DataFiles(self._runtime)

    def dry_run(self, job: Job) -> dict[str, Any]:
        """Return what `submit` would send, with secrets masked. Changes nothing."""
        from .operations.submitting.sequence import dry_run

        return dry_run(self._runtime, job)

    def submit(
        self,
        job: Job,
        *,
        on_progress: Callable[[str, int, int | None], None] | None = None,
        on_claim: Callable[[JobStatus], object] | None = None,
    ) -> JobStatus:
        """Start the job and return at once. `on_progress` gets each upload's name, bytes sent and total.

        `on_claim` gets the run before anything of it can start, so that an interrupted caller can `stop` it.
        A job with a `key` starts nothing if that key's run is live or has succeeded, and this returns that run.
        """
        from .operations.probe import probe
        from .operations.submitting.sequence import submit_once

        return submit_once(self._runtime, job, probe, on_progress, on_claim)

    def rerun(self, job: str | JobStatus, *, resume: bool = False) -> JobStatus:
        """Submit that run's job again under its name, with the very files that it had. Its data is listed anew."""
        from .operations.submitting.sequence import rerun

        return rerun(find_ours(self._runtime, job), resume)

    def status(self, job: str | JobStatus) -> JobStatus:
        """The job's status now. This works for jobs that the Java client submitted, too."""
        try:
            run = find(self._runtime, job)
        except JobNotFound:
            if isinstance(job, str) and (submitting := status_of_submit(self._runtime, job)):
                return submitting
            raise
        is_latest = job == run.record.name
        status = detailed_status(run, is_latest=is_latest)
        return (is_latest and status.state.ended and status_of_submit(self._runtime, status.name)) or status

    def list(self, *, all_users: bool = False) -> builtins.list[JobStatus]:
        """The status of each job's latest run. Other users' jobs show only what YARN tells everyone."""
        from .operations.listing import list_jobs

        return list_jobs(self._runtime, all_users)

    def runs(self, name: str | None = None) -> builtins.list[JobStatus]:
        """Every run, or those of one job, the newest first. Outputs that have no record any more are `UNKNOWN`."""
        from .operations.listing import list_runs

        return list_runs(self._runtime, name)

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

        # Looking up a name does not wait out an outage, since the cluster's address may simply be wrong.
        awaited = job if isinstance(job, JobStatus) else find_ours(self._runtime, job)
        return wait(self._runtime, awaited, timeout, on_change, until)

    def logs(
        self,
        job: str | JobStatus,
        *,
        instance: str | None = None,
        all_instances: bool = False,
        follow: bool = False,
        tail: int | None = None,
        stream: Literal["stdout", "stderr"] | None = None,
        diagnose: bool = False,
        attempt: int | None = None,
        previous: bool = False,
        trial: TrialName | None = None,
    ) -> Iterator[LogChunk]:
        """The chief's stdout and stderr, unless told otherwise. `tail` counts the lines of each file.

        `follow` goes on until the job ends. `diagnose` gives the agent's and the master's own logs instead.
        `attempt` gives the container that a task had then, and `previous` the last one that it lost.
        With `trial`, they choose among that trial's starts.
        """
        from .operations.logs import Logs, TrialLogs

        if (tail or 0) < 0:
            raise InvalidInput("tail must be 0 or more.")
        if previous and attempt is not None:
            raise InvalidInput("previous and attempt contradict each other. Keep one.")
        streams = [stream] if stream else ["stdout", "stderr"]
        if trial is not None and (instance or all_instances or diagnose):
            raise InvalidInput("A trial's log is its own, so it goes with no instance and no diagnosis. Keep one.")

        def find_logs() -> Logs:
            if trial is not None:
                return TrialLogs(find_ours(self._runtime, job), trial, streams, attempt, previous)
            run = find(self._runtime, job)
            if run.record.trials and not diagnose:
                logging.getLogger(__name__).info("Each trial has a log of its own. Choose one with --trial N.")
            return Logs(run, instance, all_instances, streams, diagnose, attempt, previous)

        # As in `wait`, only a status shows that the cluster's address is right.
        if follow and isinstance(job, JobStatus):
            return Outage(self._runtime.settings.get(OUTAGE_LIMIT)).wait_out(find_logs).read(follow, tail)
        return find_logs().read(follow, tail)

    def trials(self, job: str | JobStatus) -> builtins.list[Trial]:
        """A sweep's trials in their order, live or afterwards."""
        from .operations.trials import list_trials

        return list_trials(find_ours(self._runtime, job))

    def result(self, job: str | JobStatus, *, timeout: float | None = None) -> Any:
        """Wait for a job of `Job.from_function`, and return its chief's value. Raises if the job did not succeed."""
        from .operations.result import result

        return result(find_ours(self._runtime, job), timeout)

    def executor(
        self,
        workers: int = 1,
        *,
        resources: Resources | None = None,
        idle_timeout: float = 300,
        initializer: Callable[..., object] | None = None,
        initargs: Sequence[Any] = (),
        **fields: Any,
    ) -> "PoolExecutor":
        """A `concurrent.futures.Executor` on a pool of containers. `fields` are those of a `Job`, such as `python_env`.

        Each worker's Python first calls `initializer(*initargs)`. If this process goes away, the pool ends
        `idle_timeout` seconds later.
        """
        from .operations.executor import start

        return start(
            self._runtime, workers, resources or self.default_resources, idle_timeout, fields, initializer, initargs
        )

    def exec(
        self,
        job: str | JobStatus,
        command: Sequence[Word] = (),
        *,
        instance: str | None = None,
        stdin: BinaryIO | None = None,
        stdout: BinaryIO | None = None,
        stderr: BinaryIO | None = None,
        terminal: bool = False,
    ) -> int:
        """Run a command, or a shell, in a running task's container, and return its exit code.

        Its output goes to this process's by default. With `terminal`, `stdin` must be one.
        """
        from .operations.agents import Agents

        if terminal and not (stdin and stdin.isatty()):
            raise InvalidInput("With terminal, stdin must be a terminal.")
        streams = stdin, stdout or sys.stdout.buffer, stderr or sys.stderr.buffer
        return Agents(find_ours(self._runtime, job)).execute(instance, command, streams, terminal)

    def port_forward(
        self,
        job: str | JobStatus,
        port: int | str,
        *,
        on_start: Callable[[int], None],
        local_port: int | None = None,
        instance: str | None = None,
    ) -> JobStatus:
        """Carry connections from 127.0.0.1 to a task's port, by number or name, until the job ends.

        `on_start` gets the local port. With no `local_port`, that is the task's number if it is free here.
        """
        from .operations.port_forward import port_forward

        return port_forward(find_ours(self._runtime, job), port, local_port, instance, on_start)

    def usage(self, job: str | JobStatus) -> dict[str, TaskUsage]:
        """What each running task uses now, by task name."""
        from .operations.agents import Agents

        return Agents(find_ours(self._runtime, job)).usage()

    def stacks(self, job: str | JobStatus, *, stored: bool = False) -> builtins.list[Stacks]:
        """The stacks of the job's Pythons now. With `stored`, or after its end, those that it stored, oldest first."""
        from .operations.stacks import stacks

        return stacks(find_ours(self._runtime, job), stored)

    def nodes(self, *, with_jobs: bool = False) -> builtins.list[Node]:
        return self._runtime.cluster.nodes(with_jobs, self.list)

    def stop(self, job: str | JobStatus, *, grace: float | None = None, trial: TrialName | None = None) -> JobStatus:
        """Send SIGTERM, allow `grace` seconds to save, then kill. Returns once all is freed. Safe to repeat.

        With `trial`, it stops only that one of a sweep.
        """
        from .operations.stop import stop
        from .operations.trials import stop_trial

        if not math.isfinite(grace or 0):
            raise InvalidInput("grace must be a finite number of seconds.")
        run = find_ours(self._runtime, job)
        return stop(run, grace) if trial is None else stop_trial(run, trial, grace)

    def scale(self, job: str | JobStatus, workers: int) -> JobStatus:
        """Have an elastic job, a sweep or an executor aim for that many workers. Returns at once."""
        from .operations.scale import scale

        return scale(find_ours(self._runtime, job), workers)

    def renew(self, job: str | JobStatus) -> JobStatus:
        """Give a running job fresh HDFS tokens from the user's Kerberos login. `tokens_end` says when they end."""
        from .operations.renew import renew

        return renew(find_ours(self._runtime, job))

    def delete(self, name: str, *, purge: bool = False) -> None:
        """Stop the job and remove the records of all its runs. `purge` also deletes the files that they wrote."""
        from .operations.cleanup import delete

        delete(self._runtime, name, purge)

    def prune(self, seconds: float, *, dry_run: bool = False) -> builtins.list[Pruned]:
        """Remove runs that ended at least `seconds` ago, and cache entries that no other run uses. Outputs stay."""
        from .operations.cleanup import prune

        return prune(self._runtime, seconds, dry_run)

    def environments(self) -> builtins.list[Environment]:
        """The environments whose layers are in the upload cache, the last used first."""
        from .operations.environments import list_environments

        return list_environments(self._runtime)

    def remove_environment(self, environment_id: str) -> int:
        """Drop an environment's own layers from the cache, and have it solved anew. Returns the bytes freed."""
        from .operations.environments import remove_environment

        return remove_environment(self._runtime, environment_id)

    def download(
        self, job: str | JobStatus, folder: str | os.PathLike[str], *, trial: TrialName | None = None
    ) -> builtins.list[Path]:
        """Copy that run's outputs, or one trial's, into a new or empty folder, all or none. Returns the files."""
        from .operations.download import download

        return download(self._runtime, job, Path(folder), trial)

    def serve_tensorboard(
        self,
        jobs: Sequence[str | JobStatus],
        *,
        on_start: Callable[[str], None],
        host: str = "127.0.0.1",
        port: int = 6006,
        share: bool = False,
    ) -> None:
        """Run TensorBoard on this machine until interrupted. `on_start` gets its URL, which is its login too."""
        from .operations.tensorboard import serve_tensorboard

        if not 0 <= port < 65536:
            raise InvalidInput(f"port must be between 0 and 65535, not {port}.")
        serve_tensorboard([find_ours(self._runtime, job) for job in jobs], host, port, share, on_start)

    def check(self, *, queue: str | None = None, run_job: bool = False) -> Iterator[Finding]:
        """Try each thing that jobs need. With `run_job`, also run a tiny job and attach to it."""
        from .operations.check import check

        return check(self._runtime, queue, run_job)

    def install_python(self, conda_env: str | os.PathLike[str] | None = None) -> str:
        """Store a spare Python for containers that have none. Returns where it is."""
        from .operations.spare_python import install

        return install(self._runtime, Path(conda_env) if conda_env else None)
