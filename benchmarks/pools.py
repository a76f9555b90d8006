"""Sweeps against a bare service's start and against themselves, and an executor against Dask."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator

from tests.support import hadoop
from tests.support.parts import conda_env

from . import peers
from .bench import TASK_MEMORY_MB, Bench
from .master import peak_mib
from .report import Row, capped, verdict, within
from .timing import LIMIT_SECONDS, Words, interleaved, running

# Each prints the median time of a call and its result, in milliseconds.
_ROUND_TRIPS = """
import statistics, time
def once(number):
    began = time.perf_counter()
    assert executor.submit(lambda n: n + 1, number).result() == number + 1
    time.sleep({pause})
    return (time.perf_counter() - began - {pause}) * 1000
once(-1)
print("median", statistics.median(map(once, range({calls}))))
"""
_OURS = "from submarine_py import Client; executor = Client(settings={settings!r}).executor(resources='memory=256M')"
# Dask looks up its route to a public address.
_OWN_NETWORK = "unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"
_DASK = """from distributed import Client
executor = Client(host="127.0.0.1", n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0")"""


def measure_sweep(bench: Bench) -> Iterator[Row]:
    contenders = {
        "ours": lambda: bench.submarine(*_sweep(bench, bench.new_name("sweep"), 100)).seconds,
        "bare": lambda: peers.bare_service_lifetime(bench).start,
    }
    interleaved(1, contenders)
    times = interleaved(bench.rounds, contenders)
    yield within("100 trivial trials in 4 containers", times["ours"], "a bare service's start", times["bare"], 2)


def measure_executor(bench: Bench) -> Iterator[Row]:
    def round_trip(python: Words, start: str, calls: int, pause: float = 0) -> float:
        output = bench.run(*python, "-c", start + _ROUND_TRIPS.format(calls=calls, pause=pause)).output
        bench.settle()
        return float(re.findall(r"^median (.*)", output, re.MULTILINE)[0])

    by_store = _OURS.format(settings={"submarine.executor.route": "store"})
    contenders = {
        "ours": lambda: round_trip([sys.executable], _OURS.format(settings={}), 200),
        "dask": lambda: round_trip([*_OWN_NETWORK, conda_env("data") / "bin/python3"], _DASK, 200),
        "store": lambda: round_trip([sys.executable], by_store, 20),
        "rested": lambda: round_trip([sys.executable], by_store, 3, pause=5.1),
    }
    times = interleaved(bench.rounds, contenders)
    yield within("A call to a warm executor and back", times["ours"], "Dask", times["dask"], 0.2, "ms")
    yield capped("The same through the store alone", times["store"], 1000, "ms")
    yield capped("The same after a pause of 5 s", times["rested"], 1000, "ms")


def measure_many_trials(bench: Bench) -> Iterator[Row]:
    few, many = (_watched_sweep(bench, count) for count in (1000, 10_000))
    yield within("10,000 trials: time for each", [many[0]], "1,000", [few[0]], 1, "ms")
    shown = f"{many[1]:.2f}", f"1,000: {few[1]:.2f}", f"{many[1] / few[1]:.2f}", "at most 1"
    yield Row("10,000 trials: NameNode operations for each", *shown, verdict(many[1] <= few[1]))
    yield capped("10,000 trials: the master's peak RSS", [many[2]], 60, "MiB")


def _sweep(bench: Bench, name: str, count: int, command: str = "true") -> Words:
    trials = bench.scratch / f"{name}.jsonl"
    trials.write_text("".join(json.dumps({"lr": 1 / (1 + n), "depth": n}) + "\n" for n in range(count)))
    size = "--code", "", "--parallel", "4", "--memory", f"{TASK_MEMORY_MB}Mi"
    return ["sweep", "--name", name, "--trials", trials, *size, "--wait", command]


def _watched_sweep(bench: Bench, count: int) -> tuple[float, float, float]:
    """For each trial, the milliseconds and the NameNode's operations; and the master's peak RSS."""
    name, before, began, peak = bench.new_name("many"), bench.name_node_operations(), time.monotonic(), 0.0
    words = [sys.executable, "-m", "submarine_py", *_sweep(bench, name, count)]
    with running(words, bench.environment(), subprocess.PIPE) as sweep:
        sweep.stdout.readline()
        master = hadoop.process_of(bench.application(name), "--master")
        while sweep.poll() is None and time.monotonic() < began + LIMIT_SECONDS:
            peak = max(peak, peak_mib(master.pid))
            time.sleep(0.1)
        if sweep.poll() != 0:
            raise RuntimeError(f"The sweep of {count} trials did not succeed.")
    seconds = time.monotonic() - began
    bench.settle()
    return seconds / count * 1000, (bench.name_node_operations() - before) / count, peak
