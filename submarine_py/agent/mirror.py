"""Copies the other way: from a checkpoint path to a local folder."""

import os
import posixpath
from functools import partial
from typing import Callable, Dict

from .filesystem import Content, Entry, FileSystem, LocalFileSystem
from .outputs import is_event_file
from .text import to_native

_ATTEMPTS = 5


class Mirror:
    def __init__(
        self,
        files: FileSystem,
        remote: str,
        local: str,
        wanted: Callable[[str], bool] = lambda path: True,
        on_fetch: Callable[[str], None] = lambda path: None,
    ) -> None:
        self._files = files
        self._remote = remote
        self._local = local
        self._wanted = wanted
        self._on_fetch = on_fetch
        self.copied: Dict[str, Entry] = {}

    def update(self) -> bool:
        """Fetch what is new, oldest first. Returns whether anything was."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._update()
            except FileNotFoundError:
                continue  # A running job deleted it after our listing, so there is something newer.
        return self._update()

    def _update(self) -> bool:
        entries = [(path, entry) for path, entry in self._files.walk(self._remote) if self._wanted(path)]
        new = [(path, entry) for path, entry in entries if not entry.is_folder and self.copied.get(path) != entry]
        for path, entry in entries:
            if entry.is_folder:
                os.makedirs(to_native(self._target(path)), exist_ok=True)
        for path, entry in sorted(new, key=lambda item: item[1].modified):
            self._fetch(path, entry)
            self.copied[path] = entry
            self._on_fetch(self._files.unescape(path))
        # Old checkpoints would fill the disk. TensorBoard has use for old events, though.
        for path in set(self.copied) - {path for path, _ in entries}:
            del self.copied[path]
            if self._wanted(path) and not is_event_file(path):
                LocalFileSystem().delete(self._target(path))
        return bool(new)

    def _fetch(self, path: str, entry: Entry) -> None:
        source, target = posixpath.join(self._remote, path), self._target(path)
        here = LocalFileSystem().stat(target) if path in self.copied and is_event_file(path) else None
        if here and here.size <= entry.size:
            # TensorBoard keeps the file open, and would not notice a new one under its name.
            if here.size < entry.size:
                with open(to_native(target), "ab") as file:
                    file.writelines(self._files.read(source, here.size))
        else:
            LocalFileSystem().publish(target, Content(partial(self._files.read, source)), replace=True, mode=0o666)
            # Scripts find the latest checkpoint by its time.
            os.utime(to_native(target), (entry.modified, entry.modified))

    def _target(self, path: str) -> str:
        return posixpath.join(self._local, self._files.unescape(path))
