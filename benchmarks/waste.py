"""What it costs to watch a job: the time of `stacks`, and the NameNode's requests for each task."""

import time
from collections.abc import Iterator
from functools import partial

from .bench import Bench
from .report import Row, verdict, within
from .timing import interleaved, seconds

_FEW, _MANY = 2, 20
_WATCH_SECONDS = 49
_PRINT = "import time\nwhile True: print(flush=True); time.sleep(1)"


def measure(bench: Bench) -> Iterator[Row]:
    requests = {}
    for tasks in (_FEW, _MANY):
        name, marks = bench.new_name("watched"), bench.new_marks()
        command = f"{marks.command('ran')}; python3 -c '{_PRINT}'"
        bench.submarine("submit", "plain", "--name", name, "--workers", str(tasks), "--memory", "256Mi", command)
        marks.times("ran", tasks)
        time.sleep(15)
        before = bench.name_node_operations()
        time.sleep(_WATCH_SECONDS)
        requests[tasks] = bench.name_node_operations() - before
        if tasks == _MANY:
            timings = interleaved(
                bench.rounds, {each: partial(bench.submarine, each, name) for each in ("stacks", "get")}
            )
        bench.settle()
    if not all("and 12 others" in timing.output or "DIFFERS" in timing.output for timing in timings["stacks"]):
        raise RuntimeError("`stacks` did not show every task.")
    yield within("`stacks` of 20 tasks", seconds(timings["stacks"]), "`get`", seconds(timings["get"]), 2)
    few, many = requests[_FEW], requests[_MANY]
    work = "NameNode requests in a minute of watching 20 tasks"
    yield Row(work, str(many), f"2 tasks: {few}", "", "none for each task", verdict(many - few < (_MANY - _FEW) / 4))
