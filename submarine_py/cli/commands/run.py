"""`submarine run`"""

import logging
import sys
from collections.abc import Iterator
from typing import Any

import click

from ... import Client, JobNotFound, JobStatus, LogChunk, State, SubmarineError
from ..flags.project import ProjectCommand
from ..flags.run import client_and_run, run_flags
from ..output import say
from ..output.log_lines import prefixed
from ..output.streams import open_stdout
from ..shared import help_text, launching, waiting
from ..shared.waiting import stopping_if_interrupted

log = logging.getLogger(__name__)


@click.command("run", cls=ProjectCommand)
@help_text.example("submarine run --framework pytorch --workers 2 --gpus 1 -- python train.py --lr 0.1")
@run_flags
@click.pass_context
def command(ctx: click.Context, /, **flags: Any) -> int:
    """Run a command as a job, as if here: send this folder, show the output, and exit with the command's code.

    Ctrl-C stops the job. [tool.submarine] in pyproject.toml may hold any of these flags.
    """
    client, job = client_and_run(ctx, flags)
    if flags["dry_run"] or flags["detach"]:
        return launching.launch(client, job, dry_run=flags["dry_run"], wait=False)
    open_stdout()
    status, tell = launching.submit(client, job), waiting.progress_teller()
    with stopping_if_interrupted(client, status):
        launching.announce(client, status, on_stderr=True)
        status = client.wait(status, on_change=tell, until=lambda now: bool(now.started))
        was_shown = bool(status.started) and _show_output(client, status)
        status = client.wait(status, on_change=tell)
    if not was_shown and status.stderr_tail:
        say(status.stderr_tail)
    waiting.advise_on_environment(status)
    say(f"{status.name} {status.state}: {status.message}")
    return 0 if status.state == State.SUCCEEDED else status.exit_code or 1


def _show_output(client: Client, status: JobStatus) -> bool:
    """A lone task's two streams stay apart. Those of several tasks go to stdout, with a name before each line."""
    shown = {task.name for task in status.tasks if not task.is_tensorboard}
    chunks = (chunk for chunk in client.logs(status, all_instances=True, follow=True) if chunk.task in shown)
    try:
        for is_error, data in (
            _apart(chunks) if len(shown) == 1 else ((False, data) for data in prefixed(chunks, False))
        ):
            stream = (sys.stderr if is_error else sys.stdout).buffer
            stream.write(data)
            stream.flush()
    except JobNotFound:
        raise
    except SubmarineError as fault:
        log.warning("%s", fault)
        return False
    return True


def _apart(chunks: Iterator[LogChunk]) -> Iterator[tuple[bool, bytes]]:
    return ((chunk.file.startswith("stderr"), chunk.data) for chunk in chunks)
