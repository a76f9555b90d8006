"""Which stored files are one run's outputs. Its checkpoint path may have been shared, reused or moved aside."""

import dataclasses
import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator

from ..agent.files.filesystem import Entry
from ..agent.outputs.mirror import Listing
from ..agent.protocol.wording import name_list
from ..errors import SubmarineError
from ..job.status import JobStatus
from ..store import checkpoint_paths
from ..store.manifests import Manifests
from ..store.records import Records
from .run import Run


def with_present_paths(run: Run, status: JobStatus) -> JobStatus:
    """A later run may have moved the default checkpoint path aside."""
    store, record = run.runtime.store, run.record
    if not status.state.ended or not checkpoint_paths.is_default(store, record.name, record.outputs):
        return status
    moved = {record.checkpoint_path: store.uri(checkpoint_paths.present_default_path(store, record))}
    return dataclasses.replace(
        status,
        checkpoint_path=moved[record.checkpoint_path],
        saved_model_path=moved.get(record.saved_model_path, record.saved_model_path),
    )


class RunOutputs:
    def __init__(self, run: Run, wanted: Callable[[str], bool] = lambda path: True) -> None:
        record = run.record
        if not record.outputs:
            raise SubmarineError(
                f"{record.name} has no checkpoint path that this client can read ({record.checkpoint_path})."
            )
        self._run = run
        self._place = record.outputs
        self._wanted = wanted
        self._manifests = Manifests(run.runtime.store)
        self.files = run.runtime.locations.reopen(record.outputs).files
        self.notices: list[str] = []
        """What the latest listing left out, or has doubts about."""

    def list(self) -> Listing:
        """What its tasks listed, and the files beside those that are not known to be another run's."""
        record, period = self._run.record, self._run.period() or (math.inf, math.inf)
        listed, empty_folders = defaultdict[str, set[str]](set), set[str]()
        for manifest in self._manifests.read(record.manifest_folder):
            empty_folders.update(manifest.folders)
            for path, versions in [*manifest.written.items(), *manifest.fetched.items()]:
                if self._wanted(path):
                    listed[path].update(versions)
        found: Listing = {}
        home: Listing = {}
        for stored in self._candidate_folders():
            files = {path: item for path, item in stored.items() if not item[1].is_folder}
            found = {path: item for path, item in files.items() if item[1].version in listed.get(path, ())} | found
            if not home and (found or any(period[0] <= entry.modified <= period[1] for _, entry in files.values())):
                home = stored
            if home and listed.keys() <= found.keys():
                break
        home = home or (next(self._candidate_folders()) if not listed else {})
        unlisted = {path: entry for path, (_, entry) in home.items() if not entry.is_folder and path not in found}
        left_out = self._of_other_runs(unlisted, period)
        found |= {path: home[path] for path in unlisted.keys() - left_out}
        folders = {path for path, (_, entry) in home.items() if entry.is_folder}
        found |= {path: home[path] for path in (folders & empty_folders if left_out else folders)}
        if changed := [path for path in unlisted.keys() - left_out if unlisted[path].modified > period[1]]:
            self.notices.append(f"Added or changed after the run ended: {name_list(changed)}.")
        if period[1] < math.inf and (missing := listed.keys() - found.keys()):
            self.notices.append(f"Replaced or deleted since the run stored them: {name_list(missing)}.")
        return {self.files.unescape(path): item for path, item in found.items()}

    def _candidate_folders(self) -> Iterator[Listing]:
        store, record = self._run.runtime.store, self._run.record
        if checkpoint_paths.is_default(store, record.name, self._place):
            folders = [checkpoint_paths.present_default_path(store, record)]
        else:
            folders = checkpoint_paths.possible_paths(store, self._place)
        for folder in folders:
            walked = self.files.walk(folder)
            yield {path: (posixpath.join(folder, path), entry) for path, entry in walked if self._wanted(path)}

    def _of_other_runs(self, unlisted: dict[str, Entry], period: tuple[float, float]) -> set[str]:
        record = self._run.record
        doubtful = {
            path: entry for path, entry in unlisted.items() if entry.modified >= period[0] or not record.resumed
        }
        owners = self._manifests.owners(list(doubtful.values()), lambda folder: folder.run_id != record.run_id)
        by_owner = defaultdict[str, list[str]](list)
        for path, entry in doubtful.items():
            if owner := owners.get(entry):
                by_owner[f"the run {owner.run_id} of {owner.job}"].append(path)
        # A task that writes to the checkpoint path by itself lists nothing.
        later = [path for path, entry in doubtful.items() if entry not in owners and entry.modified > period[1]]
        runs = Records(self._run.runtime.store).readable(record.name) if later else []
        if any(other.number > record.number and other.outputs == self._place for other in runs):
            by_owner[f"a later run of {record.name}"] = later
        self.notices = [f"Left out, as written by {who}: {name_list(paths)}." for who, paths in by_owner.items()]
        return {path for paths in by_owner.values() for path in paths}
