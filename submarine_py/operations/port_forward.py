"""Forwards connections from this machine's loopback to a port of a task, over the run's channel."""

import asyncio
import contextlib
import logging
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from .. import settings
from ..common.protocol import TaskPhase, TaskState, channel, remote
from ..errors import InvalidInput, SubmarineError
from ..job import JobStatus
from .agents import Agents, observe_task, run_in_own_thread
from .error_translation import Outage
from .following import Follower
from .lookup import find_task
from .renew import Renewer
from .run import Run

log = logging.getLogger(__name__)
_LOOPBACK = "127.0.0.1"
_STATUS_SECONDS = 2


def port_forward(
    run: Run, port: int | str, local_port: int | None, instance: str | None, on_start: Callable[[int], None]
) -> JobStatus:
    port = int(port) if isinstance(port, str) and port.isascii() and port.isdecimal() else port
    if (isinstance(port, int) and not 0 < port < 65536) or not 0 <= (local_port or 0) < 65536:
        raise InvalidInput("A port must be a number from 1 to 65535, or a name that `submarine get` shows.")
    forward = _Forward(run, port, instance)
    return run_in_own_thread(lambda: forward.serve(local_port, on_start))


class _Forward:
    def __init__(self, run: Run, port: int | str, instance: str | None) -> None:
        self._run = run
        self._port = port
        self._instance = instance
        self._agents = Agents(run)
        self._seen, _ = observe_task(run, self._task_name)
        self._last_warning = ""

    async def serve(self, local_port: int | None, on_start: Callable[[int], None]) -> JobStatus:
        name, task, number = self._target()
        # Connect once now, so that a firewall is reported at the start.
        (await self._agents.connect(name, task)).close()
        # A task on this machine may not have bound its port yet, so that number must stay free.
        listener = _listen(local_port, 0 if _is_local_address(str(task.ip)) else number)
        with contextlib.closing(await asyncio.start_server(self._forward_connection, sock=listener)):
            on_start(listener.getsockname()[1])
            outage = Outage(self._run.runtime.settings.get(settings.OUTAGE_LIMIT))
            renewer, follower = Renewer(self._run), Follower(self._run)
            while not self._seen.status.state.ended:
                await asyncio.sleep(_STATUS_SECONDS)
                with outage.tolerated():
                    self._seen = await asyncio.to_thread(follower.observe)
                    await asyncio.to_thread(renewer.renew_if_due, self._seen.status)
        return self._seen.status

    def _task_name(self, status: JobStatus) -> str:
        port, names = self._port, [task.name for task in status.tasks]
        named = [task.name for task in status.tasks if str(port).lower() in task.ports or port in task.ports.values()]
        return named[0] if named and not self._instance else find_task(status, self._instance, names)

    def _target(self) -> tuple[str, TaskState, int]:
        """The task's name, its state and the port. Each connection asks again, since a replaced task has new ports."""
        status, port = self._seen.status, self._port
        tasks, name = {task.name: task for task in status.tasks}, self._task_name(status)
        if status.state.ended or tasks[name].state != TaskPhase.RUNNING or not self._seen.state:
            raise SubmarineError(f"{status.name}-{name} is not running. The job is {status.state}: {status.message}")
        if isinstance(port, str) and port.lower() not in tasks[name].ports:
            known = dict.fromkeys(label for task in tasks.values() for label in task.ports)
            raise InvalidInput(f"{status.name}-{name} has no port named {port}. The job has: {', '.join(known)}.")
        return name, self._seen.state.tasks[name], tasks[name].ports[port.lower()] if isinstance(port, str) else port

    async def _forward_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The loop cancels this coroutine at the end, and the server would report that as an error.
        with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):
            try:
                if not _is_own_connection(writer.get_extra_info("peername"), writer.get_extra_info("sockname")):
                    raise SubmarineError("It came from another user of this machine.")
                name, task, number = self._target()
                with contextlib.closing(await self._agents.connect(name, task)) as link:
                    link.send("forward", port=number)
                    if (await link.receive())["type"] != "connected":
                        raise SubmarineError(f"Nothing listens on port {number} in {name}.")
                    self._last_warning = ""
                    await remote.carry(link, reader, writer)
            except (SubmarineError, channel.LinkLost) as error:
                # A browser retries many times, so the same warning is given only once.
                if str(error) != self._last_warning:
                    self._last_warning = str(error)
                    log.warning("A connection was dropped: %s", error)


def _listen(chosen: int | None, preferred: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, preferred if chosen is None else chosen))
    except OSError as error:
        if chosen is None:
            return _listen(0, 0)
        why = str(error.strerror).partition(" (")[0]
        raise InvalidInput(f"Cannot listen on {_LOOPBACK}:{chosen}: {why}. Choose another local port.") from None


def _is_own_connection(caller: tuple[str, int] | None, own: tuple[str, int]) -> bool:
    """Whether the calling socket is this user's or root's. A system other than Linux cannot tell, and allows it."""

    def spelt(address: tuple[str, int]) -> str:
        return f"{int.from_bytes(socket.inet_aton(address[0]), sys.byteorder):08X}:{address[1]:04X}"

    if sys.platform != "linux":
        return True
    # A program may call an IPv4 address from an IPv6 socket, whose address then ends in the same way.
    for table in filter(Path.exists, map(Path, ("/proc/thread-self/net/tcp", "/proc/thread-self/net/tcp6"))):
        for _, local, remote_end, _, _, _, _, user, _, inode, *_ in map(str.split, table.read_text().splitlines()[1:]):
            # A socket that its program has closed has no inode, and is listed as root's.
            if caller and local.endswith(spelt(caller)) and remote_end.endswith(spelt(own)) and inode != "0":
                return int(user) in (os.getuid(), 0)
    return False


def _is_local_address(ip: str) -> bool:
    with contextlib.suppress(OSError), socket.socket() as probe:
        probe.bind((ip, 0))
        return True
    return False
