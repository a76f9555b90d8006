"""What was resolved for a run, and the list of the environments whose layers are in the upload cache."""

import contextlib
import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..common.files import Entry, FormatError
from ..job import Environment
from .store import Store


class EnvironmentRecord(NamedTuple):
    """It has no secrets, since it is a part of the run's record."""

    source: str = ""
    python: str = ""
    packages: Sequence[str] = ()
    models: Sequence[str] = ()
    layers: Sequence[str] = ()
    """The names under which the run keeps its layers. A user's own archive is not among them."""
    python_path: Sequence[str] = ()
    machine: str = ""
    glibc: str = ""
    nodes_lack_python: bool = False
    solutions: Sequence[str] = ()
    """The entries of the client's own folder of solutions that it was built from."""
    id: str = ""

    def public(self, size: int | None = None, last_use: float | None = None) -> Environment:
        names = {"packages": tuple(self.packages), "models": tuple(self.models)}
        return Environment(id=self.id, source=self.source, python=self.python, size=size, last_use=last_use, **names)


class CachedEnvironment(NamedTuple):
    environment: EnvironmentRecord
    cached: list[str]
    """Its layers' entries in the cache."""


class Environments:
    def __init__(self, store: Store) -> None:
        self._files = store.files
        self._folder = posixpath.join(store.root, "environments")

    def note_use(self, cached: CachedEnvironment) -> None:
        """Stores the environment anew, so that the file's time is that of its last use."""
        self._files.save(self._path(cached.environment.id), cached, replace=True)

    def list(self) -> Iterator[tuple[CachedEnvironment, Entry]]:
        for entry in self._files.list(self._folder):
            with contextlib.suppress(FormatError):
                path = posixpath.join(self._folder, entry.name)
                if entry.name.endswith(".json") and (cached := self._files.load(path, CachedEnvironment)):
                    yield cached, entry

    def remove(self, environment: EnvironmentRecord) -> None:
        self._files.delete(self._path(environment.id))

    def _path(self, name: str) -> str:
        return posixpath.join(self._folder, f"{name}.json")
