"""`submarine notebook`, which runs JupyterLab as a job and forwards its port."""

import contextlib
import io
import shlex
import signal
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ... import PLAIN_FRAMEWORK, Client, JobNotFound, JobStatus, Localization, SubmarineError
from ..arena.flags import client_and_job
from ..flags.project import ProjectCommand
from ..flags.run import NOTEBOOK, in_project, notebook_flags
from ..output import say
from ..shared import launching, options, reporting

_LABEL = "submarine/notebook"
_SERVER, _TOKEN_FILE = ".notebook-server.py", '"$WORK_DIR/__submarine_notebook"'
_START_SECONDS = 600
_READ_TOKEN = (
    f"for _ in $(seq {5 * _START_SECONDS}); do [ -s {_TOKEN_FILE} ] && break; sleep 0.2; done; cat {_TOKEN_FILE}"
)


@click.command("notebook", cls=ProjectCommand, **NOTEBOOK)
@options.example("submarine notebook --gpus 1")
@notebook_flags
@click.pass_context
def command(ctx: click.Context, /, **flags: Any) -> int:
    """Start JupyterLab in a container, and print its address on this machine. Ctrl-C saves and stops it.

    Words after -- are further options for JupyterLab.
    """
    if not all(word.startswith("-") for word in flags["command"][:1]) or not flags["idle_timeout"]:
        ctx.fail("A notebook takes no command, and its --idle-timeout must be above 0.")
    own = {"command": ["true"], "workers": 1, "resume": True}
    client, job = client_and_job(ctx, PLAIN_FRAMEWORK, in_project(flags | own))
    if (idle_seconds := min(flags["idle_timeout"], client.longest_idle_time)) < flags["idle_timeout"]:
        say(f"On this site, a notebook ends after {idle_seconds:g} s with no use.")
    line = f'exec "${{SUBMARINE_PYTHON:-python3}}" "$WORK_DIR/{_SERVER}" {_TOKEN_FILE} {idle_seconds}'
    line = " ".join([line, *map(shlex.quote, flags["command"])])
    job = replace(job, roles=[replace(job.roles[0], command=line), *job.roles[1:]])
    server = Localization(str(Path(__file__).with_name("notebook_server.py")), _SERVER)
    job = replace(job, files=[server], labels={**job.labels, _LABEL: "true"}, implied_packages=["jupyterlab"])
    if flags["dry_run"]:
        return launching.launch(client, job, dry_run=True, wait=False)
    if status := _live_notebook(client, job.name):
        say(f"{job.name} is running already, with the flags that it was started with. Ctrl-C leaves it running.")
    elif flags["detach"]:
        status = launching.submit(client, job, on_stderr=True)
    else:
        with launching.running(client, job) as status:
            return _serve(client, status, flags["port"])
    try:
        return _serve(client, status, flags["port"])
    except KeyboardInterrupt:
        say(f"{job.name} runs on until it has been idle. To end it now: submarine stop {job.name}")
        return 128 + signal.SIGINT


def _live_notebook(client: Client, name: str) -> JobStatus | None:
    with contextlib.suppress(JobNotFound):
        status = client.status(name)
        return status if _LABEL in status.labels and not status.state.ended else None
    return None


def _serve(client: Client, status: JobStatus, port: int | None) -> int:
    show_progress = reporting.progress_printer()
    status = client.wait(status, on_change=show_progress, until=lambda now: bool(now.started))
    if token := _token(client, status):

        def announce(number: int) -> None:
            click.echo(f"http://127.0.0.1:{number}/lab?token={token}")

        client.port_forward(status, "main", on_start=announce, local_port=port or 0)
    status = client.wait(status, timeout=_START_SECONDS, on_change=show_progress)
    say(status.stderr_tail or f"The notebooks are in {status.checkpoint_path}, and come back next time.")
    reporting.advise_on_environment(status)
    say(reporting.state_line(status))
    return int(status.state != "SUCCEEDED")


def _token(client: Client, status: JobStatus) -> str:
    """Reads Jupyter's token, which exists only in the container. Returns an empty one if the server has ended."""
    for tries_left in reversed(range(20)):
        try:
            client.exec(status, ["sh", "-c", _READ_TOKEN], stdout=(token := io.BytesIO()), stderr=io.BytesIO())
            return token.getvalue().decode()
        except SubmarineError:
            # The task's command may not have begun, or may have failed just now.
            with contextlib.suppress(TimeoutError):
                client.wait(status, timeout=1)
                return ""
            if not tries_left:
                raise
    return ""
