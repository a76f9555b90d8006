"""The one channel between agents, and from clients to agents: frames over mutual TLS.

A frame is a kind (1 byte), a length (4 bytes, big-endian) and that many bytes.
"""

import asyncio
import asyncio.sslproto
import contextlib
import json
import ssl
import struct
from typing import Any, Awaitable, Callable, Optional, Tuple

from ..files import Json

MESSAGE, DATA, ERROR_DATA = range(3)
MAX_FRAME_BYTES = 16 * 1024 * 1024
CONNECT_SECONDS = 15
_PEER_CLOSE_SECONDS = 3600
_HEADER = struct.Struct("!BI")
# A link keeps a buffer as large as its largest write, and a coordinator sends each task the whole cluster map.
_MESSAGE_SLICE_BYTES = 2048


def set_read_buffer(size: int) -> None:
    """Sets the size of the buffer that each link fills at once, from Python 3.11. The default is 256 KB."""
    asyncio.sslproto.SSLProtocol.max_size = size


# A TLS record holds at most 16 KB.
set_read_buffer(32 * 1024)


class LinkLost(ConnectionError):
    """The other end closed, fell silent or broke the protocol."""


class LinkSilent(LinkLost):
    """The other end sent no heartbeat in time, but may still be there."""


def tls_context(key_file: str, server: bool) -> ssl.SSLContext:
    """Returns a context in which both ends present the run's certificate, and trust no other."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(key_file)
    context.load_verify_locations(key_file)
    return context


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._closed = False
        self._silence_limit: Optional[float] = None
        # Older Pythons allow only one waiter at a time.
        self._draining = asyncio.Lock()

    def send(self, kind: str, **fields: Any) -> None:
        self.send_frame(MESSAGE, encode_message(kind, **fields))

    def send_message(self, message: Json) -> None:
        """Sends a message that has its type among its fields."""
        self.send_frame(MESSAGE, json.dumps(message, separators=(",", ":")).encode())

    def send_frame(self, kind: int, payload: bytes) -> None:
        """Sends a frame. This never fails, since a broken link shows when it is read."""
        if not self._closed:
            frame = _HEADER.pack(kind, len(payload)) + payload
            step = _MESSAGE_SLICE_BYTES if kind == MESSAGE else len(frame)
            for start in range(0, len(frame), step):
                self._writer.write(frame[start : start + step])

    async def drain(self) -> None:
        try:
            async with self._draining:
                await self._writer.drain()
        except OSError as error:
            raise LinkLost("the connection broke") from error

    async def receive_frame(self) -> Tuple[int, bytes]:
        try:
            return await asyncio.wait_for(self._read_frame(), self._silence_limit)
        except asyncio.TimeoutError:
            raise LinkSilent(f"it sent no heartbeat for {self._silence_limit or 0:g} s") from None
        except LinkLost:  # An OSError too, but it has its own reason.
            raise
        except (asyncio.IncompleteReadError, OSError) as error:
            raise LinkLost("its connection closed") from error

    async def _read_frame(self) -> Tuple[int, bytes]:
        kind, length = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
        if length > MAX_FRAME_BYTES:
            raise LinkLost(f"it sent a frame of {length} bytes, and the limit is {MAX_FRAME_BYTES >> 20} MiB")
        return kind, await self._reader.readexactly(length)

    async def receive(self) -> Json:
        """Returns the next message that is not a heartbeat."""
        while True:
            message = decode_message((await self.receive_frame())[1])
            if message["type"] != "heartbeat":
                return message

    def keep_alive(self, silence_limit: float) -> None:
        self.expect_heartbeats(silence_limit)
        self.send_heartbeats(silence_limit)

    def expect_heartbeats(self, silence_limit: float) -> None:
        self._silence_limit = silence_limit

    def send_heartbeats(self, silence_limit: float) -> None:
        if not self._closed:
            self.send("heartbeat")
            asyncio.get_event_loop().call_later(silence_limit / 6, self.send_heartbeats, silence_limit)

    async def wait_for_peer_close(self) -> None:
        """Lets the caller close first. Closing with input unread would reset the connection and lose our reply."""
        with contextlib.suppress(OSError, asyncio.TimeoutError):
            while await asyncio.wait_for(self._reader.read(65536), _PEER_CLOSE_SECONDS):
                pass

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._writer.close()


def encode_message(kind: str, **fields: Any) -> bytes:
    return json.dumps(dict(fields, type=kind), separators=(",", ":")).encode()


def decode_message(payload: bytes) -> Json:
    try:
        message = dict(json.loads(payload.decode()))
        message["type"] = str(message["type"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise LinkLost("it sent something that is not a message") from None
    return message


async def connect(ip: str, port: int, context: ssl.SSLContext) -> Link:
    try:
        return Link(*await asyncio.wait_for(asyncio.open_connection(ip, port, ssl=context), CONNECT_SECONDS))
    except asyncio.TimeoutError:
        raise LinkLost("it did not answer") from None


async def listen(ip: str, context: ssl.SSLContext, serve: Callable[[Link, Json], Awaitable[None]]) -> int:
    """Hands each caller and its first message to `serve`. Returns the port."""

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(Link(reader, writer)) as link, contextlib.suppress(LinkLost, asyncio.TimeoutError):
            await serve(link, await asyncio.wait_for(link.receive(), CONNECT_SECONDS))
            await link.wait_for_peer_close()

    server: Any = await asyncio.start_server(accept, ip, 0, ssl=context, backlog=1024)
    return int(server.sockets[0].getsockname()[1])
