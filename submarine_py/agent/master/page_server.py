"""Serves the job's page to YARN's web proxy, and to nobody else."""

import asyncio
import contextlib
import socket
from typing import Any, List, Tuple

from ..protocol.formats import YarnPlan
from ..system.waiting import in_thread
from .master import Master

_REQUEST_SECONDS = 10
_HEADERS = (
    "Content-Type: text/html; charset=utf-8",
    "Cache-Control: no-store",
    "Content-Security-Policy: default-src 'none'; style-src 'unsafe-inline'",
    "X-Content-Type-Options: nosniff",
    "Connection: close",
)


async def listen(master: Master, plan: YarnPlan) -> int:
    """Returns the port."""

    async def answer(request: bytes, peer: str) -> Tuple[str, str]:
        if not await in_thread(_is_one_of, peer, plan.proxy_hosts):
            return "403 Forbidden", "Open this page through the ResourceManager's ApplicationMaster link."
        if not request.startswith(b"GET "):
            return "405 Method Not Allowed", "This page is read-only."
        # Most jobs' pages are never opened.
        from . import page

        usage = await master.server.measure_usage(page.MOST_TASKS)
        state, trials = master.server.coordinator.public_state(), master.server.trials_to_show()
        return "200 OK", page.render(master.plan, plan, state, usage, trials)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        faults = OSError, EOFError, asyncio.LimitOverrunError, asyncio.TimeoutError
        with contextlib.closing(writer), contextlib.suppress(*faults):
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _REQUEST_SECONDS)
            status, text = await answer(request, writer.get_extra_info("peername")[0])
            body = text.encode(errors="replace")
            head = [f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *_HEADERS, "", ""]
            writer.write("\r\n".join(head).encode() + body)
            await asyncio.wait_for(writer.drain(), _REQUEST_SECONDS)

    server: Any = await asyncio.start_server(serve, master.ip, 0)
    return int(server.sockets[0].getsockname()[1])


def _is_one_of(ip: str, hosts: List[str]) -> bool:
    """Names are looked up each time, since a proxy can move while a job runs."""
    for host in hosts:
        with contextlib.suppress(OSError):
            if any(found[4][0] == ip for found in socket.getaddrinfo(host, None, socket.AF_INET)):
                return True
    return False
