"""The lists of the output files that each run stored. They outlive its record, as the outputs do."""

import bisect
import calendar
import contextlib
import logging
import posixpath
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from ..common.files import Entry, FormatError
from ..common.protocol import Manifest
from .store import Store

log = logging.getLogger(__name__)
_CLOCK_SKEW_SECONDS = 900


class ManifestFolder(NamedTuple):
    """The folder of one run's manifests. Its name says enough to skip most runs without reading them."""

    job: str
    run_id: str
    resumed: bool = False

    @property
    def name(self) -> str:
        return f"{self.job}.{self.run_id}.resumed" if self.resumed else f"{self.job}.{self.run_id}"

    @property
    def created(self) -> float:
        with contextlib.suppress(ValueError):
            return calendar.timegm(time.strptime(self.run_id[:15], "%Y%m%d-%H%M%S"))
        return 0


class Manifests:
    def __init__(self, store: Store) -> None:
        self._files = store.files
        self._root = store.manifests
        self._store = store

    def path_of(self, folder: ManifestFolder) -> str:
        return posixpath.join(self._root, folder.name)

    def folders(self) -> dict[ManifestFolder, float]:
        """Returns every run's folder, with the time of its last change."""
        names = ((entry.name.split("."), entry.modified) for entry in self._files.list(self._root) if entry.is_folder)
        return {ManifestFolder(parts[0], parts[1], len(parts) > 2): when for parts, when in names if len(parts) > 1}

    def read(self, folder: ManifestFolder, only: str = "") -> list[Manifest]:
        """Returns the run's manifests or, if `only` names a trial's output folder, that trial's."""
        manifests = []
        for name in [f"{only}.json"] if only else (name for name, _ in self._files.walk(self.path_of(folder))):
            try:
                manifests.append(self._files.load(posixpath.join(self.path_of(folder), name), Manifest))
            except FormatError as error:
                log.warning("%s", error)
        return [manifest for manifest in manifests if manifest]

    def add(self, folder: ManifestFolder, manifest: Manifest) -> None:
        self._files.save(posixpath.join(self.path_of(folder), "client.json"), manifest, replace=True)

    def remove(self, folder: ManifestFolder) -> None:
        self._files.delete(self.path_of(folder))

    def move_beside_outputs(self, folder: ManifestFolder) -> bool:
        """Moves the manifests next to the job's default checkpoint path. Returns whether any outputs are there."""
        beside = self._beside_outputs(folder.job)
        if not any(entry.name != posixpath.basename(beside) for entry in self._files.list(posixpath.dirname(beside))):
            return False
        self._files.make_folder(beside)
        self._files.rename(self.path_of(folder), posixpath.join(beside, folder.name), replace=False)
        return True

    def take_back(self, job: str) -> None:
        """Undoes `move_beside_outputs` for all of a job's runs."""
        beside = self._beside_outputs(job)
        for entry in self._files.list(beside):
            self._files.make_folder(self._root)
            self._files.rename(posixpath.join(beside, entry.name), posixpath.join(self._root, entry.name), False)
        self._files.delete_if_empty(beside)

    def _beside_outputs(self, job: str) -> str:
        return posixpath.join(posixpath.dirname(self._store.default_checkpoint_path(job)), "_manifests")

    def owners(
        self, entries: Collection[Entry], is_wanted: Callable[[ManifestFolder], bool], resumers: bool = False
    ) -> dict[Entry, ManifestFolder]:
        """Returns the run that wrote each of the files or, with `resumers`, resumed from it.

        A file is known by its name, size and time, since its folder may have been moved or have several names.
        """
        wanted = {(entry.name, entry.version) for entry in entries}
        times, found = sorted(entry.modified for entry in entries), dict[tuple[str, str], ManifestFolder]()
        for folder, changed in self.folders().items() if entries else ():
            since = 0 if resumers and folder.resumed else folder.created - _CLOCK_SKEW_SECONDS
            could_list = bisect.bisect_left(times, since) < bisect.bisect_right(times, changed + _CLOCK_SKEW_SECONDS)
            for manifest in self.read(folder) if could_list and is_wanted(folder) else ():
                for path, versions in [*manifest.written.items(), *(manifest.fetched.items() if resumers else ())]:
                    listed = {(posixpath.basename(path), version) for version in versions}
                    found |= dict.fromkeys(listed & wanted, folder)
        return {entry: owner for entry in entries if (owner := found.get((entry.name, entry.version)))}
