"""The campaign's counts."""

import sys
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from .trial import Trial


class Result(NamedTuple):
    landed: bool
    outcome: str
    violations: list[str]


class Tally:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], list[Result]] = defaultdict(list)

    def add(self, fault: str, trial: Trial, violations: list[str]) -> None:
        self._rows[trial.site.runtime, fault].append(Result(bool(trial.hit), trial.outcome, violations))
        facts = [trial.moment, f"{len(trial.workload.tasks)} tasks", *["held"] * trial.workload.held]
        facts += ["waited for"] * trial.has_waiter
        lines = [f"{trial.name}: {fault} ({', '.join(facts)}) hit {trial.hit or 'nothing'}: {trial.outcome}"]
        lines += [f"VIOLATION in {trial.name}: {violation}" for violation in violations]
        sys.stderr.write("".join(f"{time.strftime('%T')} {line}\n" for line in lines))

    def landed(self, runtime: str) -> int:
        return sum(
            result.landed for key, results in list(self._rows.items()) if key[0] == runtime for result in results
        )

    @property
    def violations(self) -> int:
        return sum(len(result.violations) for results in self._rows.values() for result in results)

    def table(self) -> str:
        lines = ["| Runtime | Fault | Jobs | Landed | Outcomes where it landed | Violations |", "|---" * 6 + "|"]
        for (runtime, fault), results in sorted(self._rows.items()):
            outcomes = Counter(result.outcome for result in results if result.landed)
            listed = ", ".join(f"{count} `{outcome}`" for outcome, count in outcomes.most_common())
            violations = sum(len(result.violations) for result in results)
            lines.append(f"| {runtime} | {fault} | {len(results)} | {outcomes.total()} | {listed} | {violations} |")
        return "\n".join(lines)
