"""Submitting a job: check, upload, claim the name, launch. A refusal at any step leaves no run behind."""

import contextlib
import logging
import posixpath
from collections.abc import Callable, Mapping

from ..agent.filesystem import content_of
from ..agent.formats import Json
from ..errors import ClusterUnavailable, NameInUse, SubmarineError
from ..job.model import Job
from ..job.status import JobStatus
from ..runtimes.base import Launch, Runtime, StartUncertain
from ..staging.cache import Cache, Located, Progress
from ..staging.records import Record, Records
from ..staging.store import Store
from . import checkpoints, presence
from .draft import Draft
from .run import Run
from .shipment import Staged
from .summary import summarize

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
    previous = _finished_run(runtime, job.name)
    staged, launch, request = stage(runtime, draft, progress)
    record = draft.record(previous.record.number + 1 if previous else 1, staged)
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


def _finished_run(runtime: Runtime, name: str) -> Run | None:
    record = Records(runtime.store).latest(name)
    if not record:
        return None
    run = Run(runtime, record)
    status = run.status()
    if not status.state.ended:
        raise NameInUse(
            f"The name {name} is held by a job that is {status.state}. "
            f"Wait for its end, run `submarine stop {name}`, or choose another name."
        )
    return run


def _quietly(step: Callable[[], None]) -> None:
    """For steps whose failure must not hide what has already happened."""
    try:
        step()
    except OSError as error:
        log.debug("Ignored: %s", error)
