"""Early stopping against the same trials run in full, and how busy a sweep keeps its workers."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy
from sklearn.datasets import load_digits

from .bench import TASK_MEMORY_MB, Bench
from .report import Row, spread, verdict
from .timing import Words

_SEEDS = range(5)
_SPACE = "rate=loguniform(1e-3,3)", "decay=loguniform(1e-6,1e-1)", "width=16,32,64,128"
# An epoch takes a few milliseconds, so a pause gives it the length that stopping needs. It changes no score.
_EPOCH_SECONDS = 0.5
_SMALL = "--code", "", "--memory", f"{TASK_MEMORY_MB}Mi"


def measure_early_stopping(bench: Bench) -> Iterator[Row]:
    images, labels = load_digits(return_X_y=True)
    numpy.savez(bench.scratch / "digits.npz", images=images, labels=labels)
    scores, steps = [], []
    for seed in _SEEDS:
        full, stopped = _search(bench, seed, 0), _search(bench, seed, _EPOCH_SECONDS, "--early-stop", "asha")
        scores.append(stopped[0]["accuracy"] / full[0]["accuracy"])
        steps.append(sum(each["step"] for each in stopped) / sum(each["step"] for each in full))
    peer = "all in full: 100 %"
    work = "ASHA with 64 trials: the best held-out accuracy"
    yield Row(
        work, spread([100 * each for each in scores], "%"), peer, "", "at least 99 %", verdict(min(scores) >= 0.99)
    )
    yield Row(
        "Its training steps",
        spread([100 * each for each in steps], "%"),
        peer,
        "",
        "at most 30 %",
        verdict(max(steps) <= 0.3),
    )


def measure_busy_workers(bench: Bench) -> Iterator[Row]:
    marks, workers, rounds = bench.new_marks(), 4, 6
    trials = "--param", f"n=randint(1,{workers * rounds})", "--max-trials", "99", "--parallel", str(workers)
    command = f"{marks.command('began')}; sleep 5; {marks.command('ended')}"
    bench.submarine("sweep", "--name", bench.new_name("busy"), *trials, *_SMALL, "--wait", command)
    began, ended = (sorted(marks.times(each, workers * rounds)) for each in ("began", "ended"))
    # Trials remain from the first start until the last.
    busy = sum(min(end, began[-1]) - start for start, end in zip(began, ended, strict=True))
    share = 100 * busy / workers / (began[-1] - began[0])
    yield Row(
        "Workers busy while trials of 5 s remain", spread([share], "%"), "", "", "at least 90 %", verdict(share >= 90)
    )


def _search(bench: Bench, seed: int, pause: float, *flags: str) -> list[dict[str, Any]]:
    """Each trial's last numbers, the best first."""
    name, script = bench.new_name("search"), Path(__file__).with_name("search_script.py")
    words: Words = ["sweep", "--name", name, *_SMALL, *(f"--param={each}" for each in _SPACE), "--seed", str(seed)]
    words += ["--max-trials", "64", "--parallel", "8", "--metric", "accuracy", "--goal", "max", *flags, "--wait"]
    words += ["--localization", script, "--localization", bench.scratch / "digits.npz"]
    bench.submarine(*words, f"{sys.executable} {script.name} %rate% %decay% %width% {pause}")
    return [each["metrics"] for each in json.loads(bench.submarine("trials", name, "-o", "json").output)]
