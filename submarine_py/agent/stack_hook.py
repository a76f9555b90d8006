"""Lets a task's agent read this Python's stacks, with no ptrace. The agent copies this file to the task's path.

It runs at the start of every Python, so it imports little, and nothing of ours. Each process keeps a deleted
file open, writes its stacks there at a signal, and starts no thread.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict  # noqa: F401

# Python runs the handler of the first signal between two instructions, where every frame is whole. By default that
# signal is ignored. The other two are for a main thread that is blocked in C code, and write at once.
SAFE_SIGNAL, MAIN_THREAD_SIGNAL, ALL_THREADS_SIGNAL = 23, 57, 58
END_MARK = b"End of the stacks.\n"
FILE_PREFIX = "__submarine_stacks-"
MODULE = "submarine_stacks"


def _install() -> None:
    import faulthandler

    # The module `signal` would add several milliseconds to each start.
    signals = __import__("_signal")
    own = {}  # type: Dict[str, Any]

    def is_still_ours() -> bool:
        try:
            return bool(own) and os.path.samestat(own["status"], os.fstat(own["descriptor"]))
        except OSError:
            return False

    def open_file() -> None:
        if is_still_ours():
            os.close(own["descriptor"])
        own.clear()
        path = os.path.join(os.path.dirname(os.path.abspath(__file__)), FILE_PREFIX + str(os.getpid()))
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            os.unlink(path)
            own.update(descriptor=descriptor, status=os.fstat(descriptor))
            faulthandler.register(MAIN_THREAD_SIGNAL, descriptor, all_threads=False)
            faulthandler.register(ALL_THREADS_SIGNAL, descriptor, all_threads=True)
        except (OSError, RuntimeError):
            return

    def write_stacks(*_: object) -> None:
        try:
            if is_still_ours():
                faulthandler.dump_traceback(own["descriptor"], all_threads=True)
                os.write(own["descriptor"], END_MARK)
        except (OSError, RuntimeError):
            return

    # As Python exits, faulthandler puts back what it found, and by default these signals would kill.
    signals.signal(MAIN_THREAD_SIGNAL, signals.SIG_IGN)
    signals.signal(ALL_THREADS_SIGNAL, signals.SIG_IGN)
    open_file()
    signals.signal(SAFE_SIGNAL, write_stacks)
    signals.siginterrupt(SAFE_SIGNAL, False)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=open_file)


if __name__ == MODULE:
    _install()
