"""A TCP relay in front of a real daemon, for the faults of a network."""

import contextlib
import socket
import socketserver
import threading


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Relay(socketserver.ThreadingTCPServer):
    """While `down`, it cuts every connection. It passes on a request that holds `mute`, but not the reply, once."""

    daemon_threads = True

    def __init__(self, address):
        super().__init__(("127.0.0.1", 0), _Connection)
        host, port = address.split(":")
        self.target = host, int(port)
        self.address = f"localhost:{self.server_address[1]}"
        self.down = False
        self.mute = None
        self.cuts = 0
        self.bytes_sent = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.BaseRequestHandler):
    muted = False

    def handle(self):
        with socket.create_connection(self.server.target, timeout=120) as daemon:
            threading.Thread(target=self._pump, args=(daemon, self.request, False), daemon=True).start()
            self._pump(self.request, daemon, True)

    def _pump(self, source, sink, to_daemon):
        relay = self.server
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                if relay.down or (self.muted and not to_daemon):
                    relay.cuts += 1
                    break
                if to_daemon:
                    if relay.mute and relay.mute in data:
                        self.muted, relay.mute = True, None
                    relay.bytes_sent += len(data)
                sink.sendall(data)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
