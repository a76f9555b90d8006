"""One job's part in the campaign: its submit, the moment of its fault, and the wait for its end."""

import contextlib
import fcntl
import logging
import math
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

from . import trainer
from .processes import Process
from .sites import MASTER_EXPIRY_SECONDS, Site
from .tally import describe
from .workload import ELASTIC, GANG, Shape, Workload

T = TypeVar("T")
_MOMENTS = {"starting": 2, "running": 3, "saving": 3, "stored": 2, "ending": 1}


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
        self.moment = shape.moment or dice.choices(list(_MOMENTS), list(_MOMENTS.values()))[0]
        held = self.moment == "stored" or (self.moment != "ending" and dice.random() < 0.8)
        self.workload = workload = Workload(self.name, folder / label, dice, shape, held=held)
        workload.data_source, workload.image = site.data_folder(label), site.image
        self.has_waiter = dice.random() < 0.5
        self.has_our_master = site.runtime != "yarn" or shape.needs_our_master or workload.kind != GANG
        self.has_our_master |= dice.random() < 3 / 4
        self.client_options = site.client_options(self.has_our_master)
        self.client = Client(**self.client_options)
        self.hit = ""
        """What the fault hit, if it landed."""
        self.doomed = False
        """Whether the job lost something that it cannot succeed without."""
        self.must_succeed = False
        """Whether it had no fault, or one that the manual says it gets over."""
        self.has_free_restarts = workload.kind == ELASTIC
        self.asked_size: int | None = None
        self.killed_starts: set[str] = set()
        self.may_lose_files = False
        """Whether the fault may have taken a container, or its way to the store."""
        self.may_be_killed = False
        self.may_outlive_its_end = False
        """Whether YARN may have lost or forgotten a task that still runs."""
        self.struck_at = math.inf
        self.step_stored_before: int | None = 0
        """The step that the store had just before the fault. It is None if the wait for one was in vain."""
        self.stored: dict[str, bytes] = {}
        """The checkpoint path's files in the end."""
        self.follower: JobStatus | None = None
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
        self.must_succeed = not (self.workload.fails_by_itself or self.may_be_killed)
        if self.moment == "fetching":
            self._stall_fetch()
        if self.workload.shape.has_follower:
            self._submit_follower()
        if self.has_waiter:
            self._waiter = threading.Thread(target=self._wait, args=(submitted,), daemon=True)
            self._waiter.start()

    def _submit_follower(self) -> None:
        try:
            self.follower = self.client.submit(self.workload.follower())
        except SubmarineError:
            if not self.client.status(self.name).state.ended:
                raise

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
        elif self.moment == "stored" and not workload.is_pool:
            has_snapshot = self.await_while_live(self._stored_step, pause=0.5)
            if not has_snapshot and self.holdings() and workload.diary("saved"):
                self.step_stored_before = None
            time.sleep(dice.uniform(0, workload.orders["step_seconds"]))
        else:
            delays = {"saving": workload.orders["stall_seconds"] + 0.1, "ending": 0.3}
            what = {"saving": "saving", "ending": "finished"}.get(self.moment, "began")
            trial = dice.choice(workload.awaited) if workload.is_pool else None
            # A held pool's last trial never finishes, and a map saves nothing.
            what = "began" if workload.is_pool and (workload.held or not workload.has_trials) else what
            step = dice.randint(1, workload.orders["steps"]) * (what == "saving")
            self.await_while_live(lambda: any(entry.step >= step for entry in workload.diary(what, trial)))
            time.sleep(dice.uniform(0, delays.get(self.moment, 1.5 if trial else 6)))
        self.note_trials()
        if self.moment == "stored" and self.step_stored_before is not None:
            self.step_stored_before = self._stored_step()
        self.struck_at = time.time()

    def _stored_step(self) -> int:
        latest = posixpath.join(self.checkpoints, self.workload.orders["save_folder"], "latest")
        with contextlib.suppress(OSError):
            if trainer.is_whole(content := self.site.read(latest)):
                return trainer.stamp_of(content)[0]
        return 0

    def note_trials(self) -> None:
        # A stalled DataNode answers no other request either.
        if self.workload.has_trials and self.moment != "fetching":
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

    def land(
        self, what: str, *, fatal: bool, survivable: bool = False, is_master: bool = False, is_gentle: bool = False
    ) -> None:
        """Only a held job is sure to have had work left. One with a retry, or that had not begun, may recover."""
        workload, self.hit = self.workload, what
        self.may_lose_files = not is_gentle
        cannot_go_on = not workload.may_restart and (is_master or not workload.is_pool)
        self.doomed = fatal and workload.held and cannot_go_on and bool(workload.diary("began"))
        self.must_succeed = survivable and not workload.fails_by_itself

    def processes(self) -> list[Process]:
        return self.site.processes(self.name)

    def holdings(self, name: str = "") -> list[str]:
        processes = self.site.processes(name or self.name)
        return [f"process {each.pid} ({' '.join(each.words)[-50:]})" for each in processes] or self.site.holdings(
            name or self.name
        )

    def settle(self) -> None:
        """Wait for the job to let go of everything, with no help from a client unless it has a waiter."""
        self.resume_fetch()
        if not self.doomed:
            self.workload.release()
        # Twice, since a process that is just calling exec shows no marks.
        for name in [self.name, self.follower and self.follower.name] * 2:
            time.sleep(0.25)
            if name and not self._lets_go(name):
                self.left = self.holdings(name)
                break
        if self._waiter:
            self._waiter.join(0 if self.left else self.site.patience_seconds)
            if self._waiter.is_alive():
                self.left.append("the waiting client")
        with contextlib.suppress(JobNotFound):
            self.reports.append(self.client.status(self.name))
        if self.workload.has_trials and self.reports and self.outcome != Reason.NEVER_LAUNCHED:
            self.trials = self.client.trials(self.name)
        self.follower = self.follower and self.client.status(self.follower)
        self.stored = self.workload.without_save_folder(self.site.tree(self.checkpoints))

    def _lets_go(self, name: str) -> bool:
        if within(self.site.patience_seconds, lambda: not self.holdings(name), pause=0.5):
            return True
        # A recovered ResourceManager may await a master that it never launched, until that master expires.
        was_never_launched = not self.site.processes(name) and self.site.awaits_master(name)
        return was_never_launched and within(MASTER_EXPIRY_SECONDS, lambda: not self.holdings(name), pause=0.5)

    @property
    def checkpoints(self) -> str:
        return f"jobs/{self.name}/staging/checkpoint_path"

    def stored_in(self, folder: str) -> dict[str, bytes]:
        prefix = folder and f"{folder}/"
        return {path.removeprefix(prefix): data for path, data in self.stored.items() if path.startswith(prefix)}

    def has_saved(self, path: str, digest: str) -> bool:
        return trainer.digest(self.stored.get(path, b"")) == digest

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
        flags = {
            "held": workload.held,
            "retry": workload.retries,
            "data": workload.has_data,
            "waited for": self.has_waiter,
        }
        flags[f"named {self.name}"] = self.name != self.label
        flags["Services route"] = not self.has_our_master
        return ", ".join([self.moment, f"{workload.kind} of {len(workload.tasks)}", *filter(flags.get, flags)])

    def _wait(self, submitted: JobStatus) -> None:
        with self.noting_errors("the waiting client"):
            self.reports.append(Client(**self.client_options).wait(submitted))
