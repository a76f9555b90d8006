"""Submitting a job: check, upload, claim the name, launch. A refusal at any step leaves no run behind."""

import contextlib
import logging
import posixpath
from collections.abc import Callable, Mapping

from ...agent.files.documents import FormatError, Json
from ...agent.files.filesystem import content_of
from ...errors import ClusterUnavailable, JobNotFound, NameInUse, SubmarineError
from ...job.model import Job
from ...job.status import JobStatus, Reason
from ...runtimes.base import Launch, Runtime, StartUncertain
from ...staging.cache import Cache, Located, Progress
from ...store import submit_lock as presence
from ...store.records import Record, Records
from ...store.store import Store
from ..run import Run, run_without_record
from ..status.summary import summarize
from . import checkpoints
from .draft import Draft
from .job_files import Staged

log = logging.getLogger(__name__)
_OLD_APPLICATION_SECONDS = 30


def dry_run(runtime: Runtime, job: Job) -> Json:
    draft = Draft(runtime, job)
    checkpoints.check_chosen_path(draft, dry_run=True)
    cache = _cache(runtime, remember=False)
    try:
        runtime.check(draft.job)
        draft.shipment.add_spare_python()
        staged = draft.shipment.locate(cache.locate, draft.folder)
    except ClusterUnavailable as fault:
        log.warning("%s So the job was not checked against the cluster, nor its files against the cache.", fault)
        staged = draft.shipment.locate(lambda item: Located(item, cache.path_of(item), present=False), draft.folder)
    return draft.preview(staged)


def submit(runtime: Runtime, job: Job, progress: Progress | None) -> JobStatus:
    store, records = runtime.store, Records(runtime.store)
    draft = Draft(runtime, job)
    runtime.check(draft.job)
    number, previous = _next_run(runtime, job.name)
    staged, launch, request = stage(runtime, draft, progress)
    record = draft.record(number, staged)
    with presence.submitting(runtime.settings.home, record.run_id), contextlib.ExitStack() as undo:
        records.claim(record, previous.record if previous else None)
        undo.callback(_quietly, lambda: records.remove(record))
        if previous:
            previous.see_off(_OLD_APPLICATION_SECONDS)
        runtime.release_name(job.name)
        # The record keeps prune away from these from now on, but one may have run meanwhile.
        cache = _cache(runtime)
        cache.upload([cache.look_again(located) for _, located in staged.parcels], progress)
        write_private_files(store, draft.folder, draft.private_files())
        run = Run(runtime, record)
        _refuse_if_given_up(run)
        if draft.has_default_checkpoint_path:
            checkpoints.make_default_path(store, draft, previous.record if previous else None, undo)
        try:
            application_id = runtime.start(launch, request)
        except (StartUncertain, KeyboardInterrupt):
            undo.pop_all()
            raise
        undo.pop_all()
    # The job runs by now. Without these steps, its application is still found through the runtime.
    record = with_actual_queue(runtime, record._replace(application_id=application_id))
    with contextlib.suppress(OSError):
        _refuse_if_given_up(Run(runtime, record))
    _quietly(lambda: records.update(record))
    return summarize(runtime, record, None, None, None)


def stage(
    runtime: Runtime, draft: Draft, progress: Progress | None, application_id: str | None = None
) -> tuple[Staged, Launch, Json]:
    """The slow part of a submit, which needs no claim on the name. Returns the runtime's request too."""
    runtime.store.files.make_folder(runtime.store.root)
    checkpoints.check_chosen_path(draft, dry_run=False)
    runtime.prepare(draft.job, progress)
    draft.shipment.add_spare_python()
    cache = _cache(runtime)
    staged = draft.shipment.locate(lambda item: cache.locate_or_send(item, progress), draft.folder)
    launch = draft.launch(staged, application_id)
    request = runtime.request(launch)
    cache.upload([located for _, located in staged.parcels], progress)
    return staged, launch, request


def write_private_files(store: Store, folder: str, files: Mapping[str, bytes]) -> None:
    # Private even where something else made the folders above it. The local runtime's logs go there.
    store.files.make_folder(folder)
    for name, data in files.items():
        store.files.write(posixpath.join(folder, name), content_of(data))


def with_actual_queue(runtime: Runtime, record: Record) -> Record:
    """The site's rules may have chosen it."""
    with contextlib.suppress(SubmarineError):
        report = runtime.report(record)
        return record._replace(queue=(report and report.queue) or record.queue)
    return record


def _cache(runtime: Runtime, remember: bool = True) -> Cache:
    return Cache(runtime.store, runtime.settings.home / "hashes", remember=remember)


def _next_run(runtime: Runtime, name: str) -> tuple[int, Run | None]:
    """Its number, and the run before it if that has a readable record. Raises unless the name is free."""
    records, run = Records(runtime.store), None
    try:
        record = records.latest(name)
        if not record:
            return 1, None
        status = (run := Run(runtime, record)).status()
        if status.reason == Reason.NEVER_LAUNCHED:  # Its submit may only have stalled.
            run.forbid_start()
        state = None if status.state.ended else status.state.value
    except JobNotFound:
        return 1, None
    except FormatError as error:
        log.warning("%s", error)
        run_ids = [entry.name for entry in runtime.store.files.list(f"{runtime.store.job_folder(name)}/runs")]
        runs = [run] if run else [run_without_record(runtime, name, run_id) for run_id in run_ids]
        state = "still live" if any(each.is_live() for each in runs) else None
    if state:
        raise NameInUse(
            f"The name {name} is held by a job that is {state}. "
            f"Wait for its end, run `submarine stop {name}`, or choose another name."
        )
    return (run.record.number if run else max(records.numbers(name), default=0)) + 1, run


def _refuse_if_given_up(run: Run) -> None:
    """Agents run nothing in such a run, so one that was launched all the same only has to be ended."""
    if run.is_start_forbidden():
        if run.record.application_id:
            run.end()
        raise SubmarineError(
            f"{run.record.name} was not started: while this submit was under way, the job was stopped or deleted, or "
            "its claim on the name expired and another submit took it. See `submarine list`, and submit again."
        )


def _quietly(step: Callable[[], None]) -> None:
    """For steps whose failure must not hide what has already happened."""
    try:
        step()
    except OSError as error:
        log.debug("Ignored: %s", error)
