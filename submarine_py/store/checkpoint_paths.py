"""Finds a default checkpoint path again, after a rerun has moved it aside."""

import os
import posixpath
import re

from ..common.protocol import StorePath
from ..common.protocol.formats import DEFAULT_CHECKPOINT_PATH
from .records import Record, Records
from .store import Store


def is_default(store: Store, name: str, place: StorePath | None) -> bool:
    return bool(place and place.path == store.default_checkpoint_path(name))


def present_default_path(store: Store, record: Record) -> str:
    """Returns where the run's default path is now. It moves under the id of the last run that used or resumed it."""
    folder = store.default_checkpoint_path(record.name)
    if len(paths := possible_paths(store, store.location(folder).place)) == 1:
        return folder
    if (own := f"{folder}-{record.run_id}") in paths:
        return own
    runs = [other for other in reversed(Records(store).readable(record.name)) if other.number > record.number]
    return next((path for run in runs if (path := f"{folder}-{run.run_id}") in paths), folder)


def paths_of_run(store: Store, record: Record, place: StorePath) -> list[str]:
    """Returns each place where what the run stored at `place` may be now."""
    if is_default(store, record.name, place):
        return [present_default_path(store, record)]
    return possible_paths(store, place)


def possible_paths(store: Store, place: StorePath) -> list[str]:
    """Returns the path and, if it is in some job's default checkpoint path, each place that it was moved to."""
    jobs = real_path(store.location(store.jobs).place)
    inside = re.fullmatch(f"({re.escape(jobs)}/[^/]+/{DEFAULT_CHECKPOINT_PATH})(/.*|)", real_path(place))
    if not inside or place.store.get("urls") != store.description.get("urls"):
        return [place.path]
    staging, default = posixpath.split(store.jobs + inside[1].removeprefix(jobs))
    names = sorted(entry.name for entry in store.files.list(staging) if entry.name.startswith(f"{default}-"))
    return [place.path, *(posixpath.join(staging, name) + inside[2] for name in reversed(names))]


def real_path(place: StorePath) -> str:
    return place.path if place.store else os.path.realpath(place.path)
