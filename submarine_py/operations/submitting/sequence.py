"""The steps of a submit: prepare, claim the name, launch. A dry run only prepares, and cron makes its own claim."""

import contextlib
import logging
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import replace

from ...common.checkpoints.scan import cause_of
from ...common.files import ORDINARY_FOLDER, FormatError, Json, content_of, temporary_beside
from ...common.files.globs import is_hidden
from ...common.files.transfer import is_outage
from ...common.protocol import Outcome, Reason
from ...common.protocol.formats import NOTE_FILE
from ...errors import ClusterUnavailable, InvalidInput, JobNotFound, NameInUse, SubmarineError
from ...job import FRAMEWORKS, Job, JobStatus, mask_text
from ...job.secrets import MASK
from ...runtimes import Launch, Request, Runtime, StartUncertain
from ...staging.cache import Cache, Located, Progress
from ...store import Record, Records, Store, checkpoint_paths, submit_lock
from ...store.environments import CachedEnvironment, Environments
from .. import listing
from ..run import Run
from ..status.reading import observe
from ..status.summary import summarize
from ..submit_notes import noting
from . import environment, keys
from .draft import Draft
from .job_files import Staged
from .stored_job import JOB_FILE, StoredJob, job_from

log = logging.getLogger(__name__)
_OLD_APPLICATION_SECONDS = 30
_MOST_LOST_RACES = 8
OnClaim = Callable[[JobStatus], object]


def rerun(run: Run, resume: bool) -> JobStatus:
    record, store, stored = run.record, run.runtime.store, run.load(JOB_FILE, StoredJob)
    if not stored:
        run.refuse_if_deleted()
        flags = f" Its flags were: {record.run_parameters}" if record.run_parameters else ""
        raise SubmarineError(f"The submit of {record.name} did not keep its job, so submit it anew.{flags}")
    try:
        job = job_from(stored.job)
    except (TypeError, KeyError, AttributeError) as error:
        raise FormatError(f"Cannot read {run.path(JOB_FILE)}: it is damaged.") from error
    if job.executor_idle_timeout:
        raise InvalidInput(f"{record.name} was an executor, whose work came from its client. Run that program again.")
    masked = {(item.source, item.path) for role in job.roles for item in job.files_of(role) if MASK in item.source}
    if len(dict(masked)) < len(masked):
        raise SubmarineError(f"The record of {record.name} cannot tell two of its downloads apart. Submit it anew.")
    for source, file in stored.kept.items():
        if not store.files.stat(file.path):
            raise SubmarineError(f"The copy of {source or 'the code'} that {record.name} had is gone. Submit it anew.")
    copied = {source: file.as_item(source, store) for source, file in stored.kept.items()}
    runtime, again = run.runtime.with_settings(stored.settings), replace(job, resume=resume or job.resume)
    draft = Draft(runtime, again, copied, record.environment or environment.UNRECORDED)
    draft.as_submitted = job
    return submit(draft, None)


def _check_checkpoint_path(draft: Draft, *, dry_run: bool) -> None:
    """Refuses a chosen checkpoint path that cannot be written, unless only the job's own code can use its scheme."""
    job, outputs = draft.job, draft.outputs
    if not job.checkpoint_path:
        return
    is_fresh_map = job.map and not job.resume and not draft.has_default_checkpoint_path
    if is_fresh_map and outputs and not all(is_hidden(each.name) for each in outputs.files.list(outputs.path)):
        raise InvalidInput(
            f"{mask_text(job.checkpoint_path)} has files already. Add --resume to keep them, or choose an empty folder."
        )
    cannot = f"Cannot use the checkpoint path {mask_text(job.checkpoint_path)}"
    if not outputs or draft.has_default_checkpoint_path:
        message = f"{cannot}: outputs cannot be stored on that kind of file system."
        if job.resume or job.save or job.map or not job.saves_outputs or not draft.names_checkpoint_path:
            raise InvalidInput(f"{message} Choose a folder of your own on HDFS.")
        where = draft.runtime.store.uri(outputs.path) if outputs else ""
        log.info("Only the command itself can write to that checkpoint path. Its other outputs go to %s.", where)
    elif not dry_run and job.saves_outputs:
        probe = temporary_beside(posixpath.join(outputs.path, "probe"))
        try:
            outputs.files.make_folder(outputs.path, ORDINARY_FOLDER)
            outputs.files.write(probe, content_of(b""))
            outputs.files.delete(probe)
        except OSError as error:
            if is_outage(error):
                raise
            raise InvalidInput(f"{cannot}: {cause_of(error)}. Choose a folder that you may write to.") from None


