"""Watches a running command for what would make its result wrong, show it to others, or leave it running unused."""

import asyncio
import contextlib
import time
from typing import Dict, Optional, Set

from ..common.protocol import Problem, Reason
from ..common.system import process_tree
from ..common.system.processes import variables_of
from ..common.system.waiting import in_thread

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 3
_ANSWER_SECONDS = 60
# Linux lists a connection for another minute, at the end that closed it first.
_CONNECTIONS_SECONDS = 30
_ESTABLISHED, _LISTENING = "01", "0A"


async def find_lone_world(task: str) -> Optional[Problem]:
    """Looks at the first ranks that any launcher starts in the task, which must have peers in other tasks."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        await asyncio.sleep(pause)
        pause = min(pause * 1.05, _LONGEST_PAUSE_SECONDS)
        for env in (variables_of(process.pid) for process in process_tree.descendants()):
            # torchrun and accelerate set the first, and deepspeed the second.
            here = env.get(b"LOCAL_WORLD_SIZE") or env.get(b"LOCAL_SIZE")
            if here and here == env.get(b"WORLD_SIZE"):
                return Reason.LAUNCH_FAILED, (
                    f"{task} would train alone, since its launcher knows of no other task. Use --framework pytorch, "
                    "and call torchrun, `accelerate launch` or deepspeed by name. For separate runs, use a sweep."
                )
            if here and b"WORLD_SIZE" in env:
                return None


async def find_open_server(task: str, ip: str, port: int) -> Optional[Problem]:
    """Calls the task's web server with no login, which it must refuse."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        await asyncio.sleep(pause)
        pause = min(pause * 1.05, _LONGEST_PAUSE_SECONDS)
        with contextlib.suppress(OSError, ValueError, asyncio.TimeoutError):
            reader, writer = await asyncio.open_connection(ip, port)
            with contextlib.closing(writer):
                writer.write(b"GET / HTTP/1.0\r\n\r\n")
                status = await asyncio.wait_for(reader.readline(), _ANSWER_SECONDS)
            if b" 403 " in status:
                return None
            if status:
                return Reason.LAUNCH_FAILED, (
                    f"{task} was stopped, since it would serve anyone. The login needs a Python server that heeds "
                    "PYTHONPATH. To do without one, add --share."
                )


async def await_no_visitors(port: int, seconds: float) -> None:
    """Returns once no connection to the port has been open, or has come, for so many seconds."""
    known: Set[str] = set()
    visited = time.monotonic()
    while time.monotonic() < visited + seconds:
        await asyncio.sleep(min(seconds / 10, _CONNECTIONS_SECONDS))
        states = await in_thread(_connections_to, port)
        if _ESTABLISHED in states.values() or states.keys() - known:
            visited = time.monotonic()
        known = set(states)


def _connections_to(port: int) -> Dict[str, str]:
    """Each connection's state, by its caller's address. A caller on this machine may be the only end that is listed."""
    states, suffix = {}, f":{port:04X}"
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError), open(f"/proc/net/{table}") as lines:
            for _, local, remote, state, _ in (line.split(None, 4) for line in lines):
                if local.endswith(suffix) and state != _LISTENING:
                    states[remote] = state
                elif remote == local.partition(":")[0] + suffix:
                    states[local] = state
    return states
