"""The commands that run a project's command: `run`, `sweep` and `map`."""

import logging
import sys
from typing import Any

import click

from ... import Client, JobNotFound, JobStatus, State, SubmarineError
from ..flags.project import ProjectCommand
from ..flags.run import (
    MAP,
    MAP_EXAMPLE,
    RUN_EXAMPLE,
    SWEEP,
    SWEEP_EXAMPLE,
    client_and_map,
    client_and_run,
    client_and_sweep,
    map_flags,
    run_flags,
    sweep_flags,
)
from ..output import open_stdout, say
from ..output.printing import prefixed
from ..shared import launching, options, reporting
from ..shared.launching import launch

log = logging.getLogger(__name__)


@click.command("run", cls=ProjectCommand)
@options.example(f"submarine run {RUN_EXAMPLE}")
@run_flags
@click.pass_context
def run(ctx: click.Context, /, **flags: Any) -> int:
    """Run a command as a job, as if here: send this folder, show the output, and exit with the command's code.

    Ctrl-C stops the job. [tool.submarine] in pyproject.toml may hold any of these flags.
    """
    client, job = client_and_run(ctx, flags)
    if flags["dry_run"] or flags["detach"]:
        return launching.launch(client, job, dry_run=flags["dry_run"], wait=False)
    open_stdout()
    show_progress = reporting.progress_printer()

    def show_start(status: JobStatus) -> None:
        # Whatever came after the start is told after the output.
        if not status.started or (not status.state.ended and not any(task.ended for task in status.tasks)):
            show_progress(status)

    with launching.running(client, job) as status:
        status = client.wait(status, on_change=show_start, until=lambda now: bool(now.started))
        was_shown = bool(status.started) and _show_output(client, status)
        status = client.wait(status, on_change=show_progress)
    if not was_shown and status.stderr_tail:
        say(status.stderr_tail)
    reporting.advise_on_environment(status)
    say(reporting.state_line(status))
    return 0 if status.state == State.SUCCEEDED else status.exit_code or 1


def _show_output(client: Client, status: JobStatus) -> bool:
    """Shows the output, and returns whether it could. Several tasks share stdout, with a name before each line."""
    shown = {task.name for task in status.tasks if not task.is_tensorboard}
    chunks = (chunk for chunk in client.logs(status, all_instances=True, follow=True) if chunk.task in shown)
    if len(shown) == 1:
        pieces = ((chunk.file.startswith("stderr"), chunk.data) for chunk in chunks)
    else:
        pieces = ((False, data) for data in prefixed(chunks, False))
    try:
        for is_error, data in pieces:
            stream = (sys.stderr if is_error else sys.stdout).buffer
            stream.write(data)
            stream.flush()
    except JobNotFound:
        raise
    except SubmarineError as fault:
        log.warning("%s", fault)
        return False
    return True


@click.command("sweep", cls=ProjectCommand, **SWEEP)
@options.example(f"submarine sweep {SWEEP_EXAMPLE}")
@sweep_flags
@click.pass_context
def sweep(ctx: click.Context, /, **flags: Any) -> int:
    """Run a command once for each combination of parameters, in containers that go from one trial to the next."""
    return launch(*client_and_sweep(ctx, flags), dry_run=flags["dry_run"], wait=flags["wait"])


@click.command("map", cls=ProjectCommand, **MAP)
@options.example(f"submarine map {MAP_EXAMPLE}")
@map_flags
@click.pass_context
def map_files(ctx: click.Context, /, **flags: Any) -> int:
    """Run a command for each file of a folder, a glob or job:NAME, and gather the results in one folder.

    %file% is one file, or %files% a batch. The command writes its results to $SUBMARINE_OUTPUT_DIR.
    """
    return launch(*client_and_map(ctx, flags), dry_run=flags["dry_run"], wait=flags["wait"])
