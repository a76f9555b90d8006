"""Lets the guard kill a frozen agent, since a task that is alone in its job has no peer to miss its heartbeats."""

import contextlib
import os
import signal

# This signal is ignored by default, so it harms no process that has taken over the guard's id.
_BEAT = signal.SIGURG
_BEAT_SECONDS = 2
_SUSPICIOUS_SECONDS = 5
_DEFAULT_PATIENCE_SECONDS = 60


def watch(agent: int) -> None:
    """Kills the agent if its heartbeats stop. It takes two alarms, so one paused along with its guard can recover."""

    def expect_beat(*_: object) -> None:
        signal.signal(signal.SIGALRM, suspect)
        signal.setitimer(signal.ITIMER_REAL, _SUSPICIOUS_SECONDS)

    def suspect(*_: object) -> None:
        signal.signal(signal.SIGALRM, kill)
        signal.setitimer(signal.ITIMER_REAL, _heartbeat_timeout())

    def kill(*_: object) -> None:
        with contextlib.suppress(OSError):
            os.kill(agent, signal.SIGKILL)
            os.write(2, b"submarine: this task's agent froze, and was killed.\n")

    signal.signal(_BEAT, expect_beat)
    expect_beat()


def disarm() -> None:
    """Stops the alarms. Python drops its handlers as it exits, and an alarm then would fail a successful task."""
    signal.signal(_BEAT, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    signal.setitimer(signal.ITIMER_REAL, 0)


async def send_heartbeats(guard: int) -> None:
    import asyncio

    while os.getppid() == guard:
        os.kill(guard, _BEAT)
        await asyncio.sleep(_BEAT_SECONDS)


def _heartbeat_timeout() -> float:
    # These are imported only now, to keep the guard small.
    try:
        from ..common.files import documents
        from ..common.protocol import formats

        with open(formats.PLAN_LINK, "rb") as file:
            return float(documents.decode(file.read())["heartbeat_timeout"])
    except (OSError, ImportError):  # The command may have deleted our files from the working directory.
        return _DEFAULT_PATIENCE_SECONDS