def _move_default_path_aside(store: Store, draft: Draft, previous: Record | None, undo: contextlib.ExitStack) -> None:
    """Renames the default checkpoint path, so that a fresh run neither reads nor overwrites earlier checkpoints."""
    files, folder = store.files, store.default_checkpoint_path(draft.job.name)
    if files.list(folder):
        aside = f"{folder}-{previous.run_id if previous else f'before-{draft.run_id}'}"
        files.rename(folder, aside, replace=False)

        @undo.callback
        def move_back() -> None:
            with contextlib.suppress(OSError):
                files.delete_if_empty(folder)
                files.rename(aside, folder, replace=False)

        log.info("Moved the last run's outputs to %s", store.uri(aside))


class StartForbidden(SubmarineError):
    def __init__(self, run: Run) -> None:
        note = run.load(NOTE_FILE, Outcome)
        self.was_overtaken = bool(note and note.reason == Reason.NEVER_LAUNCHED)
        """Whether another submit gave this one up for too slow. Otherwise the user stopped or deleted the job."""
        super().__init__(
            f"{run.record.name} was not started: while this submit was under way, the job was stopped or deleted, or "
            "its claim on the name expired and another submit took it. See `submarine list`, and submit again."
        )


def prepare(
    draft: Draft,
    progress: Progress | None = None,
    *,
    dry_run: bool = False,
    is_scheduled: bool = False,
    tries_checkpoint_path: bool = False,
    check_name: Callable[[], object] = lambda: None,
) -> tuple[Staged, Launch, Request]:
    """Checks the job and uploads its files, which needs no claim on the name. A dry run uploads nothing.

    A dry run writes to the checkpoint path only with `tries_checkpoint_path`.
    """
    runtime, cache = draft.runtime, Cache(draft.runtime.store, draft.runtime.settings.home, remember=not dry_run)
    runtime.check(draft.job)
    for warning in FRAMEWORKS[draft.job.framework].warnings(draft.job):
        log.warning("%s", warning)
    check_name()
    if not dry_run:
        runtime.store.files.make_folder(runtime.store.root)
    _check_checkpoint_path(draft, dry_run=dry_run and not tries_checkpoint_path)
    application_id = None if dry_run else runtime.reserve(draft.job, draft.run_id, is_scheduled, progress)
    draft.add_environment(progress)
    staged = draft.files.locate(cache.locate if dry_run else lambda item: cache.locate_or_send(item, progress))
    launch = draft.launch(staged, application_id, is_scheduled)
    request = runtime.request(launch)
    if not dry_run:
        cache.upload([located for _, located in staged.located], progress)
    return staged, launch, request


def start(run: Run, launch: Launch, request: Request) -> Record:
    """Launches a run that holds its name. Returns its record, not yet stored, with the application's id and queue."""
    store = run.runtime.store
    if launch.outputs and checkpoint_paths.is_default(store, launch.job.name, launch.outputs):
        store.files.make_folder(store.default_checkpoint_path(launch.job.name), ORDINARY_FOLDER)
    run.record = run.record._replace(application_id=run.runtime.start(launch, request))
    # The job runs by now, so a failure of these steps must not pass for that of the launch.
    with contextlib.suppress(SubmarineError, OSError):
        report = run.report()  # The site's rules may have chosen the queue.
        run.record = run.record._replace(queue=(report and report.queue) or run.record.queue)
    with contextlib.suppress(OSError):
        if run.is_start_forbidden():
            _ignoring_errors(run.end)  # Its agents run nothing, so it also ends by itself.
            raise StartForbidden(run)
    return run.record


def dry_run(runtime: Runtime, job: Job, is_scheduled: bool = False) -> Json:
    draft = Draft(runtime, job)
    try:
        staged, _, request = prepare(draft, dry_run=True, is_scheduled=is_scheduled)
    except ClusterUnavailable as error:
        _check_checkpoint_path(draft, dry_run=True)
        log.warning("%s So the job was not checked against the cluster, nor its files against the cache.", error)
        cache = Cache(runtime.store, runtime.settings.home, remember=False)
        draft.add_environment(None, is_offline=True)
        staged = draft.files.locate(lambda item: Located(item, cache.path_of(item), present=False))
        request = runtime.request(draft.launch(staged), is_offline=True)
    return draft.preview(staged, request)


def submit_once(
    runtime: Runtime, job: Job, probe: environment.Probe, progress: Progress | None, on_claim: OnClaim | None
) -> JobStatus:
    """Submits the job, unless a run with its key is live or has succeeded. That run is then returned."""
    if not job.key:
        return submit(Draft(runtime, job, probe=probe), progress, on_claim)
    for _ in range(_MOST_LOST_RACES):
        found, latest = keys.find_run(runtime, job)
        if found:
            return found
        draft = Draft(runtime, job, probe=probe)
        try:
            return submit(draft, progress, on_claim, latest)
        except NameInUse as error:
            refusal: SubmarineError = error
        except StartForbidden as error:
            if not error.was_overtaken:
                raise
            refusal = error
    raise refusal


