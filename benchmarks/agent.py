"""What the agent costs a running job: memory, processor time, and the speed of its logs."""

import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from submarine_py.common.protocol.formats import STDERR_LOG, STDOUT_LOG

from .bench import Bench
from .report import Row, capped, spread, verdict

_IDLE_SECONDS = 60
_MIB = 2**20


def measure(bench: Bench) -> Iterator[Row]:
    marks = bench.new_marks()
    with marks.gate() as wait:
        bench.job_run(bench.new_name("idle"), f"echo $$ >> {marks.folder}/pids; {marks.command('ran')}; {wait}")
        marks.times("ran", 2)
        shells = [psutil.Process(int(pid)) for pid in (marks.folder / "pids").read_text().split()]
        pairs = [shell.parents()[:2] for shell in shells]  # The agent, and its guard.
        time.sleep(1)
        before, began = [_cpu_seconds(pair) for pair in pairs], time.monotonic()
        time.sleep(_IDLE_SECONDS)
        used = [_cpu_seconds(pair) - earlier for pair, earlier in zip(pairs, before, strict=True)]
        percents = [100 * amount / (time.monotonic() - began) for amount in used]
        memory = [[process.memory_full_info() for process in pair] for pair in pairs]
        streams = [Path(f"/proc/{shell.pid}/fd/{number}").readlink() for shell in shells for number in (1, 2)]
    bench.settle()
    yield capped("Agent and guard, idle: PSS", [(a.pss + b.pss) / _MIB for a, b in memory], 18, "MiB")
    resident = [(a.rss + b.rss) / _MIB for a, b in memory]
    yield Row("The same as summed RSS, which counts shared pages twice", spread(resident, "MiB"))
    yield capped("Agent and guard, idle: share of a core", percents, 0.5, "%")
    direct = [stream.name for stream in streams] == [STDOUT_LOG, STDERR_LOG] * 2
    found = "the log files themselves" if direct else ", ".join(map(str, streams))
    yield Row("The command's stdout and stderr", found, target="nothing in between", result=verdict(direct))


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return float(sum(sum(process.cpu_times()[:2]) for process in processes))
