"""Runs the chosen sections, and prints their table on stdout."""

import argparse
import contextlib
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.cluster import Cluster, Variation

from . import (
    agent,
    crash,
    data,
    edit_and_run,
    environments,
    listing,
    master,
    pipelines,
    pools,
    reading,
    rendezvous,
    report,
    search,
    snapshots,
    start,
    submit,
    training,
    upload,
    waste,
)
from .bench import Bench
from .report import Row

SECTIONS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "reading": reading.measure,
    "submit": submit.measure,
    "start": start.measure,
    "heartbeat": start.measure_at_default_heartbeat,
    "skein": start.measure_against_skein,
    "master": master.measure,
    "crash": crash.measure,
    "replace": crash.measure_replacement,
    "upload": upload.measure,
    "huge": upload.measure_huge,
    "snapshots": snapshots.measure,
    "fetch": data.measure_fetch,
    "data": data.measure_commands,
    "much-data": data.measure_scale,
    "run": edit_and_run.measure,
    "environments": environments.measure,
    "sweep": pools.measure_sweep,
    "search": search.measure_early_stopping,
    "busy": search.measure_busy_workers,
    "executor": pools.measure_executor,
    "many-trials": pools.measure_many_trials,
    "map": pipelines.measure_map,
    "large-map": pipelines.measure_large_map,
    "chain": pipelines.measure_chain,
    "listing": listing.measure,
    "agent": agent.measure,
    "waste": waste.measure,
    "training": training.measure,
    "rendezvous": rendezvous.measure,
}
# The test cluster tunes the master's JVM, which a stock site does not. Java 17 needs this much.
_STOCK_MASTER = {report.MASTER_OPTIONS: "--add-opens=java.base/java.lang=ALL-UNNAMED"}


def main() -> int:
    arguments = _parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rows: list[Row] = []
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="submarine-bench-")))
        if arguments.cluster:
            cluster = Cluster.load(arguments.cluster)
        else:
            cluster = Cluster.start(scratch / "cluster", Variation(settings=_STOCK_MASTER))
            stack.callback(cluster.stop)
        conditions = report.conditions(cluster)
        bench = Bench(cluster, scratch, arguments.rounds)
        stack.callback(bench.clean_up)
        with contextlib.suppress(KeyboardInterrupt):
            for name in arguments.sections or SECTIONS:
                _run_section(name, bench, rows)
        print(f"{report.table(rows)}\n\n{conditions}", flush=True)
    return int(any(row.result == report.FAILED for row in rows))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description="Time submarine against its peers.")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}. Default: all.")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="Default: 5.")
    parser.add_argument("--cluster", type=Path, metavar="DIR", help="Use this running test cluster, and leave it up.")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]}. Choose from {', '.join(SECTIONS)}.")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more.")
    return arguments


def _run_section(name: str, bench: Bench, rows: list[Row]) -> None:
    began = time.monotonic()
    try:
        bench.settle()
        for row in SECTIONS[name](bench):
            rows.append(row)
            print(report.line(row), file=sys.stderr)
    except Exception:
        traceback.print_exc()
        rows.append(Row(f"The section `{name}`", result=report.FAILED))
    print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
