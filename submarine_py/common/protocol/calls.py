"""How an executor's calls and their results travel. To the master and the agents, both are only bytes."""

import base64
import contextlib
import errno
import posixpath
from collections import deque
from typing import Deque, List, Optional

from ..files import FileSystem, Json, content_of, documents

# This folder is in a run's folder in the store. It is removed when the run ends.
CALLS_FOLDER = "calls"
# The master holds data up to this size in its memory. Anything larger goes through the store.
MOST_INLINE_BYTES = 64 * 1024


class CallFiles:
    def __init__(self, files: FileSystem, run_folder: str, via: str) -> None:
        self._files = files
        self._folder = posixpath.join(run_folder, CALLS_FOLDER)
        self._via = via

    def create(self) -> None:
        self._files.make_folder(self._folder)

    def pack(self, data: bytes, name: str) -> str:
        """Returns the text that stands for the bytes in a message. Large data is stored under `name`."""
        if not is_large(data):
            return base64.b64encode(data).decode()
        self.write(name, data)
        return "@" + name

    def unpack(self, text: str) -> bytes:
        if is_stored(text):
            return self.read(text[1:])
        try:
            return base64.b64decode(text, validate=True)
        except ValueError:
            raise OSError(errno.EBADMSG, "it is damaged") from None

    def discard(self, text: str) -> None:
        if is_stored(text):
            self.delete(text[1:])

    def has(self, name: str) -> bool:
        return bool(self._files.stat(self._path(name)))

    def read(self, name: str) -> bytes:
        return b"".join(self._files.read(self._path(name)))

    def write(self, name: str, data: bytes) -> None:
        self._files.publish(self._path(name), content_of(data), replace=True, via=self._via)

    def delete(self, name: str) -> None:
        with contextlib.suppress(OSError):  # The file is removed with its folder in any case.
            self._files.delete(self._path(name))

    def _path(self, name: str) -> str:
        """Returns a file's path. A name from a damaged message must not lead to the folder itself, or out of it."""
        if name in ("", ".", "..") or "/" in name or "\0" in name:
            raise OSError(errno.EBADMSG, "its name is damaged")
        return posixpath.join(self._folder, name)


def pieces_of(call: str) -> List[str]:
    """A call's text has one text for each of its pieces. A stored piece is named by its hash, and calls share it."""
    return call.split(" ")


def is_stored(text: str) -> bool:
    return text.startswith("@")


def is_large(data: bytes) -> bool:
    return len(data) > MOST_INLINE_BYTES


class Mailbox:
    """Messages as numbered files, for a client that cannot reach the master. Each arrives once, and in order."""

    def __init__(self, files: CallFiles, own_name: str, peer_name: str) -> None:
        self._files = files
        self._own_name, self._peer_name = own_name, peer_name
        self._sent = self._received = 0
        self.unsent: Deque[Json] = deque()

    def flush(self) -> None:
        """Writes the unsent messages. One whose write failed may have arrived, so no other may take its number."""
        while self.unsent:
            self._files.write(f"{self._own_name}-{self._sent}.json", documents.encode(self.unsent[0]))
            self.unsent.popleft()
            self._sent += 1

    def receive(self) -> Optional[Json]:
        name = f"{self._peer_name}-{self._received}.json"
        if not self._files.has(name):
            return None
        message = documents.decode(self._files.read(name))
        self._received += 1
        self._files.delete(name)
        return message
