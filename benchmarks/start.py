"""How soon a job starts, and how soon its end is known, against a bare service."""

from collections.abc import Iterator
from functools import partial

from . import peers
from .bench import ROUTES, Bench
from .peers import Lifetime
from .report import Row, spread, verdict, within
from .timing import interleaved

_SHARE_OF_BARE_START = {"direct": 0.8, "services": 1.1}


def measure(bench: Bench) -> Iterator[Row]:
    # First, since this also warms up the cluster.
    rerun = _run_the_name_again(bench)
    contenders = {route: partial(_lifetime, bench, route) for route in ROUTES}
    results = interleaved(bench.rounds, contenders | {"bare": partial(peers.bare_service_lifetime, bench)})
    starts = {name: [lifetime.start for lifetime in lifetimes] for name, lifetimes in results.items()}
    for route, label in ROUTES.items():
        work = f"Command to first instruction, {label}"
        yield within(work, starts[route], "bare service", starts["bare"], _SHARE_OF_BARE_START[route])
    ends = [lifetime.end for route in ROUTES for lifetime in results[route]]
    finished = [lifetime.end for lifetime in results["bare"]]
    yield within("Last exit to `--wait_job_finish` returning", ends, "until FINISHED", finished, 0.3)
    yield rerun


def _lifetime(bench: Bench, route: str) -> Lifetime:
    marks = bench.new_marks()
    waited = bench.job_run(bench.new_name("start"), marks.command("ran"), "--wait_job_finish", route=route)
    last = marks.times("ran", 2)[-1]
    bench.settle()
    return Lifetime(last - waited.began, waited.ended - last)


def _run_the_name_again(bench: Bench) -> Row:
    name, marks = bench.new_name("again"), bench.new_marks()
    bench.job_run(name, "true", "--wait_job_finish", route="services")
    again = bench.job_run(name, marks.command("ran"), "--wait_job_finish", route="services")
    start = marks.times("ran", 2)[-1] - again.began
    bench.settle()
    work = "The same name straight away: command to first instruction"
    return Row(work, spread([start]), target="works", result=verdict("SUCCEEDED" in again.output))
