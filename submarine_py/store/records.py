"""Job records. Each run of a name has the next number, and claims the name by taking that number."""

import contextlib
import os
import posixpath
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..common.files import FormatError
from ..common.protocol import EndRule, StorePath
from ..common.protocol.formats import TaskLink, record_file, record_numbers
from ..common.protocol.trials import Objective
from ..errors import InvalidInput, NameInUse
from ..job import Resources
from ..job.role import defaults_for
from .environments import EnvironmentRecord
from .manifests import ManifestFolder
from .store import Store


class RoleRecord(NamedTuple):
    name: str
    replicas: int
    end_rule: str
    memory_mb: int
    vcores: int
    other: dict[str, int]
    image: str | None = None
    link: str | None = None

    @property
    def link_label(self) -> str | None:
        label: str | None = self.link or defaults_for(self.name, self.end_rule)["link"]
        return label

    @property
    def resources(self) -> Resources:
        return Resources(memory_mb=self.memory_mb, vcores=self.vcores, other=self.other)


class Label(NamedTuple):
    name: str
    value: str


class Record(NamedTuple):
    """One run, with no secrets. It is written before the launch, and again once the application's id is known."""

    name: str
    number: int
    run_id: str
    user: str
    framework: str
    roles: list[RoleRecord]
    created: float = 0
    start_timeout: float = 0
    stop_grace: float = 0
    heartbeat_timeout: float = 0
    run_parameters: str = ""
    links: Sequence[TaskLink] = ()
    cached: Sequence[str] = ()
    """The cache entries that it uses."""
    commit: str | None = None
    priority: int | None = None
    labels: Sequence[Label] = ()
    began_outputs: bool = False
    """Only release 0.1 sets this: a checkpoint path that the user chose was empty before the run."""
    queue: str | None = None
    input_path: str | None = None
    checkpoint_path: str | None = None
    saved_model_path: str | None = None
    outputs: StorePath | None = None
    application_id: str | None = None
    route: str | None = None
    min_workers: int | None = None
    most_workers: int | None = None
    """The most workers that its sharded data allows, which is the fewest files of any source."""
    trials: int | None = None
    """The number of trials, if it is a sweep."""
    has_result: bool = False
    """Whether it runs one function, whose value is among its outputs."""
    has_keytab: bool = False
    resumed: bool = False
    lists_outputs: bool = False
    """Whether its manifests name all that it wrote. They do if the program is not given the checkpoint path."""
    environment: EnvironmentRecord | None = None
    queue_timeout: float | None = None
    objective: Objective | None = None
    after: Sequence[str] = ()
    """The live runs that it was submitted to wait for, each as NAME/RUN_ID."""
    key: str | None = None
    command_hash: str | None = None
    """For a run with a key, this tells whether a later submit with that key has the same commands."""

    @property
    def is_foreign(self) -> bool:
        """Whether this stands in for a job of the Java client or of another user, which only YARN knows."""
        return not self.run_id

    @property
    def manifest_folder(self) -> ManifestFolder:
        return ManifestFolder(self.name, self.run_id, self.resumed)

    @property
    def workers(self) -> int:
        """The number of tasks that it was submitted with, without the sidecars."""
        return sum(role.replicas for role in self.roles if role.end_rule != EndRule.SIDECAR)

    def role(self, name: str) -> RoleRecord | None:
        return next((role for role in self.roles if role.name == name), None)


class Records:
    def __init__(self, store: Store) -> None:
        self._store = store

    def names(self) -> list[str]:
        return sorted(entry.name for entry in self._store.files.list(self._store.jobs) if entry.is_folder)

    def numbers(self, name: str) -> list[int]:
        return record_numbers(entry.name for entry in self._store.files.list(self._store.job_folder(name)))

    def run_ids(self, name: str) -> list[str]:
        """Returns the ids of the runs that have a folder, whether or not they have a record."""
        return [entry.name for entry in self._store.files.list(self._store.run_folder(name, "").rstrip("/"))]

    def read(self, name: str, number: int) -> Record | None:
        record = self._store.files.load(self.path_of(name, number), Record)
        with contextlib.suppress(InvalidInput):
            if not record or ((record.name, record.number) == (name, number) and _is_usable(record)):
                return record
        raise FormatError(f"Cannot read {self.path_of(name, number)}: it is damaged.")

    def readable(self, name: str) -> list[Record]:
        """Returns the records, latest first, without those that are damaged or from a newer release."""
        return list(filter(None, (self._read_if_able(name, number) for number in reversed(self.numbers(name)))))

    def history(self, name: str) -> Iterator[Record]:
        """Returns the records, latest first."""
        # A refused submit takes its record back, perhaps between our listing and our reading.
        return filter(None, (self.read(name, number) for number in reversed(self.numbers(name))))

    def latest(self, name: str) -> Record | None:
        return next(self.history(name), None)

    def claim(self, record: Record, previous: Record | None) -> None:
        """Takes the name by storing the record. `previous` is the latest run, which the caller found to be over."""
        clash = NameInUse(f"Another submit took the name {record.name} just now. Choose another name.")
        try:
            self._store.files.save(self.path_of(record.name, record.number), record, replace=False)
        except FileExistsError:
            raise clash from None
        # The name may have been deleted and used again since the caller looked.
        others = [number for number in self.numbers(record.name) if number != record.number]
        before = self._read_if_able(record.name, others[-1]) if others else None
        if before and before.run_id != (previous and previous.run_id):
            self.remove(record)
            raise clash

    def update(self, record: Record) -> None:
        self._store.files.save(self.path_of(record.name, record.number), record, replace=True)

    def remove(self, record: Record) -> None:
        """Deletes the record and then the run's files, so that a reader who misses the files also misses the record."""
        if self.is_stored(record):
            self._store.files.delete(self.path_of(record.name, record.number))
        self._store.files.delete(self._store.run_folder(record.name, record.run_id))

    def is_stored(self, record: Record) -> bool:
        """Whether this very run is still stored. A new run of a deleted job's name may have the same number."""
        with contextlib.suppress(FormatError):
            stored = self.read(record.name, record.number)
            return bool(stored and stored.run_id == record.run_id)
        return True

    def _read_if_able(self, name: str, number: int) -> Record | None:
        with contextlib.suppress(FormatError):
            return self.read(name, number)
        return None

    def path_of(self, name: str, number: int) -> str:
        return posixpath.join(self._store.job_folder(name), record_file(number))


def _is_usable(record: Record) -> bool:
    """Checks the roles' resources, and the run's id, which names a folder that `delete` removes."""
    is_folder_name = record.run_id not in ("", ".", "..") and "/" not in record.run_id
    return is_folder_name and bool(record.roles) and all(role.resources for role in record.roles)


def new_run_id() -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + os.urandom(3).hex()
