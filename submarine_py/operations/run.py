"""One run of a job: its files in the store, and its application."""

import contextlib
import posixpath
import time
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeVar

from ..common.files import Entry
from ..common.protocol import Outcome, RunState, formats
from ..common.protocol.formats import CoordinatorAddress
from ..errors import JobNotFound
from ..runtimes import Report, Runtime
from ..store import Record, Records

if TYPE_CHECKING:
    import ssl

T = TypeVar("T")
ENDED_BY_CLIENT = "Ended by the submarine client, which has stored the reason."


class Run:
    def __init__(self, runtime: Runtime, record: Record) -> None:
        self.runtime = runtime
        self.record = record
        self._files = runtime.store.files
        self._last_state: tuple[Entry | None, RunState | None] | None = None

    @classmethod
    def without_record(cls, runtime: Runtime, name: str, run_id: str, number: int = 0) -> Self:
        """A run whose record is unreadable. It can only be asked whether it is live, and be ended."""
        return cls(runtime, Record(name, number, run_id, runtime.user, "", []))

    def path(self, name: str) -> str:
        return posixpath.join(self.runtime.store.run_folder(self.record.name, self.record.run_id), name)

    def load(self, name: str, kind: type[T]) -> T | None:
        return self._files.load(self.path(name), kind)

    def save(self, name: str, document: object) -> None:
        """Stores a file in the run's folder. If the job has just been deleted, it fails and makes no new folder."""
        self._files.save(self.path(name), document, replace=True, via=self.runtime.store.root)

    def expect_polls(self) -> None:
        """Has the first reading of the state note the file's time too, which spares reading it again."""
        self._last_state = self._last_state or (None, None)

    def state(self) -> RunState | None:
        """The stored state. On HDFS it is read only if it has changed, since a stat costs far less than an open."""
        if not self.runtime.store.description or not self._last_state:
            self._last_state = None, self.load(formats.STATE_FILE, RunState)
        elif not (entry := self._files.stat(self.path(formats.STATE_FILE))):
            self._last_state = None, None
        elif entry != self._last_state[0]:
            self._last_state = entry, self.load(formats.STATE_FILE, RunState)
        return self._last_state[1]

    def coordinator_address(self, state: RunState | None) -> CoordinatorAddress:
        found = (state.master if state else None) or self.load(formats.COORDINATOR_FILE, CoordinatorAddress)
        return found or CoordinatorAddress()

    @cached_property
    def tls_context(self) -> "ssl.SSLContext":
        """The context for calls to the run's agents and coordinator."""
        import tempfile

        from ..common.protocol import channel

        # The ssl module reads keys only from files. This file is private, and is deleted at once.
        with tempfile.NamedTemporaryFile() as key:
            key.writelines(self._files.read(self.path(formats.KEY_FILE)))
            key.flush()
            return channel.tls_context(key.name, server=False)

    def report(self) -> Report | None:
        """The runtime's report. It also supplies the application's id if the submit died before recording that."""
        report = self.runtime.report(self.record)
        if report and not self.record.application_id:
            self.record = self.record._replace(application_id=report.application_id)
        return report

    def is_live(self) -> bool:
        """Whether the runtime still holds resources for the run, which it may do after the run has an outcome."""
        report = self.report()
        return bool(report and report.live)

    def end(self, outcome: Outcome | None = None) -> None:
        """Kills the application. `outcome` says why, unless the reason is already stored."""
        if outcome:
            # Freeing the containers matters more than saying why.
            with contextlib.suppress(OSError):
                self.save(formats.NOTE_FILE, outcome)
        if self.record.application_id or self.report():
            self.runtime.kill(self.record, ENDED_BY_CLIENT)

    def forbid_start(self) -> None:
        """Makes the agents run nothing, in case a submit that is still under way launches them."""
        with contextlib.suppress(FileExistsError):
            self._files.save(self.path(formats.COORDINATOR_FILE), CoordinatorAddress(), replace=False)

    def is_start_forbidden(self) -> bool:
        address = self.load(formats.COORDINATOR_FILE, CoordinatorAddress)
        return address == CoordinatorAddress() or not Records(self.runtime.store).is_stored(self.record)

    def refuse_if_deleted(self) -> None:
        """Raises if the job was deleted. Call it after reading the run's files, so their absence is no failure."""
        if self.record.number and not Records(self.runtime.store).is_stored(self.record):
            raise JobNotFound(f"{self.record.name} was deleted.")

    def wait_then_kill(self, seconds: float) -> None:
        """Gives an ended run's application time to exit by itself, and then kills it."""
        if not self.await_end(seconds):
            self.end()
            self.await_end(seconds)

    def has_outcome(self) -> bool:
        return bool((state := self.state()) and state.ended)

    def await_end(self, seconds: float, or_outcome: bool = False) -> bool:
        deadline, pause = time.monotonic() + seconds, 0.05
        while not (or_outcome and self.has_outcome()) and self.is_live():
            if time.monotonic() > deadline:
                return False
            time.sleep(pause)
            pause = min(pause * 1.5, 2 if or_outcome else 0.5)
        return True
