"""What a command says while it waits for a job, when the job ends, and after Ctrl-C or an error."""

import contextlib
import math
import re
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import click

from ... import Client, Event, JobNotFound, JobStatus, State, SubmarineError
from ..output import plain, say

T = TypeVar("T")
_REPEAT_SECONDS = 15
_STOP_REQUEST_SECONDS = 20


def state_line(status: JobStatus) -> str:
    return f"{status.name} {status.state}: {status.message}"


def _event_line(event: Event) -> str:
    names_source = event.source == "job" or event.source in event.message.replace("'", " ").split()
    return event.message if names_source else f"{event.source}: {event.message}"


@contextlib.contextmanager
def if_interrupted(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(message)
        raise click.Abort from None


def for_each(names: Sequence[T], act: Callable[[T], str]) -> int:
    """Prints what `act` returns for each name, and goes on after one that fails. Returns the exit code."""
    exit_code = 0
    for name in names:
        try:
            click.echo(plain(act(name)))
        except SubmarineError as error:
            say(f"Error: {error}")
            exit_code = error.exit_code
    return exit_code


@contextlib.contextmanager
def stopping_if_interrupted(client: Client) -> Iterator[list[JobStatus]]:
    """Yields a list for a submit's claims. An interruption of the block stops the last run in it."""
    claimed: list[JobStatus] = []
    try:
        yield claimed
    except (KeyboardInterrupt, BrokenPipeError) as interruption:
        _defer_interrupts()
        stopped = _stop(client, claimed[-1]) if claimed else None
        if isinstance(interruption, BrokenPipeError):
            raise
        if stopped and stopped.has_unsaved_outputs:
            raise SubmarineError(f"Not all outputs of {stopped.name} were saved.") from None
        with contextlib.suppress(OSError):
            say(state_line(stopped) if stopped else "Interrupted. No job was started.")
        raise click.Abort from None


def _defer_interrupts() -> None:
    """Ignores further signals for as long as a request to stop may take to reach the job."""
    deadline = time.monotonic() + _STOP_REQUEST_SECONDS

    def interrupt(*_: object) -> None:
        if time.monotonic() > deadline:
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)


def _stop(client: Client, status: JobStatus) -> JobStatus | None:
    # After a hang-up, any message can fail.
    with contextlib.suppress(OSError):
        say(f"Stopping {status.name}, which saves its outputs.")
    with contextlib.suppress(JobNotFound), warning_if_left_running(status):
        stopped = client.stop(status)
        with contextlib.suppress(OSError):
            report_outputs(stopped)
        return stopped
    return None


@contextlib.contextmanager
def warning_if_left_running(status: JobStatus) -> Iterator[None]:
    try:
        yield
    except SubmarineError as error:
        if not isinstance(error, JobNotFound):
            say(f"{status.name} may still be running. To end it: submarine stop {status.name}")
        raise


def progress_printer() -> Callable[[JobStatus], None]:
    """Makes an `on_change` for a wait, which prints each piece of news once."""
    said: set[str] = set()
    last_said: dict[str, float] = {}

    def show(status: JobStatus) -> None:
        # A message that differs only in its amounts, as a fetch's does, is repeated only now and then.
        wording = re.sub(
            r"[\d,]+| Stopped early.*" if status.trials or status.files else r"[\d.]+ [KMGT]?i?B\b|(?<=unpacked )\d+",
            "",
            status.message,
        )
        is_news = time.monotonic() - last_said.get(wording, -math.inf) > _REPEAT_SECONDS
        lines = [f"{status.state}: {status.message}"] if is_news and not status.state.ended else []
        if is_news:
            last_said[wording] = time.monotonic()
        if len(status.tasks) <= 20:
            done = (task for task in status.tasks if task.state == "Completed" and task.exit_code == 0)
            lines += [f"{task.name} exited with code 0" for task in done]
        lines += [f"{label}: {url}" for label, url in status.links.items()]
        # The failure itself is told at the end.
        warnings = (
            event for event in status.events if (event.warning or event.kind) and event.message not in status.message
        )
        # An event comes before the state that it led to.
        for line in [*map(_event_line, warnings), *lines]:
            if line not in said:
                said.add(line)
                say(f"{time.strftime('%H:%M:%S')} {line}")

    return show


def wait_and_report(client: Client, job: str | JobStatus, timeout: float | None = None) -> int:
    """Waits for the job, and says how it ended. Returns the exit code, which is 0 only for success."""
    name = job if isinstance(job, str) else job.name
    with if_interrupted(f"Stopped waiting. The job keeps running; see it with: submarine get {name}"):
        status = client.wait(job, timeout=timeout, on_change=progress_printer())
    if status.state != State.SUCCEEDED:
        say(status.message)
        if status.stderr_tail:
            say(f"The end of {status.failed_task}'s stderr:")
            say("\n".join(f"  {line}" for line in status.stderr_tail.splitlines()))
        advise_on_environment(status)
        if status.advice:
            say(status.advice)
    click.echo(plain(state_line(status)))
    return 0 if status.state == State.SUCCEEDED else 1


def report_outputs(status: JobStatus) -> None:
    """Says what was set aside or lost, where no wait has shown the job's events."""
    for event in status.events:
        if event.kind and event.message != status.message:
            say(_event_line(event))


def advise_on_environment(status: JobStatus) -> None:
    last_lines = "\n".join(status.stderr_tail.splitlines()[-3:])
    if status.exit_code == 127 or "No module named" in last_lines:
        say(
            "Something that the command needs is not installed in the task. Add it to the project's requirements or "
            "with --with PACKAGE, or use a --python-env or an --image that has it."
        )
