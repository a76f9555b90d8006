"""Works out which stored files are a run's outputs, since its checkpoint path may be shared, reused or moved."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator

from ..common.checkpoints.commits import finish_commits
from ..common.checkpoints.mirror import Listing, list_snapshot
from ..common.files import Entry, FormatError
from ..common.protocol import StorePath, name_list
from ..common.protocol.formats import PLAN_FILE, STATE_FILE
from ..errors import JobNotFound, SubmarineError
from ..runtimes import Runtime
from ..store import Manifests, Records, checkpoint_paths
from .run import Run
from .status.reading import read


def period_of(run: Run) -> tuple[float, float] | None:
    """When the run began and ended, by the store's clock where that is known. Returns None if it never began."""
    try:
        seen = read(run)
    except (FormatError, JobNotFound):
        seen = None
    plan, state = (run.runtime.store.files.stat(run.path(name)) for name in (PLAN_FILE, STATE_FILE))
    if not plan or not state:
        return None
    is_stored = not seen or (seen.state and seen.state.ended)
    return plan.modified, state.modified if is_stored else (seen and seen.status.ended) or math.inf


def not_resumed(runtime: Runtime, name: str, place: StorePath) -> list[str]:
    """The files that other runs had left in the checkpoint path when the job last started afresh there.

    That start did not have them, so they are no part of the snapshot that a resumed run goes on from.
    """
    manifests = Manifests(runtime.store)
    if checkpoint_paths.is_default(runtime.store, name, place):
        return []
    fresh = (each for each in Records(runtime.store).readable(name) if each.outputs == place and not each.resumed)
    start = next((each for each in fresh if any(m.written for m in manifests.read(each.manifest_folder))), None)
    period = start and period_of(Run(runtime, start))
    if not start or not period:
        return []
    stored = list_snapshot(runtime.locations.reopen(place).files, place.path)
    older = {path: entry for path, (_, entry) in stored.items() if not entry.is_folder and entry.modified < period[0]}
    owners = manifests.owners(list(older.values()), lambda folder: folder.run_id != start.run_id)
    return sorted(path for path, entry in older.items() if entry in owners)


class RunOutputs:
    def __init__(self, run: Run, wanted: Callable[[str], bool] = lambda path: True, trial_folder: str = "") -> None:
        """`trial_folder` limits the outputs to that folder, and makes their paths relative to it."""
        record = run.record
        if not record.outputs:
            path = record.checkpoint_path
            raise SubmarineError(f"{record.name} has no checkpoint path that this client can read ({path}).")
        self._run = run
        self._place = record.outputs
        self._wanted = wanted
        self._below = trial_folder and f"{trial_folder}/"
        self._manifests = Manifests(run.runtime.store)
        self.files = run.runtime.locations.reopen(record.outputs).files
        self.notices: list[str] = []
        """Warnings about files that the latest listing left out or is unsure of."""

    def list(self) -> Listing:
        """The files in the run's manifests, and those beside them that are not known to be another run's."""
        record, period = self._run.record, period_of(self._run) or (math.inf, math.inf)
        listed, empty_folders = defaultdict[str, set[str]](set), set[str]()
        for manifest in self._manifests.read(record.manifest_folder, self._below.rstrip("/")):
            empty_folders.update(manifest.folders)
            for path, versions in [*manifest.written.items(), *manifest.fetched.items()]:
                if self._wanted(path):
                    listed[path].update(versions)
        found: Listing = {}
        own_folder: Listing = {}
        for stored in self._candidate_folders():
            files = {path: item for path, item in stored.items() if not item[1].is_folder}
            found = {path: item for path, item in files.items() if item[1].version in listed.get(path, ())} | found
            has_file_of_period = any(period[0] <= entry.modified <= period[1] for _, entry in files.values())
            if not own_folder and (found or has_file_of_period):
                own_folder = stored
            if own_folder and listed.keys() <= found.keys():
                break
        own_folder = own_folder or (next(self._candidate_folders()) if not listed else {})
        unlisted = {path: entry for path, (_, entry) in own_folder.items() if not entry.is_folder and path not in found}
        left_out = self._written_by_other_runs(unlisted, period)
        found |= {path: own_folder[path] for path in unlisted.keys() - left_out}
        folders = {path for path, (_, entry) in own_folder.items() if entry.is_folder}
        found |= {path: own_folder[path] for path in (folders & empty_folders if left_out else folders)}
        if changed := [path for path in unlisted.keys() - left_out if unlisted[path].modified > period[1]]:
            self.notices.append(f"Added or changed after the run ended: {name_list(changed)}.")
        if period[1] < math.inf and (missing := listed.keys() - found.keys()):
            self.notices.append(f"Replaced or deleted since the run stored them: {name_list(missing)}.")
        return {self.files.unescape(path.removeprefix(self._below)): item for path, item in found.items()}

    def _candidate_folders(self) -> Iterator[Listing]:
        for folder in checkpoint_paths.paths_of_run(self._run.runtime.store, self._run.record, self._place):
            finish_commits(self.files, folder)
            walked = self.files.walk(posixpath.join(folder, self._below).rstrip("/"), self._below)
            yield {path: (posixpath.join(folder, path), entry) for path, entry in walked if self._wanted(path)}

    def _written_by_other_runs(self, unlisted: dict[str, Entry], period: tuple[float, float]) -> set[str]:
        record = self._run.record
        uncertain = {
            path: entry for path, entry in unlisted.items() if entry.modified >= period[0] or not record.resumed
        }
        owners = self._manifests.owners(list(uncertain.values()), lambda folder: folder.run_id != record.run_id)
        by_owner = defaultdict[str, list[str]](list)
        for path, entry in uncertain.items():
            if owner := owners.get(entry):
                by_owner[f"the run {owner.run_id} of {owner.job}"].append(path)
        # A task that writes to the checkpoint path by itself lists nothing.
        later = [path for path, entry in uncertain.items() if entry not in owners and entry.modified > period[1]]
        runs = Records(self._run.runtime.store).readable(record.name) if later else []
        if any(other.number > record.number and other.outputs == self._place for other in runs):
            by_owner[f"a later run of {record.name}"] = later
        self.notices = [f"Left out, as written by {who}: {name_list(paths)}." for who, paths in by_owner.items()]
        return {path for paths in by_owner.values() for path in paths}
