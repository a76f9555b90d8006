"""Runs cases, several at a time, until enough faults have landed."""

import itertools
import math
import random
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import checks
from .case import Case
from .cluster_faults import CLUSTER_FAULTS, make_whole
from .job_faults import JOB_FAULTS, kill_client
from .sites import Site
from .tally import Result, Tally, describe, say
from .workload import Shape

# A cluster's fault comes once the first of these runs. It finds the others, submitted later, at other stages.
_BATCH_MOMENTS = ("running", "saving", "running", "ending", "starting")
_LATEST_SUBMIT_SECONDS = 10
# So that a run ends even if its faults never land.
_MOST_JOBS_FOR_A_HIT = 3


class Runner:
    def __init__(
        self, site: Site, folder: Path, seed: int, tally: Tally, faults: Sequence[str], at_once: int | None = None
    ) -> None:
        self._site, self._folder, self._seed, self._tally = site, folder, seed, tally
        self._at_once = at_once or site.at_once
        self._job_faults = [fault for fault in JOB_FAULTS if fault in faults]
        if not site.reaches_packages:
            self._job_faults = [fault for fault in self._job_faults if not JOB_FAULTS[fault][1].has_package]
        self._cluster_faults = [fault for fault in CLUSTER_FAULTS if fault in faults and site.runtime == "yarn"]
        self._labels = (f"{site.runtime}-{number}" for number in itertools.count(1))

    def run(self, wanted: int) -> None:
        """Every kind of fault comes at least once."""
        for fault in self._cluster_faults:
            self._hit_cluster(fault)
        if self._job_faults:
            self._hit_jobs(wanted)
            return
        for fault in itertools.islice(itertools.cycle(self._cluster_faults), wanted):
            if self._landed < wanted:
                self._hit_cluster(fault)

    @property
    def _landed(self) -> int:
        return self._tally.landed[self._site.runtime]

    def _hit_jobs(self, wanted: int) -> None:
        kinds, lock, begun, under_way = self._job_faults, threading.Lock(), 0, 0
        # After Ctrl-C, the pool waits for its threads.
        is_interrupted = threading.Event()

        def take_next() -> list[tuple[str, str]]:
            """Faults with their labels, to be tried in turn. Fewer near the end, so that all threads end together."""
            nonlocal begun, under_way
            with lock:
                missing = min(wanted - self._landed - under_way, wanted * _MOST_JOBS_FOR_A_HIT - begun)
                count = max(0, missing, len(kinds) - begun)
                count = min(math.ceil(count / self._at_once / 2), self._site.most_jobs_for_a_name)
                begun, under_way = begun + count, under_way + count
                return [(kinds[number % len(kinds)], next(self._labels)) for number in range(begun - count, begun)]

        def take_turns(delay: float) -> None:
            nonlocal under_way
            time.sleep(delay)
            while not is_interrupted.is_set() and (turns := take_next()):
                name = ""
                for (fault, label), (next_fault, _) in itertools.pairwise([*turns, ("", "")]):
                    # A killed submit may leave no run, and the checks would then read the earlier one.
                    has_heir = bool(next_fault) and JOB_FAULTS[next_fault][0] is not kill_client
                    name = self.hit_job(fault, label, name, has_heir)
                    with lock:
                        under_way -= 1

        # A job needs the CPU mostly as it starts, so the first ones do not start together.
        delays = [place * self._site.launch_seconds / 4 for place in range(self._at_once)]
        with ThreadPoolExecutor(self._at_once) as pool:
            try:
                list(pool.map(take_turns, delays))
            finally:
                is_interrupted.set()

    def hit_job(self, fault: str, label: str, name: str, has_heir: bool) -> str:
        """Returns the name, if the next job is to take it."""
        strike, shape = JOB_FAULTS[fault]
        if not (case := self._prepare(fault, label, shape, name)):
            return name * has_heir
        with case.noting_errors("its fault"):
            strike(case)
        is_sound = self._conclude(fault, case, has_heir)
        return case.name * (has_heir and is_sound)

    def _hit_cluster(self, fault: str) -> None:
        strike, shape = CLUSTER_FAULTS[fault]
        moments = itertools.islice(itertools.cycle(_BATCH_MOMENTS), 1, self._at_once)
        shapes = [shape._replace(moment=moment) for moment in (shape.moment or "running", *moments)]
        if not (cases := list(filter(None, (self._prepare(fault, next(self._labels), each) for each in shapes)))):
            return
        for case in cases:
            case.may_lose_files = case.may_be_killed = True
        dice = random.Random(f"{self._seed} {cases[0].label} {fault}")

        def submit(case: Case, delay: float) -> None:
            time.sleep(delay)
            with case.noting_errors("its submit"):
                case.submit(may_be_refused=case is not cases[0])

        delays = [0, 0, *sorted(dice.uniform(0, _LATEST_SUBMIT_SECONDS) for _ in cases[2:])]
        with ThreadPoolExecutor(len(cases)) as pool:
            submits = pool.map(submit, cases, delays)
            next(submits)
            with cases[0].noting_errors("the cluster's fault"):
                cases[0].await_moment()
                for case in cases[1:] if shape.moment != "fetching" else ():
                    case.note_trials()
                strike(self._site, cases, dice)
            with cases[0].noting_errors("the cluster's repair"):
                make_whole(self._site)
            list(submits)
            list(pool.map(self._conclude, itertools.repeat(fault), cases))

    def _prepare(self, fault: str, label: str, shape: Shape, name: str = "") -> Case | None:
        try:
            case = Case(self._site, label, self._site.shared_folder or self._folder, self._seed, shape, name)
            case.store_data()
        except Exception as error:
            self._count(fault, label, Result(False, "not submitted", [f"its set-up raised {describe(error)}"]))
            return None
        return case

    def _conclude(self, fault: str, case: Case, has_heir: bool = False) -> bool:
        """Returns whether it had no violation."""
        with case.noting_errors("the wait for its end"):
            case.settle()
        violations = checks.violations(case, has_heir=has_heir)
        say(f"{case.label}: {fault} ({case}) hit {case.hit or 'nothing'}: {case.outcome}")
        self._count(fault, case.label, Result(bool(case.hit), case.outcome, violations))
        return not violations

    def _count(self, fault: str, label: str, result: Result) -> None:
        self._tally.add(self._site.runtime, fault, result)
        for violation in result.violations:
            say(f"VIOLATION in {label}: {violation}")
