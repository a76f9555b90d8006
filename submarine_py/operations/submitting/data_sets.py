"""Lists a job's data at the submit, and refuses data that its tasks could not fetch."""

import logging
import os
import re
from dataclasses import replace

from ...common.checkpoints.scan import cause_of
from ...common.data_listing import Found, data_set_of, part_of_outputs
from ...common.files import globs
from ...common.protocol import State
from ...common.protocol.data import DATA_FILE, INPUTS_FILE, DataRequest, DataSet, LateData
from ...common.protocol.trials import BEST, best_of
from ...errors import InvalidInput
from ...job import Data, Job, is_url, mask_text
from ...job.data import ANY_END, JOB_PREFIX
from ...job.file_map import MAX_FILES
from ...runtimes import Runtime
from ...store import Location, listing
from ..run_outputs import RunOutputs
from ..status.reading import observe
from ..trials import RunTrials
from .predecessors import Predecessors

log = logging.getLogger(__name__)
_MOST_FILES = 1_000_000


class JobData:
    def __init__(self, runtime: Runtime, job: Job, predecessors: Predecessors) -> None:
        self._runtime = runtime
        self._job = job
        self._predecessors = predecessors
        self.lists: dict[str, list[DataSet]] = {}
        """What the run's folder must hold, by the name of the file."""
        shards = sum(role.replicas for role in job.roles if job.takes_shard(role))
        data = [self._add(each, DATA_FILE, shards if each.sharded else 0, _MOST_FILES) for each in job.data]
        file_map = job.map and replace(job.map, source=self._add(job.map.data, INPUTS_FILE, 0, MAX_FILES).source)
        self.job = replace(job, data=data, map=file_map)
        """The job, with sources that name their file systems."""

    def _add(self, data: Data, file: str, shards: int, most_files: int) -> Data:
        source, sets = self._runtime.settings.data_path(data.source), self.lists.setdefault(file, [])
        request = DataRequest(mask_text(data.source), data.path, data.sharded, shards, most_files)
        try:
            if source.startswith(JOB_PREFIX):
                spelt, _, wanted = source.removeprefix(JOB_PREFIX).partition("/")
                data_set, source = self._outputs_of(spelt, LateData(request, wanted, file, len(sets)))
            else:
                data_set = _readable(request, *_at_path(self._runtime, source))
        except (PermissionError, NotADirectoryError) as error:
            where = f" ({error.filename})" if error.filename else ""
            message = f"Cannot read the data {request.source}: {cause_of(error)}{where}. Ask its owner for access."
            raise InvalidInput(message) from None
        sets.append(data_set)
        return replace(data, source=source, target=data.path)

    def _outputs_of(self, spelt: str, data: LateData) -> tuple[DataSet, str]:
        name = spelt.removesuffix(ANY_END)
        if name == self._job.name:
            raise InvalidInput(f"{name} cannot be its own data. To go on from its outputs, use --resume.")
        run = self._predecessors.find(name, as_data=name == spelt)
        seen, outputs, request = observe(run), RunOutputs(run), data.request
        place, source, state = run.record.outputs, str(run.record.checkpoint_path), seen.status.state
        assert place
        if not state.ended:
            globs.alternatives(data.wanted)
            if run.record.trials and not run.record.objective and data.wanted.partition("/")[0] == BEST:
                best_of(name, [], None)
            # The master lists these, with less memory than a client has.
            data = data._replace(request=request._replace(most_files=MAX_FILES))
            self._predecessors.add(run, needs_success=name == spelt, data=data)
            return DataSet(*place, request.target, request.sharded, [], []), source
        if state != State.SUCCEEDED and name == spelt:
            raise InvalidInput(
                f"{name} is {state}, so its outputs may be incomplete. To use them all the same, write "
                f"{JOB_PREFIX}{name}{ANY_END}."
            )
        listed, trials = outputs.list(), RunTrials(run).records(seen.state).values() if run.record.trials else None
        for notice in outputs.notices:
            log.warning("%s: %s", name, notice)
        root, found = part_of_outputs(outputs.files, name, listed, data.wanted, trials, run.record.objective)
        return _readable(request, replace(self._runtime.locations.reopen(place), path=root), found), source


def _at_path(runtime: Runtime, source: str) -> tuple[Location, Found]:
    location = runtime.locations.for_agents(source)
    if not location:
        raise InvalidInput(
            f"Tasks cannot fetch {mask_text(source)} by themselves. Copy it with `submarine data put`, "
            "or send it with --localization."
        )
    root, matches = listing.matches(location.files, location.path)
    if not matches:
        raise InvalidInput(_why_missing(location, source))
    inside = listing.below(location.files, [path for path, entry in matches.items() if entry.is_folder])
    every = {path: entry for path, entry in (*matches.items(), *inside) if not listing.is_special(entry)}
    found = {path[len(root) :].lstrip("/"): (path, entry) for path, entry in every.items()}
    return replace(location, path=root), found


def _why_missing(location: Location, source: str) -> str:
    where = location.uri_prefix + location.path
    missing = f"Nothing matches {where}." if globs.GLOB.search(source) else f"The data {where} does not exist."
    if location.description and not is_url(source) and os.path.exists(os.path.expanduser(source)):
        return f"{missing} It is on this machine: copy it with `submarine data put`, or send it with --localization."
    if re.fullmatch(r"[\w.-]+", source):
        return f"{missing} Nor does a setting submarine.data.{source} say what that name stands for."
    return f"{missing} See `submarine data ls`."


def _readable(request: DataRequest, location: Location, found: Found) -> DataSet:
    """Makes the list, and opens one file for each combination of owner, group and mode. It reads none of the bytes."""
    data_set = data_set_of(request, location.place, found)
    files = (found[file.path] for file in data_set.files)
    for stored in {(entry.owner, entry.group, entry.mode): stored for stored, entry in files}.values():
        b"".join(location.files.read(stored, 0, 0))
    return data_set
