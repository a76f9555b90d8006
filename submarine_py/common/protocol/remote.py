"""A command, or one TCP connection, carried over a link."""

import asyncio
import contextlib
import io
import os
import select
import socket
import threading
from typing import BinaryIO, Iterator, List, Optional

from .. import web_login
from .channel import DATA, MESSAGE, Link, LinkLost, decode_message

_CHUNK_BYTES = 256 * 1024
_POLL_SECONDS = 0.1


async def carry(link: Link, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Carries a TCP connection over the link, until both directions have ended or either has broken."""

    async def send() -> None:
        chunk = None
        while chunk != b"":
            chunk = await reader.read(_CHUNK_BYTES)
            link.send_frame(DATA, chunk)
            await link.drain()

    async def receive() -> None:
        while True:
            _, payload = await link.receive_frame()
            if not payload:
                writer.write_eof()
                return
            writer.write(payload)
            await writer.drain()

    halves = [asyncio.ensure_future(send()), asyncio.ensure_future(receive())]
    with contextlib.closing(link), contextlib.closing(writer):
        try:
            await asyncio.wait(halves, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            for half in halves:
                half.cancel()
            await asyncio.gather(*halves, return_exceptions=True)


async def serve(link: Link, ip: str, port: int) -> None:
    """Connects the link to a server in this task, which may listen on the task's address or only on loopback."""
    for host in dict.fromkeys((ip, "127.0.0.1", "::1")):
        with contextlib.ExitStack() as stack:
            try:
                own = stack.enter_context(socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET))
                own.bind((host, 0))
                own.setblocking(False)
                stack.enter_context(web_login.vouching_for(own.getsockname()))
                await asyncio.get_event_loop().sock_connect(own, (host, port))
                # The stream gets a copy, so that the address stays ours for as long as it is vouched for.
                reader, writer = await asyncio.open_connection(sock=own.dup())
            except OSError:
                continue
            link.send("connected")
            await carry(link, reader, writer)
            return
    link.send("refused")


class Refused(Exception):
    """The agent answered, but runs nothing now."""


async def run(
    link: Link,
    words: List[str],
    stdin: Optional[BinaryIO],
    stdout: BinaryIO,
    stderr: BinaryIO,
    terminal: Optional[int] = None,
    wait: float = 0,
) -> int:
    """Runs a command over the link, and returns its exit code. With our `terminal`'s descriptor, it gets one too."""
    size = _size_of(terminal)
    link.send("exec", words=words, terminal=size, term=os.environ.get("TERM", "xterm"), wait=wait)
    ended = threading.Event()
    threading.Thread(target=_send_input, args=(link, stdin, ended, asyncio.get_event_loop()), daemon=True).start()
    resizing = asyncio.ensure_future(_follow_size(link, terminal, size))
    try:
        while True:
            kind, payload = await link.receive_frame()
            if kind != MESSAGE:
                sink = stdout if kind == DATA else stderr
                sink.write(payload)
                sink.flush()
                continue
            message = decode_message(payload)
            if message["type"] == "exit":
                return int(message["code"])
            if message["type"] == "refused":
                raise Refused(message["why"])
    finally:
        ended.set()
        resizing.cancel()
        link.close()


def _size_of(terminal: Optional[int]) -> Optional[List[int]]:
    return None if terminal is None else list(os.get_terminal_size(terminal))


async def _follow_size(link: Link, terminal: Optional[int], size: Optional[List[int]]) -> None:
    """Sends each change of the terminal's size. It polls, since only a program's main thread may handle SIGWINCH."""
    while terminal is not None:
        await asyncio.sleep(_POLL_SECONDS)
        if _size_of(terminal) != size:
            size = _size_of(terminal)
            link.send("resize", terminal=size)


def _send_input(link: Link, stdin: Optional[BinaryIO], ended: threading.Event, loop: asyncio.AbstractEventLoop) -> None:
    sent = threading.Semaphore(0)
    sending: object = None  # The loop holds tasks only weakly.

    async def send(chunk: bytes) -> None:
        link.send_frame(DATA, chunk)
        # A broken link shows where it is read.
        with contextlib.suppress(LinkLost):
            await link.drain()
            sent.release()

    def start_sending(chunk: bytes) -> None:
        nonlocal sending
        sending = asyncio.ensure_future(send(chunk))

    # The loop may close at any moment, once the command has ended.
    with contextlib.suppress(RuntimeError):
        for chunk in _chunks(stdin, ended):
            loop.call_soon_threadsafe(start_sending, chunk)
            while not sent.acquire(timeout=_POLL_SECONDS):
                if ended.is_set():
                    return
        loop.call_soon_threadsafe(link.send_frame, DATA, b"")


def _chunks(stdin: Optional[BinaryIO], ended: threading.Event) -> Iterator[bytes]:
    """Yields the input. It never blocks for long, so that it takes nothing that is typed after the session."""
    if stdin is None:
        return
    try:
        descriptor = stdin.fileno()
    except io.UnsupportedOperation:
        yield from iter(lambda: stdin.read(_CHUNK_BYTES), b"")
        return
    with contextlib.suppress(OSError):
        while not ended.is_set():
            if select.select([descriptor], [], [], _POLL_SECONDS)[0] and not ended.is_set():
                chunk = os.read(descriptor, _CHUNK_BYTES)
                if not chunk:
                    return
                yield chunk
