"""What happens once a command has its `Job`: the dry run, or the submit and the wait."""

import contextlib
import sys
from collections.abc import Callable, Iterator

import click

from .. import Job
from . import options
from .printing import plain, print_document, say
from .waiting import wait_and_report


def launch(job: Job, *, dry_run: bool, wait: bool) -> int:
    client = options.client()
    if dry_run:
        print_document(client.dry_run(job), "json")
        return 0
    try:
        with progress_bars() as on_progress:
            status = client.submit(job, on_progress=on_progress)
    except KeyboardInterrupt:
        say(f"Interrupted. To see whether the job was started: submarine job show --name {job.name}")
        raise click.Abort from None
    click.echo(f"Submitted {job.name} to {client.location} as {status.application_id}")
    for role in job.roles:
        say(f"  {role.replicas} x {role.name}: {role.resources}")
    if wait:
        return wait_and_report(client, status)
    say(f"To see how it is doing: submarine job show --name {job.name}")
    return 0


@contextlib.contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int | None], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        console=console.Console(stderr=True),
        transient=True,
    )
    tasks: dict[str, progress.TaskID] = {}

    def show(name: str, done: int, total: int | None) -> None:
        if name not in tasks:
            tasks[name] = bars.add_task(plain(name))
        bars.update(tasks[name], completed=done, total=total)

    with bars:
        yield show
