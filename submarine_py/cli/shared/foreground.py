"""For commands whose job lives only as long as they do."""

import contextlib
from collections.abc import Iterator

import click

from ... import Client, JobStatus, SubmarineError
from ..output import say
from .waiting import tell_of_outputs


@contextlib.contextmanager
def stopping_if_interrupted(client: Client, status: JobStatus) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, BrokenPipeError) as interruption:
        # After a hang-up, any message can fail.
        with contextlib.suppress(OSError):
            say(f"Stopping {status.name}, which saves its outputs.")
        stopped = client.stop(status)
        with contextlib.suppress(OSError):
            tell_of_outputs(stopped)
            say(f"{stopped.name} {stopped.state}: {stopped.message}")
        if isinstance(interruption, BrokenPipeError):
            raise
        if stopped.has_unsaved_outputs:
            raise SubmarineError(f"Not all outputs of {stopped.name} were saved.") from None
        raise click.Abort from None
    except SubmarineError:
        say(f"{status.name} may still be running. To end it: submarine stop {status.name}")
        raise
