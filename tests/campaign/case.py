"""One job's part in the campaign: its submit, the moment of its fault, and the wait for its end."""

import contextlib
import fcntl
import logging
import os
import posixpath
import random
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from submarine_py import Client, JobNotFound, JobStatus, Reason, SubmarineError, Trial
from submarine_py.common.protocol.formats import DEFAULT_CHECKPOINT_PATH

from . import trainer
from .processes import Process
from .sites import Site
from .tally import describe
from .workload import ELASTIC, GANG, SWEEP, Shape, Workload

T = TypeVar("T")
MOMENTS = ("starting", "running", "ending")


def within(seconds: float, look: Callable[[], T], pause: float = 0.1) -> T:
    """The first true result, or the last one once time is up."""
    deadline = time.monotonic() + seconds
    while not (seen := look()) and time.monotonic() < deadline:
        time.sleep(pause)
    return seen


class Case:
    def __init__(self, site: Site, label: str, folder: Path, seed: int, shape: Shape, name: str = "") -> None:
        """The job's name is the case's label, unless it takes over the `name` of an earlier job."""
        self.site, self.label, self.name = site, label, name or label
        self.dice = dice = random.Random(f"{seed} {label}")
        self.moment = shape.moment or dice.choices(MOMENTS, (1, 2, 1))[0]
        held = self.moment != "ending" and dice.random() < 0.7
        self.workload = workload = Workload(self.name, folder / label, dice, shape, held=held)
        workload.data_source = site.data_folder(label)
        self.has_waiter = dice.random() < 0.5
        self.has_our_master = site.runtime == "local" or shape.needs_our_master or workload.kind != GANG
        self.has_our_master |= dice.random() < 2 / 3
        self.client_options = site.client_options(self.has_our_master)
        self.client = Client(**self.client_options)
        self.hit = ""
        """What the fault hit, if it landed."""
        self.doomed = False
        """Whether the job lost something that it cannot succeed without."""
        self.must_succeed = False
        """Whether the manual says that it gets over its fault."""
        self.has_free_restarts = workload.kind == ELASTIC
        self.asked_size: int | None = None
        self.killed_pids: set[int] = set()
        self.stalled_file = ""
        self.refusal = ""
        self.reports: list[JobStatus] = []
        self.trials_before: list[Trial] = []
        """What a client saw of a sweep just before the fault."""
        self.trials: list[Trial] = []
        self.left: list[str] = []
        self.errors: list[str] = []
        self._waiter: threading.Thread | None = None
        self._lease: int | None = None

    @contextlib.contextmanager
    def noting_errors(self, step: str) -> Iterator[None]:
        """An exception is a violation of this job's, and the campaign goes on."""
        try:
            yield
        except Exception as error:
            logging.getLogger(__name__).exception("%s of %s", step, self.label)
            self.errors.append(f"{step} raised {describe(error)}")

    def store_data(self) -> None:
        for name, content in self.workload.data.items():
            self.site.put_data(self.label, name, content)

    def submit(self, *, may_be_refused: bool = False) -> None:
        try:
            submitted = self.client.submit(self.workload.job())
        except SubmarineError as refusal:
            if not may_be_refused:
                raise
            self.refusal = str(refusal)
            return
        if self.moment == "fetching":
            self._stall_fetch()
        if self.has_waiter:
            self._waiter = threading.Thread(target=self._wait, args=(submitted,), daemon=True)
            self._waiter.start()

    def _stall_fetch(self) -> None:
        """A lease makes whoever opens one of the files wait, as on a slow disk. The others arrive."""
        self.stalled_file = self.dice.choice(list(self.workload.data))
        path = self.site.data_on_disk(self.label, self.stalled_file, self.workload.data[self.stalled_file])
        self._lease = os.open(path, os.O_RDONLY)
        # The holder is told of each opener, by default with a signal that kills.
        fcntl.fcntl(self._lease, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(self._lease, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except BlockingIOError:  # It is being read already.
            self.resume_fetch()

    def resume_fetch(self) -> None:
        if self._lease is not None:
            os.close(self._lease)
            self._lease = None

    def fetching_agents(self) -> list[Process]:
        """Those that are writing a file of the data."""
        agents = (process for process in self.processes() if process.agent_of)
        return [agent for agent in agents if any("/__submarine_fetched/0/" in path for path in agent.open_files())]

    def await_moment(self) -> None:
        workload, dice = self.workload, self.dice
        if self.moment == "starting":
            time.sleep(dice.uniform(0, self.site.launch_seconds))
        elif self.moment == "fetching":
            self.await_while_live(lambda: self.fetching_agents() or workload.diary("began"))
        else:
            what, longest_delay = ("began", 3) if self.moment == "running" else ("finished", 0.3)
            trial = dice.choice(workload.awaited) if workload.kind == SWEEP else None
            self.await_while_live(lambda: workload.diary(what, trial))
            time.sleep(dice.uniform(0, longest_delay / (2 if trial else 1)))
        self.note_trials()

    def note_trials(self) -> None:
        # A stalled DataNode answers no other request either.
        if self.workload.kind == SWEEP and self.moment != "fetching":
            # Its submit may still be under way.
            with contextlib.suppress(SubmarineError):
                self.trials_before = self.client.trials(self.name)

    def await_while_live(self, look: Callable[[], T], pause: float = 0.1) -> T:
        """Gives up once the job is over."""
        for _ in range(self.site.patience_seconds // 2):
            if (seen := within(2, look, pause)) or not self.holdings():
                break
        return seen

    def has_event(self, words: str) -> bool:
        with contextlib.suppress(JobNotFound):
            return any(words in event.message for event in self.client.status(self.name).events)
        return False

    def land(self, what: str, *, fatal: bool, survivable: bool = False, is_master: bool = False) -> None:
        """Only a held job is sure to have had work left. One with a retry, or that had not begun, may recover."""
        workload, self.hit = self.workload, what
        cannot_go_on = not workload.may_restart and (is_master or workload.kind != SWEEP)
        self.doomed = fatal and workload.held and cannot_go_on and bool(workload.diary("began"))
        self.must_succeed = survivable and not workload.fails_by_itself

    def processes(self) -> list[Process]:
        return self.site.processes(self.name)

    def holdings(self) -> list[str]:
        processes = [f"process {process.pid} ({' '.join(process.words)[-50:]})" for process in self.processes()]
        return processes or self.site.holdings(self.name)

    def settle(self) -> None:
        """Wait for the job to let go of everything, with no help from a client unless it has a waiter."""
        self.resume_fetch()
        if not self.doomed:
            self.workload.release()
        # Twice, since a process that is just calling exec shows no marks.
        for _ in range(2):
            time.sleep(0.5)
            if not within(self.site.patience_seconds, lambda: not self.holdings(), pause=0.5):
                self.left = self.holdings()
                break
        if self._waiter:
            self._waiter.join(0 if self.left else self.site.patience_seconds)
            if self._waiter.is_alive():
                self.left.append("the waiting client")
        with contextlib.suppress(JobNotFound):
            self.reports.append(self.client.status(self.name))
        if self.workload.kind == SWEEP and self.reports and self.outcome != Reason.NEVER_LAUNCHED:
            self.trials = self.client.trials(self.name)

    @property
    def checkpoints(self) -> str:
        return f"jobs/{self.name}/{DEFAULT_CHECKPOINT_PATH}"

    def has_saved(self, path: str, digest: str) -> bool:
        folder, name = posixpath.split(f"{self.checkpoints}/{path}")
        return name in self.site.names_in(folder) and trainer.digest(self.site.read(f"{folder}/{name}")) == digest

    def clear_away(self) -> None:
        """So that what one job left does not spoil the next."""
        if self.left or self.errors:
            for process in self.processes():
                process.signal(signal.SIGKILL)
            with contextlib.suppress(SubmarineError):
                self.client.stop(self.name, grace=0)

    @property
    def outcome(self) -> str:
        return str(self.reports[-1].reason or self.reports[-1].state) if self.reports else "not submitted"

    def __str__(self) -> str:
        workload = self.workload
        flags = {"held": workload.held, "retry": workload.retries, "data": workload.data, "waited for": self.has_waiter}
        flags[f"named {self.name}"] = self.name != self.label
        flags["Services route"] = not self.has_our_master
        return ", ".join([self.moment, f"{workload.kind} of {len(workload.tasks)}", *filter(flags.get, flags)])

    def _wait(self, submitted: JobStatus) -> None:
        with self.noting_errors("the waiting client"):
            self.reports.append(Client(**self.client_options).wait(submitted))
