"""Submitting an application whose id was taken beforehand, so that the submit can be repeated."""

import errno
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from ....common.files import Json
from ....common.protocol import formats
from ....errors import ClusterUnavailable
from ....hadoop.errors import NotConnected, Refused
from ....hadoop.resource_manager import ResourceManager
from ....job import Job
from ....store import Locations, Store
from ...base import START_TRIES, StartUncertain
from ..tokens import Tokens

# For `yarn-service`, the ResourceManager cleans ZooKeeper when the job ends. With no ZooKeeper, that stalls its
# event thread, and so the whole cluster, for most of a minute.
APPLICATION_TYPE = "submarine"


@dataclass(frozen=True, kw_only=True)
class Application:
    id: str
    name: str
    queue: str | None
    run_id: str = ""
    command: str
    """The master's command. The next three fields describe its container."""
    memory_mb: int
    environment: dict[str, str] = field(default_factory=dict)
    files: Sequence[formats.StoredFile] = ()
    tokens: dict[str, str] = field(default_factory=dict)
    job: Job | None = None
    other_file_systems: Iterable[Json] = ()
    """The file systems, besides the store's, for which it needs a token under Kerberos."""
    options: Json = field(default_factory=dict)
    """Further fields of YARN's submission context. None leaves one out."""
    may_be_submitted_twice: bool = False
    """Whether another process may be submitting it too."""


@dataclass(frozen=True)
class Applications:
    locations: Locations
    store: Store
    resource_manager: ResourceManager
    tokens: Tokens

    def queue_of(self, chosen: str | None) -> str:
        return chosen or self.resource_manager.setting("yarn.service.queue") or "default"

    def _submission(self, application: Application) -> Json:
        is_secure = bool(self.locations.access.login)
        # Under Kerberos, the tokens say who the master is.
        environment = application.environment | ({} if is_secure else {"HADOOP_USER_NAME": self.locations.user})
        container: Json = {"environment": _entries(environment), "commands": {"command": application.command}}
        if application.files:
            container["local-resources"] = _entries(
                {file.link: self._local_resource(file) for file in application.files}
            )
        if tokens := application.tokens | self.tokens.fetch(application.other_file_systems, application.job):
            container["credentials"] = {"tokens": _entries(tokens)}
        return {
            "application-id": application.id,
            "application-name": application.name,
            "application-type": APPLICATION_TYPE,
            "application-tags": {"tag": [f"name: {application.name}", f"run: {application.run_id}"]},
            "queue": self.queue_of(application.queue),
            "max-app-attempts": 1,
            "resource": {"memory": application.memory_mb, "vCores": 1},
            "am-container-spec": container,
            **{name: value for name, value in application.options.items() if value is not None},
        }

    def find(self, run_id: str) -> str | None:
        """Returns the id of a run's application, for when its submit did not live to record that."""
        found = self.resource_manager.applications(user=self.locations.user, applicationTags=f"run: {run_id}")
        return found[0]["id"] if run_id and found else None

    def submit(self, application: Application) -> None:
        """Submits the application. It undoes nothing on failure, since another process may make the same submit."""
        submission = self._submission(application)
        lost: Exception | None = None
        for _ in range(START_TRIES):
            try:
                # The ResourceManager treats a second request with the same id as the first.
                return self.resource_manager.submit(submission)
            except (Refused, ClusterUnavailable) as fault:
                if not lost and isinstance(fault, Refused | NotConnected):
                    # If two requests come at the same moment, it refuses one.
                    may_be_duplicate = application.may_be_submitted_twice and isinstance(fault, Refused)
                    if may_be_duplicate and self.resource_manager.application(application.id):
                        return None
                    raise
                lost = fault
        raise StartUncertain(lost, application.name)

    def _local_resource(self, file: formats.StoredFile) -> Json:
        if not (entry := self.store.files.stat(file.path)):
            raise FileNotFoundError(errno.ENOENT, "A file that the job needs was removed meanwhile", file.path)
        fields = zip(("size", "timestamp", "type", "visibility"), formats.as_localized(file, entry), strict=True)
        return {"resource": self.store.uri(quote(file.path)), **dict(fields)}


def _entries(pairs: Json) -> Json:
    return {"entry": [{"key": key, "value": value} for key, value in pairs.items()]}
