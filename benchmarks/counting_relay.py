"""Counts the requests that agents make of the NameNode, whose own counters lag and include everyone's."""

import contextlib
import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from urllib.parse import urlsplit

_SILENCE_SECONDS = 60


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, target_url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.target = str(urlsplit(target_url).hostname), int(urlsplit(target_url).port or 80)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests: list[bytes] = []


class _Forwarder(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        with contextlib.suppress(OSError), socket.create_connection(self.server.target, _SILENCE_SECONDS) as target:
            while ready := select.select([self.request, target], [], [], _SILENCE_SECONDS)[0]:
                source = ready[0]
                if not (data := source.recv(65536)):
                    return
                if source is self.request and b" /webhdfs/" in data:
                    self.server.requests.append(data.partition(b"\r\n")[0])
                (target if source is self.request else self.request).sendall(data)


@contextlib.contextmanager
def relay_to(url: str) -> Iterator[Relay]:
    with Relay(url) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
