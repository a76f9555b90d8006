"""Submitting a job: check, upload, claim the name, launch. A refusal at any step leaves no run behind."""

import contextlib
import dataclasses
import logging
import posixpath
from collections.abc import Callable

from .. import settings
from ..agent import formats
from ..agent.filesystem import content_of
from ..agent.formats import Json
from ..errors import ClusterUnavailable, NameInUse, SubmarineError
from ..job.model import Job
from ..job.status import JobStatus
from ..runtimes.base import Runtime, StartUncertain
from ..staging import run_key
from ..staging.cache import Cache, Located, Progress
from ..staging.records import Records
from . import checkpoints
from .draft import Draft
from .run import Run
from .shipment import KEYTAB_FILE
from .summary import summarize

log = logging.getLogger(__name__)
_OLD_APPLICATION_SECONDS = 30


def dry_run(runtime: Runtime, job: Job) -> Json:
    draft = Draft(runtime, _with_site_defaults(runtime, job))
    checkpoints.check_chosen_path(draft, dry_run=True)
    cache = Cache(runtime.store, runtime.settings.home / "hashes", remember=False)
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
    draft = Draft(runtime, _with_site_defaults(runtime, job))
    runtime.check(draft.job)
    previous = _finished_run(runtime, job.name)
    store.files.make_folder(store.root)
    checkpoints.check_chosen_path(draft, dry_run=False)
    runtime.prepare(draft.job, progress)
    draft.shipment.add_spare_python()
    cache = Cache(store, runtime.settings.home / "hashes", remember=True)
    staged = draft.shipment.locate(cache.locate, draft.folder)
    launch = draft.launch(staged)
    request = runtime.request(launch)
    cache.upload([located for _, located in staged.parcels], progress)

    record = draft.record(previous.record.number + 1 if previous else 1, staged)
    records.claim(record, previous.record if previous else None)
    with contextlib.ExitStack() as undo:
        undo.callback(_quietly, lambda: records.remove(record))
        if previous:
            previous.see_off(_OLD_APPLICATION_SECONDS)
        runtime.release_name(job.name)
        # The record keeps prune away from these from now on, but one may have run meanwhile.
        cache.upload([cache.look_again(located) for _, located in staged.parcels], progress)
        # Private even where something else made the folders above it. The local runtime's logs go there.
        store.files.make_folder(draft.folder)
        store.files.write(posixpath.join(draft.folder, formats.PLAN_FILE), content_of(formats.encode(draft.plan())))
        store.files.write(posixpath.join(draft.folder, formats.KEY_FILE), content_of(run_key.create(draft.run_id)))
        if draft.keytab:
            store.files.write(posixpath.join(draft.folder, KEYTAB_FILE), content_of(draft.keytab))
        if draft.has_default_checkpoint_path:
            checkpoints.make_default_path(store, draft, previous.record if previous else None, undo)
        try:
            application_id = runtime.start(launch, request)
        except (StartUncertain, KeyboardInterrupt):
            undo.pop_all()
            raise
        undo.pop_all()
    record = record._replace(application_id=application_id)
    # The job runs by now. Without these steps, its application is still found through the runtime.
    with contextlib.suppress(SubmarineError):
        # The site's rules may have chosen the queue.
        report = runtime.report(record)
        record = record._replace(queue=(report and report.queue) or record.queue)
    _quietly(lambda: records.update(record))
    return summarize(runtime, record, None, None, None)


def _with_site_defaults(runtime: Runtime, job: Job) -> Job:
    image = runtime.settings.get(settings.TENSORBOARD_IMAGE)
    roles = [
        dataclasses.replace(role, image=image) if image and role.is_tensorboard and not role.image else role
        for role in job.roles
    ]
    return dataclasses.replace(job, roles=roles)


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
