"""One TCP connection carried over a link. An empty frame says that its direction has ended."""

import asyncio
import contextlib

from .channel import DATA, Link

_CHUNK_BYTES = 256 * 1024


async def carry(link: Link, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Returns once both directions have ended, or either has broken."""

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
    """The agent's side. A server may listen on the task's address, or on loopback alone."""
    for host in dict.fromkeys((ip, "127.0.0.1")):
        try:
            reader, writer = await asyncio.open_connection(host, port)
        except OSError:
            continue
        link.send("connected")
        await carry(link, reader, writer)
        return
    link.send("refused")
