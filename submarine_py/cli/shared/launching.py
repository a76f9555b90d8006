"""What happens once a command has its `Job`: the dry run, or the submit and the wait."""

import contextlib
from collections import Counter
from collections.abc import Iterator

import click

from ... import Client, Job, JobStatus, WaitTimeout
from ..output import counted, print_document, progress_bars, say
from ..output import job_view as view
from . import reporting

_TENSORBOARD_SECONDS = 90
_ROUTES = {"direct": "direct", "services": "services, through the YARN Services API"}


def launch(client: Client, job: Job, *, dry_run: bool, wait: bool) -> int:
    if dry_run:
        print_document(client.dry_run(job), "json")
        return 0
    return after_submit(client, submit(client, job), wait)


def submit(client: Client, job: Job, on_stderr: bool = False) -> JobStatus:
    with reporting.if_interrupted(f"Interrupted. To see whether the job was started: submarine get {job.name}"):
        return _submit_and_announce(client, job, [], on_stderr)


@contextlib.contextmanager
def running(client: Client, job: Job) -> Iterator[JobStatus]:
    """Submits the job for the length of the block. An interruption at any moment stops it, unless it was joined."""
    with reporting.stopping_if_interrupted(client) as claimed:
        status = _submit_and_announce(client, job, claimed, on_stderr=True)
        with reporting.warning_if_left_running(status):
            yield status


def _submit_and_announce(client: Client, job: Job, claimed: list[JobStatus], on_stderr: bool) -> JobStatus:
    """`claimed` gets the run that this submit makes, and is left empty if it joins the run of its key."""
    with progress_bars() as on_progress:
        status = client.submit(job, on_progress=on_progress, on_claim=claimed.append)
    claimed[:] = [each for each in claimed if each.run_id == status.run_id]
    if claimed:
        announce(client, status, on_stderr)
    else:
        click.echo(f"Joined {status.name} on {client.location} as {status.application_id}", err=on_stderr)
    return status


def after_submit(client: Client, status: JobStatus, wait: bool) -> int:
    if wait:
        return reporting.wait_and_report(client, status)
    if any(task.is_tensorboard for task in status.tasks):
        _announce_tensorboard(client, status)
    say(f"To see how it is doing: submarine {'trials' if status.trials else 'get'} {status.name}")
    return 0


def announce(client: Client, status: JobStatus, on_stderr: bool = False) -> None:
    click.echo(f"Submitted {status.name} to {client.location} as {status.application_id}", err=on_stderr)
    for role, count in Counter(task.role for task in status.tasks).items():
        say(f"  {count} x {role}: {next(task.resources for task in status.tasks if task.role == role)}")
    gpus, vcores = view.requested(status, "gpus"), view.requested(status, "vcores")
    amounts = counted(len(status.tasks), "task"), counted(gpus, "GPU"), counted(vcores, "vcore")
    say(f"  In all: {', '.join(amounts)}, {view.total_memory(status)} of memory")
    if status.trials:
        say(f"  Trials: {status.trials.total}")
    if status.after:
        say(f"  After: {', '.join(status.after)}")
    if status.route in _ROUTES:
        say(f"  Route: {_ROUTES[status.route]}")
    if status.commit:
        say(f"  Code: commit {status.commit}")


def _announce_tensorboard(client: Client, status: JobStatus) -> None:
    """Waits for TensorBoard's address, which is known only once it has a container, and prints it."""
    say("Waiting for TensorBoard's address. Ctrl-C leaves the job running.")
    with contextlib.suppress(WaitTimeout, KeyboardInterrupt):
        status = client.wait(status, timeout=_TENSORBOARD_SECONDS, until=_tensorboard_has_started)
    if status.tensorboard_url:
        click.echo(f"TensorBoard: {status.tensorboard_url}")
    else:
        say("TensorBoard is not running now. `submarine get` gives its address while it is.")


def _tensorboard_has_started(status: JobStatus) -> bool:
    return any(task.is_tensorboard and task.state not in ("Pending", "Waiting") for task in status.tasks)
