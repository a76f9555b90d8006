"""Runs trials, several at a time, until enough faults have landed."""

import itertools
import random
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import checks
from .cluster_faults import CLUSTER_FAULTS
from .job_faults import JOB_FAULTS, kill_agent
from .sites import Site
from .tally import Tally
from .trial import Trial

_AT_ONCE = 6
# A cluster's fault comes once the first of these runs. It finds the others, submitted later, at other stages.
_BATCH = ("running", "running", "running", "ending", "starting")
_LATEST_SUBMIT_SECONDS = 15


class Runner:
    def __init__(self, site: Site, folder: Path, seed: int, tally: Tally, faults: Sequence[str]) -> None:
        self._site, self._folder, self._seed, self._tally = site, folder, seed, tally
        self._job_faults = [fault for fault in JOB_FAULTS if fault in faults]
        self._cluster_faults = [fault for fault in CLUSTER_FAULTS if fault in faults and site.runtime == "yarn"]
        self._names = (f"{site.runtime}-{number}" for number in itertools.count(1))

    def run(self, wanted: int) -> None:
        """Every kind of fault comes at least once."""
        self._hit_jobs(self._job_faults)
        for fault in self._cluster_faults:
            self._hit_cluster(fault)
        job_faults, cluster_faults = itertools.cycle(self._job_faults), itertools.cycle(self._cluster_faults)
        for _ in range(wanted):
            if not (count := self._missing(wanted)):
                return
            if self._job_faults:
                self._hit_jobs(list(itertools.islice(job_faults, count)))
            elif self._cluster_faults:
                self._hit_cluster(next(cluster_faults))

    def _missing(self, wanted: int) -> int:
        return max(0, wanted - self._tally.landed(self._site.runtime))

    def _hit_jobs(self, faults: list[str]) -> None:
        def try_one(fault: str, name: str) -> None:
            fewest_tasks = 2 if JOB_FAULTS[fault] is kill_agent else 1
            trial = Trial(self._site, name, self._folder, self._seed, fewest_tasks=fewest_tasks)
            JOB_FAULTS[fault](trial)
            self._conclude(fault, trial)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(try_one, faults, self._names))

    def _hit_cluster(self, fault: str) -> None:
        trials = [Trial(self._site, next(self._names), self._folder, self._seed, moment=moment) for moment in _BATCH]
        dice = random.Random(f"{self._seed} {trials[0].name} {fault}")

        def submit(trial: Trial, delay: float) -> None:
            time.sleep(delay)
            trial.submit()

        delays = [0, 0, *sorted(dice.uniform(0, _LATEST_SUBMIT_SECONDS) for _ in trials[2:])]
        with ThreadPoolExecutor(len(trials)) as pool:
            submits = pool.map(submit, trials, delays)
            next(submits)
            trials[0].await_moment()
            CLUSTER_FAULTS[fault](self._site, trials, dice)
            list(submits)
            list(pool.map(self._conclude, itertools.repeat(fault), trials))

    def _conclude(self, fault: str, trial: Trial) -> None:
        trial.settle()
        self._tally.add(fault, trial, checks.violations(trial))
