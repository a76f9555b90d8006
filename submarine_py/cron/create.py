"""Creates a schedule: checks it as a submit would, copies what only this machine has, and stores it."""

import contextlib
import logging
import os
import posixpath
import time
from dataclasses import asdict, replace

from .. import settings
from ..common.files import Json, content_of
from ..errors import InvalidInput, NameInUse
from ..job import CodeSync, Job, Role, Schedule, mask_text
from ..operations.probe import probe
from ..operations.submitting import environment, job_files, sequence, stored_job
from ..operations.submitting.draft import Draft, with_site_defaults
from ..operations.submitting.stored_job import CopiedFile
from ..runtimes import Runtime, docker_login
from ..staging.cache import Cache, Item, Located, Progress
from ..staging.sources import code
from ..staging.sources.by_scheme import Sources
from ..store import HADOOP_SCHEMES, split_url
from ..store.ledger import SUSPENDED
from .hosting import scheduler
from .stored import Definition, Definitions
from .stored.timetable import Timetable

log = logging.getLogger(__name__)


def dry_run(runtime: Runtime, schedule: Schedule) -> tuple[Definition, Json]:
    """Returns the definition, and what its first run would send."""
    definition = _define(runtime, schedule)
    first = replace(_first_job(runtime, definition), packages=schedule.job.packages)
    return definition, sequence.dry_run(runtime, first, is_scheduled=True)


def create(runtime: Runtime, schedule: Schedule, progress: Progress | None) -> Definition:
    schedule = replace(schedule, job=environment.with_needs(schedule.job))
    store, definition = runtime.store, _define(runtime, schedule)
    Definitions(store).refuse_if_taken(definition.name)
    job, ledger = _first_job(runtime, definition), definition.ledger(store)
    uploads, copies, items = [], {}, {}
    resolved, layers = environment.resolve(runtime, with_site_defaults(runtime, schedule.job), probe, progress)
    for number, (source, item) in enumerate((_items_to_copy(runtime, job, bool(resolved.layers)) | layers).items()):
        path = posixpath.join(ledger.folder, "files", f"{number}{item.archive_suffix}")
        uploads.append(Located(item, path, present=False))
        items[source] = replace(item, in_place=path)
        copies[source] = CopiedFile(path, item.size, item.archive_suffix, item.executables)
    definition = definition._replace(kept=copies, environment=resolved)
    # Refuse now whatever would fail every run, since nobody watches those start.
    draft = Draft(runtime, job, items, resolved)
    if job.code and job.code.mode in ("git", "rsync") and scheduler.will_run_elsewhere(runtime):
        _check_login(job.code)
    sequence.prepare(draft, dry_run=True, is_scheduled=True, tries_checkpoint_path=True)
    store.files.make_folder(store.root)
    with contextlib.ExitStack() as undo:
        undo.callback(store.files.delete, ledger.folder)
        store.files.make_folder(ledger.folder)
        Cache(store, runtime.settings.home, remember=False).upload(uploads, progress)
        if logins := docker_login.read(runtime.locations, job):
            store.files.write(path := posixpath.join(ledger.folder, "files", "docker-config.json"), content_of(logins))
            definition = definition._replace(job=definition.job | {"docker_client_config": store.uri(path)})
        if schedule.suspended:
            ledger.set(SUSPENDED)
        undo.pop_all()
    try:
        Definitions(store).add(definition)
    except NameInUse:
        # After any other fault the schedule may be stored all the same, and would need its files.
        store.files.delete(ledger.folder)
        raise
    return definition


def _define(runtime: Runtime, schedule: Schedule) -> Definition:
    now = time.time()
    timetable, deadline = Timetable(schedule.expression, schedule.timezone, now), schedule.deadline
    first = now if schedule.after else timetable.next_slot(now)
    if not first:
        raise InvalidInput(f"The schedule {schedule.expression!r} never fires. Check its day, month and weekday.")
    job = asdict(_self_contained(runtime, schedule.job))
    definition = Definition(
        name=schedule.job.name,
        id=os.urandom(4).hex(),
        created=now,
        expression=" ".join(schedule.expression.split()),
        timezone=timetable.zone.key,
        concurrency_policy=schedule.concurrency_policy,
        deadline=deadline.replace(tzinfo=deadline.tzinfo or timetable.zone).timestamp() if deadline else None,
        history_limit=schedule.history_limit,
        job=job,
        kept={},
        settings=stored_job.own_settings(runtime, schedule.job),
        after=schedule.after,
        earlier=_followed_schedules(Definitions(runtime.store), schedule),
    )
    if definition.is_over(first):
        when = "is in the past" if definition.is_over(now) else "comes before the first run"
        log.warning("The deadline %s, so nothing will run.", when)
    if schedule.job.resume and not schedule.job.checkpoint_path:
        raise InvalidInput("Each run has a checkpoint path of its own. For --resume, give one with --checkpoint-path.")
    return definition


