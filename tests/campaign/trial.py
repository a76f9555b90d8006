"""One job's part in the campaign: its submit, the moment of its fault, and the wait for its end."""

import contextlib
import random
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from submarine_py import Client, JobNotFound, JobStatus, SubmarineError

from .processes import Process
from .sites import Site
from .workload import Workload

T = TypeVar("T")
MOMENTS = ("starting", "running", "ending")


def within(seconds: float, look: Callable[[], T], pause: float = 0.05) -> T:
    """The first true result, or the last one once time is up."""
    deadline = time.monotonic() + seconds
    while not (seen := look()) and time.monotonic() < deadline:
        time.sleep(pause)
    return seen


class Trial:
    def __init__(
        self, site: Site, name: str, folder: Path, seed: int, *, fewest_tasks: int = 1, moment: str | None = None
    ) -> None:
        self.site, self.name = site, name
        self.dice = dice = random.Random(f"{seed} {name}")
        self.moment = moment or dice.choices(MOMENTS, (1, 2, 1))[0]
        held = self.moment != "ending" and dice.random() < 0.7
        self.workload = Workload(name, folder / name, dice, fewest_tasks=fewest_tasks, held=held)
        self.has_waiter = dice.random() < 0.5
        self.client_options = site.client_options(dice)
        self.client = Client(**self.client_options)
        self.hit = ""
        """What the fault hit, if it landed."""
        self.doomed = False
        """Whether the job lost something that it cannot succeed without."""
        self.refusal = ""
        self.reports: list[JobStatus] = []
        self.left: list[str] = []
        self._waiter: threading.Thread | None = None

    def submit(self) -> None:
        try:
            submitted = self.client.submit(self.workload.job())
        except SubmarineError as refusal:
            self.refusal = str(refusal)
            return
        if self.has_waiter:
            self._waiter = threading.Thread(target=self._wait, args=(submitted,), daemon=True)
            self._waiter.start()

    def await_moment(self) -> None:
        if self.moment == "starting":
            time.sleep(self.dice.uniform(0, self.site.launch_seconds))
            return
        what, longest_delay = ("began", 3) if self.moment == "running" else ("finished", 0.3)
        self.await_while_live(lambda: self.workload.diary(what))
        time.sleep(self.dice.uniform(0, longest_delay))

    def await_while_live(self, look: Callable[[], T]) -> T:
        """Gives up once the job is over."""
        for _ in range(self.site.patience_seconds // 2):
            if (seen := within(2, look)) or not self.holdings():
                break
        return seen

    def land(self, what: str, *, fatal: bool) -> None:
        """Only a held job is sure to have had work left. One with a retry, or that had not begun, may recover."""
        workload = self.workload
        self.hit, self.doomed = what, fatal and workload.held and not workload.retries and bool(workload.diary("began"))

    def processes(self) -> list[Process]:
        return self.site.processes(self.name)

    def holdings(self) -> list[str]:
        processes = [f"process {process.pid} ({' '.join(process.words)[-50:]})" for process in self.processes()]
        return processes or self.site.holdings(self.name)

    def settle(self) -> None:
        """Wait for the job to let go of everything, with no help from a client unless it has a waiter."""
        if not self.doomed:
            self.workload.release()
        # Twice, since a process that is just calling exec shows no marks.
        for _ in range(2):
            time.sleep(0.2)
            if not within(self.site.patience_seconds, lambda: not self.holdings(), pause=0.5):
                self.left = self.holdings()
                break
        if self._waiter:
            self._waiter.join(0 if self.left else self.site.patience_seconds)
            if self._waiter.is_alive():
                self.left.append("the waiting client")
        with contextlib.suppress(JobNotFound):
            self.reports.append(self.client.status(self.name))

    def clear_away(self) -> None:
        """So that what one job left does not spoil the next."""
        if self.left:
            for process in self.processes():
                process.signal(signal.SIGKILL)
            with contextlib.suppress(SubmarineError):
                self.client.stop(self.name, grace=0)

    @property
    def outcome(self) -> str:
        return str(self.reports[-1].reason or self.reports[-1].state) if self.reports else "not submitted"

    def _wait(self, submitted: JobStatus) -> None:
        self.reports.append(Client(**self.client_options).wait(submitted))
