"""Keeps the list of the files that one task stored. `download` and `delete --purge` go by it."""

import logging
import posixpath
from typing import Optional

from ..files import Entry, FileSystem
from ..protocol import Manifest, StorePath

log = logging.getLogger(__name__)


class ManifestWriter:
    """Takes absolute paths in the checkpoint path."""

    def __init__(self, store: FileSystem, path: Optional[str], outputs: StorePath) -> None:
        self._store = store
        self._path = path
        self._manifest = Manifest(outputs, {}, {}, [])
        self._is_saved = True

    def add_written(self, path: str, entry: Entry) -> None:
        """Call it before the file is renamed into place. The version before stays listed, in case that fails."""
        written, name = self._manifest.written, self._change(path)
        written[name] = [*written.get(name, [])[-1:], entry.version]

    def add_fetched(self, path: str, entry: Entry) -> None:
        self._manifest.fetched[self._change(path)] = [entry.version]

    def add_folder(self, path: str) -> None:
        self._manifest.folders.append(self._change(path))

    def remove(self, path: str) -> None:
        name = self._change(path)
        self._manifest.written.pop(name, None)
        self._manifest.fetched.pop(name, None)

    def save(self) -> None:
        """A failure costs no output: `--purge` only leaves the files that are not listed."""
        if self._path and not self._is_saved:
            try:
                self._store.save(self._path, self._manifest, replace=True)
                self._is_saved = True
            except OSError as error:
                log.warning("cannot store the list of outputs: %s", error)

    def _change(self, path: str) -> str:
        self._is_saved = False
        return posixpath.relpath(path, self._manifest.outputs.path)
