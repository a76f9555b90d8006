"""Where the `submarine` command starts. It imports little, so that signals are handled during the slow imports."""

import contextlib
import gc
import os
import signal
import sys


def main() -> None:
    # Imports make many objects and no garbage. Collecting as usual would take a fifth of a short command's time.
    gc.set_threshold(20_000)
    received = _interrupt_at(signal.SIGTERM, signal.SIGHUP)
    try:
        from .groups import run

        exit_code = run()
    except (KeyboardInterrupt, Exception) as error:
        # Python wraps an interrupt that comes while it makes a class. After a hang-up, any message can fail.
        if not received and KeyboardInterrupt not in (type(error), type(error.__cause__)):
            raise
        exit_code = None
        with contextlib.suppress(OSError):
            os.write(2, b"Interrupted.\n")
        # A last flush that fails would change the exit code.
        sys.stderr = None
    # A view that runs until Ctrl-C returns 0, which must not hide another signal.
    if exit_code is None or (received and not exit_code):
        exit_code = 128 + (received[0] if received else signal.SIGINT)
    gc.freeze()  # This skips the garbage collection at exit.
    sys.exit(exit_code)


def _interrupt_at(*numbers: int) -> list[int]:
    """Makes these signals act as Ctrl-C does, so that clean-up runs. Returns a list that they add themselves to."""
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        # A hang-up can come from both the shell and the kernel, and the second would cut the clean-up short.
        if number != signal.SIGHUP or not received:
            received.append(number)
            raise KeyboardInterrupt

    for number in numbers:
        # A signal that is ignored, as SIGHUP is under nohup, stays ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    return received
