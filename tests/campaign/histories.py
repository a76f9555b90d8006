"""Seeded histories of the coordinator alone, by the tests' own models of the agents and of YARN."""

import time

from tests.master import test_coordinator, test_pool_rules

from .tally import Result, Tally, describe, say

RUNTIME = "model"
MODELS = {"A gang's history": test_coordinator.check, "A pool's history": test_pool_rules.check}
# This gives each seed of the campaign its own histories, which differ from those of the tests.
_SEEDS_APART = 10**9


def run(count: int, seed: int, tally: Tally) -> None:
    for place, (name, check) in enumerate(MODELS.items()):
        seeds, began = (
            [seed * _SEEDS_APART + n for n in range(len(range(place, count, len(MODELS))))],
            time.process_time(),
        )
        for each in seeds:
            try:
                result = Result(True, str(check(each).outcome.reason), [])
            except Exception as error:
                result = Result(True, "broken", [describe(error)])
                say(f"VIOLATION in {check.__module__}.{check.__name__}({each}): {result.violations[0]}")
            tally.add(RUNTIME, name, result)
        if seeds:
            say(f"{name} took {(time.process_time() - began) / len(seeds) * 1000:.2f} ms of CPU, over {len(seeds):,}")
