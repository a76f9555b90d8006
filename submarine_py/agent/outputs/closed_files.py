"""When the files below a folder were closed after writing. One that closed as its command died was cut short."""

import collections
import contextlib
import os
import struct
import threading
import time
from typing import Deque, Dict, Set, Tuple

_IN_CLOSE_WRITE, _IN_MOVED_TO, _IN_CREATE, _IN_ISDIR = 0x8, 0x80, 0x100, 0x40000000
_EVENT = struct.Struct("iIII")
_REMEMBERED = 4096


class RecentlyClosedFiles:
    """With no ctypes, or past the node's limits on inotify, it knows of none."""

    def __init__(self) -> None:
        self.descriptor = -1
        self._folders: Dict[int, str] = {}
        self._latest: Deque[Tuple[float, str]] = collections.deque(maxlen=_REMEMBERED)
        self._moves: Deque[Tuple[float, str]] = collections.deque(maxlen=2)
        self._lock = threading.Lock()
        with contextlib.suppress(ImportError):
            import ctypes

            self._libc = ctypes.CDLL(None)
            self.descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, folder: str) -> None:
        """With the folders below it, later ones too."""
        if self.descriptor >= 0:
            for path, _, _ in os.walk(folder):
                mask = _IN_CLOSE_WRITE | _IN_MOVED_TO | _IN_CREATE
                self._folders[self._libc.inotify_add_watch(self.descriptor, os.fsencode(path), mask)] = path

    def since(self, moment: float) -> Set[str]:
        self.read()
        with self._lock:
            return {path for closed, path in self._latest if closed >= moment}

    def replaced_again(self, path: str) -> float:
        """If the last two renames both put this file in place, with no write to it since: the first one's time."""
        self.read()
        with self._lock:
            return self._moves[0][0] if [moved for _, moved in self._moves] == [path, path] else 0

    def read(self) -> None:
        """Events carry no time, so call this as soon as the descriptor has any."""
        with self._lock, contextlib.suppress(OSError):
            events, offset = os.read(self.descriptor, 256 * 1024), 0
            while offset < len(events):
                watch, mask, _, length = _EVENT.unpack_from(events, offset)
                offset += _EVENT.size + length
                name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
                if not name or watch not in self._folders:
                    continue
                self._note(mask, os.path.join(self._folders[watch], name))

    def _note(self, mask: int, path: str) -> None:
        if mask & _IN_MOVED_TO:
            self._moves.append((time.time(), path))
        elif self._moves and self._moves[-1][1] == path:
            self._moves.clear()
        if mask & _IN_ISDIR:
            self.watch(path)
        elif mask & _IN_CLOSE_WRITE:
            self._latest.append((time.time(), path))
