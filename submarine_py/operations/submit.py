"""Submitting a job: check, upload, claim the name, launch. A refusal at any step leaves no run behind."""

import contextlib
import logging
import posixpath
import time
from collections.abc import Callable

from ..agent import formats
from ..agent.filesystem import content_of
from ..agent.formats import Json
from ..errors import ClusterUnavailable, NameInUse
from ..job.model import Job
from ..job.status import JobStatus
from ..runtimes.base import Runtime, StartUncertain
from ..staging import run_key
from ..staging.cache import Cache, Located, Progress
from ..staging.records import Record, Records
from ..staging.store import Store
from .draft import Draft
from .run import Run
from .summary import summarize

log = logging.getLogger(__name__)
_OLD_APPLICATION_SECONDS = 30


def dry_run(runtime: Runtime, job: Job) -> Json:
    draft = Draft(runtime, job)
    cache = Cache(runtime.store, runtime.settings.home / "hashes", remember=False)
    try:
        runtime.check(job)
        staged = draft.locate(cache.locate)
    except ClusterUnavailable as fault:
        log.warning("%s So the job was not checked against the cluster, nor its files against the cache.", fault)
        staged = draft.locate(lambda item: Located(item, cache.path_of(item), present=False))
    return draft.preview(staged)


def submit(runtime: Runtime, job: Job, progress: Progress | None) -> JobStatus:
    store, records = runtime.store, Records(runtime.store)
    draft = Draft(runtime, job)
    runtime.check(job)
    previous = _finished_run(runtime, job.name)
    store.files.make_folder(store.root)
    cache = Cache(store, runtime.settings.home / "hashes", remember=True)
    staged = draft.locate(cache.locate)
    cache.upload([staged.agent], None)
    cache.upload(list(staged.located.values()), progress)
    request = runtime.request(staged.launch)

    record = draft.record(previous.record.number + 1 if previous else 1)
    records.claim(record, previous.record if previous else None)
    with contextlib.ExitStack() as undo:
        undo.callback(_quietly, lambda: records.remove(record))
        if previous:
            _see_off(previous)
        runtime.release_name(job.name)
        files = store.files
        files.write(posixpath.join(draft.folder, formats.PLAN_FILE), content_of(formats.encode(draft.plan)))
        files.write(posixpath.join(draft.folder, formats.KEY_FILE), content_of(run_key.create(draft.run_id)))
        if not job.checkpoint_path:
            _make_checkpoint_folder(store, job.name, previous.record if previous else None, undo)
        try:
            application_id = runtime.start(staged.launch, request)
        except (StartUncertain, KeyboardInterrupt):
            undo.pop_all()
            raise
        undo.pop_all()
    record = record._replace(application_id=application_id)
    # The job runs by now. Without this write, its application is still found through the runtime.
    _quietly(lambda: records.update(record))
    return summarize(runtime, record, None, None, None)


def _finished_run(runtime: Runtime, name: str) -> Run | None:
    record = Records(runtime.store).latest(name)
    if not record:
        return None
    run = Run(runtime, record)
    status = run.status()
    if not status.state.ended:
        raise NameInUse(
            f"The name {name} is held by a job that is {status.state}. "
            "Wait for its end, stop it, or choose another name."
        )
    return run


def _see_off(previous: Run) -> None:
    if not previous.await_end(_OLD_APPLICATION_SECONDS):
        previous.end()
        previous.await_end(_OLD_APPLICATION_SECONDS)


def _make_checkpoint_folder(store: Store, name: str, previous: Record | None, undo: contextlib.ExitStack) -> None:
    """A new run must not take an earlier run's checkpoints for its own, nor write over them."""
    files, folder = store.files, store.default_checkpoint_path(name)
    if files.list(folder):
        aside = f"{folder}-{previous.run_id if previous else time.strftime('%Y%m%d-%H%M%S')}"
        files.rename(folder, aside, replace=False)
        undo.callback(_quietly, lambda: files.rename(aside, folder, replace=True))
        log.info("Moved the last run's outputs to %s", store.uri(aside))
    files.make_folder(folder, 0o755)


def _quietly(step: Callable[[], None]) -> None:
    """For steps whose failure must not hide what has already happened."""
    try:
        step()
    except OSError as error:
        log.debug("Ignored: %s", error)
