"""`map` against the same work with shards, its growth with the files, and the gap between two chained jobs."""

import subprocess
import sys
import time
from collections.abc import Iterator

from tests.support import hadoop

from .bench import TASK_MEMORY_MB, Bench
from .data import store_files
from .master import peak_mib
from .report import Row, capped, within
from .timing import LIMIT_SECONDS, Words, interleaved, running, seconds

_SMALL = "--code", "", "--memory", f"{TASK_MEMORY_MB}Mi"
_COUNT_EACH = 'for file in {}; do wc -c < "$file" > "$SUBMARINE_OUTPUT_DIR/${{file##*/}}"; done'


def measure_map(bench: Bench) -> Iterator[Row]:
    source = store_files(bench, 2000, 2000)
    mapped: Words = ["map", "--parallel", "2", "--batch-size", "100", source, _COUNT_EACH.format("%files%")]
    sharded: Words = ["submit", "plain", "--workers", "2", "--data-shard", f"{source}:in", _COUNT_EACH.format("in/*")]
    contenders = {
        kind: lambda words=words: bench.submarine(*words, "--name", bench.new_name("count"), *_SMALL, "--wait")
        for kind, words in (("map", mapped), ("shards", sharded))
    }
    ours, peer = map(seconds, interleaved(bench.rounds, contenders).values())
    yield within("`map` of 2,000 small files, in batches of 100", ours, "`--data-shard`", peer, 1.5)


def measure_large_map(bench: Bench) -> Iterator[Row]:
    few, many = (_watched_map(bench, count) for count in (10_000, 100_000))
    yield within("`map` of 100,000 empty files: time for each", [many[0]], "10,000", [few[0]], 1, "ms")
    yield capped("`map` of 100,000 files: the master's peak RSS", [many[1]], 150, "MiB")


def measure_chain(bench: Bench) -> Iterator[Row]:
    marks, name = bench.new_marks(), bench.new_name("step")
    with marks.gate() as gate:
        bench.submarine("run", "--detach", "--name", name, *_SMALL, f"{gate}; {marks.command('ended')}")
        for _ in range(bench.rounds):
            before, name = name, bench.new_name("step")
            command = f"{marks.command('began')}; sleep 2; {marks.command('ended')}"
            bench.submarine("run", "--detach", "--name", name, *_SMALL, "--after", before, command)
        time.sleep(5)
    gaps = zip(marks.times("began", bench.rounds), marks.times("ended", bench.rounds + 1), strict=False)
    yield capped("A job's last instruction to the first of the one after it", [a - b for a, b in gaps], 5, "s")
    bench.settle()


def _watched_map(bench: Bench, count: int) -> tuple[float, float]:
    """The milliseconds for each file, and the master's peak RSS."""
    source, name = store_files(bench, count, 0, sparse=True), bench.new_name("many")
    command = "wc -c %files% > $SUBMARINE_OUTPUT_DIR/$SUBMARINE_BATCH"
    words = ["map", "--name", name, *_SMALL, "--parallel", "2", "--batch-size", "1000", "--wait", source, command]
    began, peak = time.monotonic(), 0.0
    with running([sys.executable, "-m", "submarine_py", *words], bench.environment(), subprocess.PIPE) as client:
        client.stdout.readline()
        master = hadoop.process_of(bench.application(name), "--master")
        while client.poll() is None and time.monotonic() < began + LIMIT_SECONDS:
            peak = max(peak, peak_mib(master.pid))
            time.sleep(0.2)
        if client.poll() != 0:
            raise RuntimeError(f"The map of {count} files did not succeed.")
    milliseconds = (time.monotonic() - began) / count * 1000
    bench.hdfs.delete(source)
    return milliseconds, peak