def _followed_schedules(definitions: Definitions, schedule: Schedule) -> list[str]:
    chain, name = [schedule.job.name], schedule.after
    while name:
        if name in chain:
            raise InvalidInput(f"These schedules would wait for each other: {' after '.join([*chain, name])}.")
        chain.append(name)
        if not (followed := definitions.read(name)) and name == schedule.after:
            raise InvalidInput(f"There is no schedule named {name!r} to run after. See `submarine cron list`.")
        name = followed.after if followed else None
    return chain[1:]


def _first_job(runtime: Runtime, definition: Definition) -> Job:
    """The job of the first run, to be checked. It lacks the data from schedules, which may have had no run yet."""
    job = definition._replace(earlier=()).job_of(definition.timetable.next_slot(definition.created) or int(time.time()))
    scheduled = [each for each in job.sources if Definitions(runtime.store).read(each.job_name or "")]
    file_map = None if job.map and job.map.data in scheduled else job.map
    return replace(job, data=[each for each in job.data if each not in scheduled], map=file_map)


def _self_contained(runtime: Runtime, job: Job) -> Job:
    """Returns the job in a form that means the same in any working directory and with any environment."""

    def env(role: Role) -> dict[str, str]:
        # A local task inherits its PATH, and the scheduler's may be that of another virtual environment.
        inherits = runtime.shares_this_machine and not job.image_of(role) and "PATH" not in job.env
        return ({"PATH": os.environ.get("PATH", os.defpath)} if inherits else {}) | dict(role.env)

    roles, sync = [replace(role, env=env(role)) for role in job.roles], job.code and _self_contained_code(job.code)
    return stored_job.self_contained(runtime, replace(job, roles=roles, code=sync))


def _self_contained_code(sync: CodeSync) -> CodeSync:
    if sync.is_folder:
        from ..staging.sources.project import commit_of

        return replace(sync, ref=commit_of(sync.source))
    if code.is_on_disk(sync) and not sync.source.startswith("file:"):
        # To rsync, a last slash means the folder's content.
        source = os.path.abspath(os.path.expanduser(sync.source))
        return replace(sync, source=f"{source}/" if sync.source.endswith("/") else source)
    return replace(sync, password=sync.password or os.environ.get("RSYNC_PASSWORD")) if sync.mode == "rsync" else sync


def _items_to_copy(runtime: Runtime, job: Job, has_layers: bool) -> dict[str, Item]:
    """Returns all that a scheduler could not fetch, since it has neither this machine's disk nor its cloud logins."""

    def is_copied(source: str | None) -> bool:
        return bool(source) and split_url(str(source))[0] not in (*HADOOP_SCHEMES, "http", "https")

    sources = Sources(runtime.settings, runtime.locations, runtime.store)
    wanted = dict.fromkeys(item.source for role in job.roles for item in job.files_of(role))
    items = {source: sources.open(source) for source in wanted if is_copied(source)}
    archive = None if has_layers else with_site_defaults(runtime, job).python_env
    for source in filter(is_copied, (archive or "", runtime.settings.get(settings.AGENT_PYTHON))):
        if source in wanted:
            raise InvalidInput(f"{source} is both a Python environment and a localized item. Keep one.")
        items[source] = job_files.open_whole_environment(source, sources)
    if job.code and job.code.is_folder:
        items[job_files.CODE] = job_files.open_folder(runtime, job, job.code)
    return items


def _check_login(sync: CodeSync) -> None:
    if code.is_on_disk(sync):
        source = mask_text(sync.source)
        log.warning("Each run fetches %s on one of the cluster's nodes, so they must see that path.", source)
        return
    try:
        code.check_without_own_logins(sync)
    except InvalidInput as error:
        raise InvalidInput(
            f"The scheduler runs on the cluster, with none of this account's logins. {error} Give an https:// URL with "
            "--env GIT_SYNC_USERNAME=NAME --env GIT_SYNC_PASSWORD=TOKEN, which are kept in a private file. Or add "
            f"--conf {settings.CRON_SCHEDULER.name}=none and run `submarine cron serve` yourself."
        ) from None