def submit(
    draft: Draft, progress: Progress | None, on_claim: OnClaim | None = None, latest: str | None = None
) -> JobStatus:
    """Submits the job. A refusal at any step leaves no run behind.

    With `latest`, the name counts as taken unless its latest run has that id, or it has none and the id is empty.
    """
    runtime, job = draft.runtime, draft.job
    store, records, name = runtime.store, Records(runtime.store), _NameCheck(runtime, job.name, latest)
    may_take_long = environment.may_need_layers(runtime, job)
    with noting(runtime, job, progress) if may_take_long else contextlib.nullcontext(progress) as noted:
        staged, launch, request = prepare(draft, noted, check_name=name.refuse_if_held)
    run = Run(runtime, draft.record(name.next_number, staged, request))
    previous = name.previous.record if name.previous else None
    with submit_lock.held(runtime.settings.home, draft.run_id) as abandon, contextlib.ExitStack() as undo:
        if on_claim:
            on_claim(summarize(runtime, run.record, None, None, None))
        try:
            records.claim(run.record, previous)
        except (OSError, ClusterUnavailable):
            abandon()  # The record may have been stored, and only the reply lost.
            raise
        undo.callback(_ignoring_errors, lambda: records.remove(run.record), if_failed=abandon)
        if name.previous:
            name.previous.wait_then_kill(_OLD_APPLICATION_SECONDS)
        runtime.release_name(job.name)
        # From now on the record protects these files from a prune, but one may have deleted them since the upload.
        cache = Cache(store, runtime.settings.home, remember=True)
        cache.upload([cache.look_again(located) for _, located in staged.located], progress)
        write_private_files(store, draft.folder, draft.private_files(staged, request))
        if run.is_start_forbidden():
            raise StartForbidden(run)
        if draft.has_default_checkpoint_path and not job.resume:
            _move_default_path_aside(store, draft, previous, undo)
        undo.callback(_ignoring_errors, lambda: runtime.release_name(job.name))
        try:
            record = start(run, launch, request)
        except (StartUncertain, StartForbidden, KeyboardInterrupt):
            undo.pop_all()
            raise
        undo.pop_all()
    # If this update fails, the application is still found through the runtime.
    _ignoring_errors(lambda: records.update(record))
    cached = [posixpath.basename(at.path) for at in staged.layers() if posixpath.dirname(at.path) == store.cache]
    if cached and (used := record.environment):
        _ignoring_errors(lambda: Environments(store).note_use(CachedEnvironment(used, cached)))
    listing.update_now_and_then(runtime)
    return summarize(runtime, record, None, None, None)


def write_private_files(store: Store, folder: str, files: Mapping[str, bytes]) -> None:
    # This folder is private even if something else made those above it. The local runtime's logs go there.
    store.files.make_folder(folder)
    for name, data in files.items():
        store.files.write(posixpath.join(folder, name), content_of(data))


class _NameCheck:
    def __init__(self, runtime: Runtime, name: str, latest: str | None) -> None:
        self._runtime = runtime
        self._name = name
        self._latest = latest
        self.next_number = 1
        self.previous: Run | None = None
        """The latest run, if it has a readable record."""

    def refuse_if_held(self) -> None:
        runtime, name, records, state = self._runtime, self._name, Records(self._runtime.store), None
        try:
            if record := records.latest(name):
                self.next_number, self.previous = record.number + 1, Run(runtime, record)
                status = observe(self.previous).status
                if status.reason == Reason.NEVER_LAUNCHED:  # Its submit may only have stalled.
                    self.previous.forbid_start()
                state = None if status.state.ended else status.state.value
        except JobNotFound:
            self.next_number, self.previous = 1, None
        except FormatError as error:
            log.warning("%s", error)
            self.next_number = max([self.next_number - 1, *records.numbers(name)]) + 1
            unreadable = (Run.without_record(runtime, name, run_id) for run_id in records.run_ids(name))
            state = "still live" if any(map(Run.is_live, [self.previous] if self.previous else unreadable)) else None
        if not state and self._latest not in (None, self.previous.record.run_id if self.previous else ""):
            raise NameInUse(f"Another submit took the name {name} just now. Submit again.")
        if state:
            raise NameInUse(
                f"The name {name} is held by a job that is {state}. "
                f"Wait for its end, run `submarine stop {name}`, or choose another name."
            )


def _ignoring_errors(step: Callable[[], None], if_failed: Callable[[], object] = lambda: None) -> None:
    """Runs a step whose failure must not hide what has already happened."""
    try:
        step()
    except (OSError, SubmarineError):
        if_failed()
