"""Two processes that clean up after each other, so that no SIGKILL leaves a task's processes behind.

YARN kills a container's process group, which misses whatever started a session of its own, as torchrun's
workers do. So the guard stays in that group, and the agent leaves it. If the agent dies, the guard
inherits its descendants and kills them. If the guard dies, the agent sees their pipe close and does the same.
If both die at once, a third process does: a shell, which costs next to no memory.
"""

import contextlib
import os
import signal
import sys
import traceback

from ..common.system import process_tree
from . import watchdog

_MARK = "SUBMARINE_GUARD"
# It makes several passes, since a process may start another just before it is killed.
_SWEEP = """exec >/dev/null 2>&1; read -r _
for _ in 1 2 3 4 5; do
    for file in $(grep -lzxF "$1" /proc/[0-9]*/environ); do file=${file#/proc/}; kill -9 "${file%/*}"; done
done"""


def main(coordinate: object) -> int:
    """Forks the agent, which is given `coordinate`, and guards it. Returns the agent's exit code."""
    process_tree.adopt_orphans()
    _start_sweeper()
    guard_pipe, write_end = os.pipe()
    agent = os.fork()
    if agent == 0:
        os.close(write_end)
        os._exit(_run_agent(guard_pipe, coordinate))

    def forward_signal(_number: int, _frame: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(agent, signal.SIGTERM)
            os.kill(agent, signal.SIGCONT)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, forward_signal)
    watchdog.watch(agent)
    while True:
        pid, status = os.wait()
        if pid == agent:
            watchdog.disarm()
            process_tree.kill_descendants()
            return process_tree.exit_code(status)


def _start_sweeper() -> None:
    """Starts a shell that waits until the guard and the agent are gone, and then kills all that has their mark."""
    mark, (read_end, _held_open) = os.urandom(16).hex(), os.pipe()
    if os.fork() == 0:
        try:
            os.setsid()
            os.dup2(read_end, 0)
            os.execv("/bin/sh", ["sh", "-c", _SWEEP, "submarine-sweeper", f"{_MARK}={mark}"])
        finally:
            os._exit(1)
    os.close(read_end)
    os.environ[_MARK] = mark


def _run_agent(guard_pipe: int, coordinate: object) -> int:
    try:
        os.setsid()
        process_tree.adopt_orphans()
        # YARN starts containers as background jobs, which ignore these, and every command would inherit that.
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        # This is imported after the fork, to keep the guard small.
        from .main import run

        return run(guard_pipe, coordinate, *sys.argv[1:])  # type: ignore[arg-type]
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        process_tree.kill_descendants()
        sys.stderr.flush()
