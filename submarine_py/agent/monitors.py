"""Watches a running command for what would make its result wrong, or show it to others. Each returns the problem."""

import asyncio
import contextlib
from typing import Dict, Optional

from ..common.protocol import Problem, Reason
from ..common.system import process_tree

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 3
_ANSWER_SECONDS = 60


async def find_lone_world(task: str) -> Optional[Problem]:
    """Looks at the first ranks that any launcher starts in the task, which must have peers in other tasks."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        await asyncio.sleep(pause)
        pause = min(pause * 1.05, _LONGEST_PAUSE_SECONDS)
        for env in (_environment_of(process.pid) for process in process_tree.descendants()):
            # torchrun and accelerate set the first, and deepspeed the second.
            here = env.get(b"LOCAL_WORLD_SIZE") or env.get(b"LOCAL_SIZE")
            if here and here == env.get(b"WORLD_SIZE"):
                return Reason.LAUNCH_FAILED, (
                    f"{task} would train alone, since its launcher knows of no other task. Use --framework pytorch, "
                    "and call torchrun, `accelerate launch` or deepspeed by name. For separate runs, use a sweep."
                )
            if here and b"WORLD_SIZE" in env:
                return None


def _environment_of(pid: int) -> Dict[bytes, bytes]:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        return dict(line.partition(b"=")[::2] for line in file.read().split(b"\0"))
    return {}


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
