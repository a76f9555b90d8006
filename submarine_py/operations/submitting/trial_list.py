"""A sweep's trials as its master gets them, and what `--resume` takes over from the run before."""

import logging
from collections import defaultdict, deque

from ...common.files import documents
from ...common.protocol import Reason, StorePath
from ...common.protocol.trials import TRIALS_FILE, TrialBatch, TrialList, batch_file
from ...errors import InvalidInput
from ...job import Job, Sweep, placeholders, secrets
from ...runtimes import Runtime
from ...store import Records
from ..run import Run
from ..trials import RunTrials

log = logging.getLogger(__name__)


def list_of(sweep: Sweep) -> TrialList:
    names = sweep.names
    values = [[trial[name] for name in names] for trial in sweep.trials]
    hidden = list(map(secrets.is_secret, names))
    shown = {value: secrets.mask_text(value) for value in {value for row in values for value in row}}
    masked = [
        [secrets.MASK if hide else shown[value] for hide, value in zip(hidden, row, strict=True)] for row in values
    ]
    return TrialList(names, list(map(placeholders.variable_of, names)), values, None if masked == values else masked)


def files_of(runtime: Runtime, job: Job, sweep: Sweep, run_id: str, outputs: StorePath | None) -> dict[str, bytes]:
    """For the run's folder, by name. Call it while the run holds its name."""
    listed = list_of(sweep)
    before = _resumed_run(runtime, job.name, run_id) if job.resume else None
    if job.resume:
        listed = listed._replace(suffix=f".r{run_id[-6:]}")
    if not before:
        return {TRIALS_FILE: documents.encode(listed)}
    if before.record.outputs != outputs:
        raise InvalidInput(
            f"The last run of {job.name} has its outputs in {before.record.checkpoint_path}. To resume it, give the "
            "same --checkpoint-path as then."
        )
    trials, results, earlier = RunTrials(before), [], {}
    records, old = trials.records(before.state()), trials.listed
    # By their parameters, so that the grid may have grown.
    numbers = defaultdict[frozenset[tuple[str, str]], deque[int]](deque)
    for number, row in enumerate(old.values, 1):
        numbers[frozenset(zip(old.variables, row, strict=True))].append(number)
    for number, row in enumerate(listed.values, 1):
        if not (alike := numbers[frozenset(zip(listed.variables, row, strict=True))]):
            continue
        record = records.get(old_number := alike.popleft())
        if record and record.reason == Reason.COMPLETED:
            results.append(record._replace(number=number, run_id=record.run_id or before.record.run_id))
        else:
            folders = [start.folder for start in record.starts] if record else []
            earlier[str(number)] = (old.earlier or {}).get(str(old_number), []) + folders
    log.info("Resuming: %d of the %d trials have succeeded before.", len(results), len(listed.values))
    listed = listed._replace(earlier={number: folders for number, folders in earlier.items() if folders})
    return {batch_file(0): documents.encode(TrialBatch(results)), TRIALS_FILE: documents.encode(listed)}


def _resumed_run(runtime: Runtime, name: str, run_id: str) -> Run | None:
    """A submit that was killed may have left a record, and no more."""
    runs = (Run(runtime, record) for record in Records(runtime.store).history(name) if record.run_id != run_id)
    for run in runs:
        if not run.record.trials:
            return None
        if runtime.store.files.stat(run.path(TRIALS_FILE)):
            return run
    return None
