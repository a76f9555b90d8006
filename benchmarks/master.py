"""The master's peak memory: on YARN with 2 tasks, and with 2,000 simulated ones."""

import contextlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import requests

from submarine_py.common.protocol import formats
from tests.cluster.waiting import wait_for
from tests.support import hadoop

from . import rendezvous
from .bench import Bench
from .report import Row, capped
from .timing import LIMIT_SECONDS, running

_MANY = 2000
_AS_IN_A_CONTAINER = {"MALLOC_ARENA_MAX": "1", "CONTAINER_ID": "container_1_0001_01_999999"}


def measure(bench: Bench) -> Iterator[Row]:
    python, peaks = zip(*(_on_yarn(bench) for _ in range(bench.rounds)), strict=True)
    yield capped("The master with 2 tasks: peak RSS", peaks, 25, "MiB")
    yield capped(f"The master with {_MANY:,} simulated tasks: peak RSS", [_simulated(bench, python[0])], 150, "MiB")


def _on_yarn(bench: Bench) -> tuple[str, float]:
    name, marks = bench.new_name("master"), bench.new_marks()
    with marks.gate() as wait:
        bench.job_run(name, f"{marks.command('ran')}; {wait}")
        marks.times("ran", 2)
        application = bench.application(name)
        requests.get(application["trackingUrl"], timeout=60).raise_for_status()
        master = hadoop.process_of(application, "--master")
        found = master.exe(), peak_mib(master.pid)
    bench.settle()
    return found


def _simulated(bench: Bench, python: str) -> float:
    marks, model = bench.new_marks(), rendezvous.submitted_plan(bench)
    plan = rendezvous.plan_for(bench, model, _MANY, "true", bench.cluster.namenode_url)
    (folder,) = rendezvous.working_folders(plan, marks, 1)
    env, address = rendezvous.environment(bench, folder) | _AS_IN_A_CONTAINER, folder / "address"
    words = [python, "-I", "-S", Path(__file__).with_name("master_without_yarn.py")]
    with running(["/usr/bin/time", "--format=%M", *words], env, subprocess.PIPE, folder) as master:
        wait_for("the grants", lambda: address.exists() and address.read_text().endswith("\n"), LIMIT_SECONDS)
        agents = [sys.executable, "-m", "benchmarks.simulated_agents", marks.folder, address.read_text().strip()]
        subprocess.run(agents, env=env, cwd=folder, check=True, timeout=LIMIT_SECONDS)
        said = master.communicate(timeout=LIMIT_SECONDS)[0].decode()
    if not said.startswith("SUCCEEDED"):
        raise RuntimeError(f"The job did not succeed: {said}{(folder / formats.MASTER_LOG).read_text()[-1000:]}")
    return int(said.split()[-1]) / 1024


def peak_mib(pid: int) -> float:
    """0 once the process has ended."""
    with contextlib.suppress(OSError, IndexError):
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024
    return 0
