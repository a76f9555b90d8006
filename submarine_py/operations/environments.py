"""Lists and removes the environments whose layers are in the upload cache."""

import posixpath

from ..common.files import LocalFileSystem
from ..environments.tools import SOLUTIONS_FOLDER
from ..errors import InvalidInput, JobNotFound
from ..job import Environment
from ..runtimes import Runtime
from ..store import Records
from ..store.environments import Environments
from .run import Run
from .status.reading import observe


def list_environments(runtime: Runtime) -> list[Environment]:
    sizes = _sizes(runtime)
    listed = [
        stored.environment.public(sum(sizes.get(name, 0) for name in stored.cached), entry.modified)
        for stored, entry in Environments(runtime.store).list()
        if not sizes.keys().isdisjoint(stored.cached)
    ]
    return sorted(listed, key=lambda environment: -(environment.last_use or 0))


def remove_environment(runtime: Runtime, environment_id: str) -> int:
    store, records, sizes = runtime.store, Records(runtime.store), _sizes(runtime)
    others = {stored.environment.id: stored for stored, _ in Environments(store).list()}
    if not (removed := others.pop(environment_id.strip().lower(), None)):
        raise JobNotFound(f"There is no environment {environment_id!r}. See `submarine env list`.")
    layers = set(removed.cached).difference(*(other.cached for other in others.values()))
    for record in filter(None, map(records.latest, records.names())):
        is_user = record.environment and record.environment.id == removed.environment.id
        if (is_user or layers.intersection(record.cached)) and not observe(Run(runtime, record)).status.state.ended:
            raise InvalidInput(f"{record.name} still uses that environment. Wait for its end, or stop it.")
    for name in layers:
        store.delete_upload(name)
    # An earlier state of the same project shares the file that holds its versions, which must go all the same.
    shared = {name for other in others.values() for name in other.environment.solutions if "." not in name}
    for name in set(removed.environment.solutions) - shared:
        LocalFileSystem().delete(str(runtime.settings.home / SOLUTIONS_FOLDER / posixpath.basename(name)))
    Environments(store).remove(removed.environment)
    return sum(sizes.get(name, 0) for name in layers)


def _sizes(runtime: Runtime) -> dict[str, int]:
    return {entry.name: entry.size for entry in runtime.store.files.list(runtime.store.cache)}
