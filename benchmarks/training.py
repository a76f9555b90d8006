"""A training step in a job, against the same script run by hand."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from tests.support.parts import conda_env

from .bench import Bench
from .report import Row, within
from .timing import interleaved


def measure(bench: Bench) -> Iterator[Row]:
    note, script = bench.scratch / "step-seconds", Path(__file__).with_name("training_script.py")
    command = shlex.join(map(str, [conda_env("data") / "bin/python3", script, note]))

    def in_a_job() -> float:
        flags = "--name", bench.new_name("train"), "--memory", "1Gi", "--conf=submarine.yarn.submit=direct", "--wait"
        bench.submarine("submit", "pytorch", *flags, command)
        return step_milliseconds()

    def by_hand() -> float:
        # One thread, as the task has for its one vcore.
        variables = "OMP_NUM_THREADS=1", "MKL_NUM_THREADS=1", f"SUBMARINE_OUTPUT_DIR={bench.scratch}"
        bench.run("env", *variables, "sh", "-c", command)
        return step_milliseconds()

    def step_milliseconds() -> float:
        seconds = float(note.read_text())
        note.unlink()
        bench.settle()
        return seconds * 1000

    ours, peer = interleaved(bench.rounds, {"ours": in_a_job, "by hand": by_hand}).values()
    yield within("A training step in a job", ours, "by hand", peer, 1.01, "ms")
