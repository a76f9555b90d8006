"""The campaign's counts, and its lines of progress."""

import sys
import threading
import time
import traceback
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple


class Result(NamedTuple):
    landed: bool
    outcome: str
    violations: list[str]


class Tally:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], list[Result]] = defaultdict(list)
        self._lock = threading.Lock()
        self.landed: Counter[str] = Counter()
        """By runtime."""
        self.violations = 0

    def add(self, runtime: str, fault: str, result: Result) -> None:
        with self._lock:
            self._rows[runtime, fault].append(result)
            self.landed[runtime] += result.landed
            self.violations += len(result.violations)

    def table(self) -> str:
        lines = ["| Runtime | Fault | Jobs | Landed | Outcomes where it landed | Violations |", "|---" * 6 + "|"]
        for (runtime, fault), results in sorted(self._rows.items()):
            outcomes = Counter(result.outcome for result in results if result.landed)
            listed = ", ".join(f"{count} `{outcome}`" for outcome, count in outcomes.most_common())
            violations = sum(len(result.violations) for result in results)
            lines.append(f"| {runtime} | {fault} | {len(results)} | {outcomes.total()} | {listed} | {violations} |")
        return "\n".join(lines)


def say(line: str) -> None:
    sys.stderr.write(f"{time.strftime('%T')} {line}\n")


def describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {Path(frame.filename).name}:{frame.lineno}"
