"""Puts a login before the web servers of a Python that has none, such as TensorBoard's and Dask's.

`install` copies this file to a private folder as `sitecustomize`, which Python runs at its start. The check is then in
the server's own process, so no open port lies behind it. A caller must put the token first in the path, or have come
through `submarine port-forward`. This file imports nothing of ours.
"""

import contextlib
import hmac
import os
import sys
from typing import Any, Dict, Iterator, Mapping, Optional, Tuple

# This is in a task's working directory.
FOLDER = "__submarine_login"
_REFUSAL = "This page is private. Open the address that `submarine get` shows, or use `submarine port-forward`"


def new_token() -> str:
    return os.urandom(16).hex()


def install(folder: str, token: str, env: Optional[Mapping[str, str]] = None) -> Dict[str, str]:
    """Writes the folder, and returns the variables that give a server the login when they are added to `env`."""
    import pkgutil

    os.makedirs(folder, 0o700, exist_ok=True)
    source = pkgutil.get_data(__name__.rpartition(".")[0], "web_login.py") or b""
    for name, content in (("sitecustomize.py", source), ("token", token.encode())):
        with open(os.path.join(folder, name), "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
    path = os.fsencode(os.path.abspath(folder)).decode("utf-8", "surrogateescape")
    return {"PYTHONPATH": ":".join(filter(None, [path, (env or {}).get("PYTHONPATH")]))}


@contextlib.contextmanager
def vouching_for(address: Tuple[Any, ...]) -> Iterator[None]:
    """Lets in the connection that the task's agent makes from this address, which it has bound."""
    with contextlib.ExitStack() as stack:
        if os.path.isdir(FOLDER):
            open(_pass_of(FOLDER, address), "w").close()
            stack.callback(os.unlink, _pass_of(FOLDER, address))
        yield


def _pass_of(folder: str, address: Tuple[Any, ...]) -> str:
    return os.path.join(folder, f"forwarded-{address[0].replace('::ffff:', '')}-{address[1]}")


def _guard_standard_library(folder: str) -> None:
    """Guards `http.server`, and so Werkzeug and TensorBoard."""
    from http.server import BaseHTTPRequestHandler

    with open(os.path.join(folder, "token")) as file:
        prefix = f"/{file.read()}/"
    parse = BaseHTTPRequestHandler.parse_request

    def parse_request(self: Any) -> bool:
        if not parse(self):
            return False
        # Unlike a cookie, a path is not sent to the other servers on this host.
        if hmac.compare_digest(self.path[: len(prefix)].encode(), prefix.encode()):
            self.path = self.path[len(prefix) - 1 :]
        elif not os.path.exists(_pass_of(folder, self.client_address)):
            self.send_error(403, explain=_REFUSAL)
            return False
        return True

    BaseHTTPRequestHandler.parse_request = parse_request  # type: ignore[method-assign]


def _guard_tornado(folder: str) -> None:
    """Guards Dask's pages. Their links are absolute, so only a forwarded connection can serve."""
    server: Any = __import__("tornado.httpserver").httpserver.HTTPServer
    handle = server.handle_stream

    def handle_stream(self: Any, stream: Any, address: Tuple[Any, ...]) -> None:
        if os.path.exists(_pass_of(folder, address)):
            handle(self, stream, address)
        else:
            refusal = f"HTTP/1.0 403 Forbidden\r\n\r\n{_REFUSAL}.".encode()
            reading = stream.read_bytes(65536, partial=True)
            reading.add_done_callback(lambda done: done.exception() or (stream.write(refusal), stream.close()))

    server.handle_stream = handle_stream


if __name__ == "sitecustomize":
    _guard_standard_library(os.path.dirname(os.path.abspath(__file__)))
    with contextlib.suppress(ImportError):
        _guard_tornado(os.path.dirname(os.path.abspath(__file__)))
    # This hides the `sitecustomize` that would load the hook for stacks.
    with contextlib.suppress(ImportError):
        __import__("submarine_stacks")
    # TensorBoard would start a second server for its data, which has no login. Without it, it reads them by itself.
    sys.modules["tensorboard_data_server"] = None  # type: ignore[assignment]
