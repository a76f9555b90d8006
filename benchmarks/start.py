"""How soon a job starts, and how soon its end is known, against a bare service."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tests.cluster import Cluster

from . import peers
from .bench import ROUTES, Bench
from .peers import Lifetime
from .report import Row, within
from .timing import interleaved

_SHARE_OF_BARE_START = {"direct": 0.5, "services": 1.1}
_DEFAULT_HEARTBEAT = {"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "1000"}


class Waited(NamedTuple):
    lifetime: Lifetime
    returned: float
    """From the last task's exit until the waiting command returns."""


def measure(bench: Bench, routes: tuple[str, ...] = tuple(ROUTES)) -> Iterator[Row]:
    contenders = {route: partial(_run, bench, route) for route in routes}
    contenders |= {"again": partial(_run, bench, "direct", is_second=True)}
    contenders |= {"bare": lambda: Waited(peers.bare_service_lifetime(bench), 0)}
    interleaved(1, contenders)  # The daemons load their classes at first use.
    results = interleaved(bench.rounds, contenders)
    starts = {name: [run.lifetime.start for run in runs] for name, runs in results.items()}
    ends = {name: [run.lifetime.end for run in runs] for name, runs in results.items()}
    for route in routes:
        work = f"Command to first instruction, {ROUTES[route]}"
        yield within(work, starts[route], "bare service", starts["bare"], _SHARE_OF_BARE_START[route])
    yield within("Last exit to YARN's final status, direct route", ends["direct"], "bare service", ends["bare"], 0.2)
    returned = [run.returned for route in routes for run in results[route]]
    yield within("Last exit to `--wait_job_finish` returning", returned, "bare service's end", ends["bare"], 0.3)
    yield within("The same name straight away, direct route", starts["again"], "a first start", starts["direct"], 1.2)


def measure_at_default_heartbeat(bench: Bench) -> Iterator[Row]:
    """The test cluster's NodeManager reports five times as often as a stock one."""
    variation = replace(bench.cluster.variation, settings={**bench.cluster.variation.settings, **_DEFAULT_HEARTBEAT})
    (scratch := bench.scratch / "heartbeat").mkdir()
    with contextlib.ExitStack() as stack:
        stack.callback((cluster := Cluster.start(scratch / "cluster", variation)).stop)
        for row in measure(Bench(cluster, scratch, bench.rounds), ("direct",)):
            yield row._replace(work=f"{row.work}, at a heartbeat of 1 s")


def measure_against_skein(bench: Bench) -> Iterator[Row]:
    """It has a master of its own too."""
    contenders = {"ours": lambda: _run(bench, "direct").lifetime, "skein": partial(peers.skein_lifetime, bench)}
    interleaved(1, contenders)
    ours, skein = interleaved(bench.rounds, contenders).values()
    for work, part in (("Command to first instruction", "start"), ("Last exit to YARN's final status", "end")):
        times = [[getattr(lifetime, part) for lifetime in side] for side in (ours, skein)]
        yield within(f"{work}, direct route", times[0], "skein", times[1], 1)._replace(target="", result="")


def _run(bench: Bench, route: str, is_second: bool = False) -> Waited:
    name, marks = bench.new_name("start"), bench.new_marks()
    if is_second:
        bench.job_run(name, "true", "--wait_job_finish", route=route)
    waited = bench.job_run(name, marks.command("ran"), "--wait_job_finish", route=route)
    last = marks.times("ran", 2)[-1]
    lifetime = Lifetime(last - waited.began, bench.finish_time(name) - last)
    bench.settle()
    return Waited(lifetime, waited.ended - last)
