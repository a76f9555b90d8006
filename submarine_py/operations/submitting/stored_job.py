"""A job as it is kept for later: by a schedule, and by each run for `rerun`. It holds secrets, so it is private."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ... import settings
from ...common.files import Content, Json
from ...job import CodeSync, Data, FileMap, Job, Localization, Mount, Quicklink, Resources, Role, Sweep, is_url, secrets
from ...job.data import JOB_PREFIX
from ...runtimes import Runtime
from ...staging.cache import Item
from ...store import Store
from .job_files import Staged

# This file is in a run's folder.
JOB_FILE = "job.json"


class CopiedFile(NamedTuple):
    """A source that was copied to the store already."""

    path: str
    size: int | None
    archive_suffix: str
    executables: list[str] | None

    def as_item(self, source: str, store: Store) -> Item:
        path, size, suffix, executables = self
        content = Content(partial(store.files.read, path))
        return Item(
            source=source, size=size, content=content, archive_suffix=suffix, executables=executables, in_place=path
        )


class StoredJob(NamedTuple):
    job: Json
    kept: dict[str, CopiedFile]
    """The run's files in the store, by their source."""
    settings: dict[str, str]


def for_rerun(runtime: Runtime, job: Job, staged: Staged, commit: str | None) -> StoredJob:
    """The job as `rerun` needs it. It uses this run's stored files, so it keeps no login that fetched them."""
    names: dict[tuple[str, str | None], str] = {}

    def stored_name(source: str, target: str | None) -> str:
        """The source with its secrets masked, and then numbered, since two may differ only in those."""
        masked = secrets.mask_text(source)
        is_ambiguous = secrets.MASK in masked and target
        return names.setdefault((source, target), f"{masked}#{len(names)}" if is_ambiguous else masked)

    kept = {
        stored_name(file.source, file.target): CopiedFile(
            at.path, at.item.size, at.item.archive_suffix, at.item.executables
        )
        for file, at in staged.located
        if file.source is not None and at.path.startswith(f"{runtime.store.root}/")
    }
    stored = dataclasses.asdict(self_contained(runtime, job))
    for item in (item for owner in (stored, *stored["roles"]) for item in owner["files"]):
        item["source"] = stored_name(item["source"], item["target"])
    if job.code:
        stored["code"] |= {
            "source": secrets.mask_text(job.code.source),
            "ref": commit,
            "username": None,
            "password": None,
        }
    if (logins := job.docker_client_config) and not is_url(logins):
        stored["docker_client_config"] = os.path.abspath(os.path.expanduser(logins))
    stored["python_env"] = job.python_env and secrets.mask_text(job.python_env)
    stored["run_parameters"] = secrets.mask_arguments(job.run_parameters, [job.notify or ""])
    return StoredJob(stored, kept, own_settings(runtime, job))


def own_settings(runtime: Runtime, job: Job) -> dict[str, str]:
    keys = [key for key in settings.KEYS if not settings.is_about_connecting(key)]
    return runtime.settings.own_texts(keys + [settings.data_key(each.source) for each in job.sources])


def self_contained(runtime: Runtime, job: Job) -> Job:
    """The job with its paths resolved, so that it means the same in any working directory."""

    def named(files: Sequence[Localization]) -> list[Localization]:
        return [replace(item, target=item.path) for item in files]

    def data_source(text: str) -> str:
        # A name is looked up at each run, so that the site can point it at newer data.
        is_name = runtime.settings.data_path(text) != text
        return text if is_name or text.startswith(JOB_PREFIX) else runtime.locations.path_for_tasks(text)

    return replace(
        job,
        roles=[replace(role, files=named(role.files)) for role in job.roles],
        files=named(job.files),
        # Its packages are never solved again, and their addresses may hold logins.
        packages=list(map(secrets.mask_text, job.packages)),
        data=[replace(each, source=data_source(each.source), target=each.path) for each in job.data],
        map=job.map and replace(job.map, source=data_source(job.map.source)),
        input_path=job.input_path and runtime.locations.path_for_tasks(job.input_path),
        checkpoint_path=job.checkpoint_path and runtime.locations.path_for_tasks(job.checkpoint_path),
        saved_model_path=job.saved_model_path and runtime.locations.path_for_tasks(job.saved_model_path),
    )


def job_from(stored: Json) -> Job:
    """Builds the job that `dataclasses.asdict` gave this JSON for."""

    def build(kind: Any, fields: Json, **built: Any) -> Any:
        for name, part in (("files", Localization), ("data", Data), ("mounts", Mount), ("quicklinks", Quicklink)):
            if name in fields:
                built[name] = [build(part, each) for each in fields[name]]
        known = {field.name for field in dataclasses.fields(kind)}
        return kind(**{name: value for name, value in (fields | built).items() if name in known})

    roles = [build(Role, role, resources=build(Resources, role["resources"])) for role in stored["roles"]]
    kinds = {"code": CodeSync, "sweep": Sweep, "map": FileMap}
    parts = {name: stored.get(name) and build(kind, stored[name]) for name, kind in kinds.items()}
    job: Job = build(Job, stored, roles=roles, **parts)
    return job
