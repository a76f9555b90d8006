"""Fetching data into tasks, and the `data` commands, against Hadoop's own client and curl."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from .bench import TASK_MEMORY_MB, Bench
from .peers import CURL
from .report import Row, capped, faster, spread, within
from .timing import interleaved, seconds

_MIB, _GIB = 2**20, 2**30
_THREADS = (2, 8)


def measure_fetch(bench: Bench) -> Iterator[Row]:
    _job(bench)
    for what, count, size in (("2 GiB in 64 files", 64, 32 * _MIB), ("5,000 files of 20 KB", 5000, 20_000)):
        source = store_files(bench, count, size)
        contenders = {threads: lambda t=threads, s=source: _hadoop_get(bench, s, t) for threads in _THREADS}
        contenders |= {"none": lambda: _job(bench)[0], "ours": lambda s=source: _job(bench, "--data", s)[0]}
        contenders |= {"curl": lambda s=source, n=count: _curl(bench, s, n)}
        times = interleaved(bench.rounds, contenders)
        added = [one - other for one, other in zip(times["ours"], times["none"], strict=True)]
        best = min(_THREADS, key=lambda threads, times=times: median(times[threads]))
        yield within(f"`--data` of {what}", added, f"`hdfs dfs -get -t {best}`", times[best], 1)
        row = within(f"`--data` of {what}", added, "8 `curl` transfers at once", times["curl"], 1.3)
        yield row if size > _MIB else row._replace(target="", result="")
        bench.hdfs.delete(source)


def measure_commands(bench: Bench) -> Iterator[Row]:
    folder, large, back = store_files(bench, 100, 1), _files(bench, 1, _GIB) / "0", bench.scratch / "back"
    stored, copy = f"{folder}-large", f"{folder}-copy"
    bench.submarine("data", "put", large, stored)

    def afresh(*words: str | Path) -> float:
        timing = bench.submarine(*words) if words[0] == "data" else bench.run("hadoop", "fs", *words)
        bench.hdfs.delete(copy)
        back.unlink(missing_ok=True)
        bench.flush_disk()
        return timing.seconds

    lists = {
        "ours": lambda: bench.submarine("data", "ls", folder),
        "peer": lambda: bench.run("hadoop", "fs", "-ls", folder),
    }
    listed = interleaved(bench.rounds, lists)
    yield faster("`data ls` of 100 files", seconds(listed["ours"]), "`hdfs dfs -ls`", seconds(listed["peer"]), 4)
    for verb, paths in (("put", (large, copy)), ("get", (stored, back))):
        both = {first: lambda w=(*first, *paths): afresh(*w) for first in (("data", verb), (f"-{verb}",))}
        ours, peer = interleaved(bench.rounds, both).values()
        yield within(f"`data {verb}` of 1 GiB", ours, f"`hdfs dfs -{verb}`", peer, 1)
    bench.hdfs.delete(stored)


def measure_scale(bench: Bench) -> Iterator[Row]:
    if shutil.disk_usage(bench.cluster.folder).free < 25 * _GIB:
        raise RuntimeError(f"This section needs 25 GiB free in {bench.cluster.folder}.")
    _job(bench)
    (bare, at_rest), source = _job(bench), store_files(bench, 10, _GIB, sparse=True)
    took, peak = _job(bench, "--data", source)
    bench.hdfs.delete(source)
    yield capped(
        f"What fetching 10 GiB, in {took - bare:.0f} s, adds to the agent's peak RSS", [peak - at_rest], 60, "MiB"
    )
    per_file, folder = {}, f"/user/{bench.user}/{bench.new_name('many')}"
    bench.run("hadoop", "fs", "-mkdir", folder)
    for start, count in ((0, 10_000), (10_000, 100_000)):
        batches = [[f"{folder}/{n}" for n in range(first, first + 5000)] for first in range(start, count, 5000)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda paths: bench.run("hadoop", "fs", "-touchz", *paths), batches))
        took, peak = _job(bench, "--data", folder)
        per_file[count] = [(took - bare) / count * 1000]
    bench.hdfs.delete(folder)
    yield within("`--data` of 100,000 empty files, for each 1,000", per_file[100_000], "10,000", per_file[10_000], 1)
    yield Row("What those add to the agent's peak RSS, for each 1,000", spread([(peak - at_rest) / 100], "MiB"))


def _job(bench: Bench, *flags: str) -> tuple[float, float]:
    """The seconds from the command to the task's first instruction, and the agent's peak RSS until then."""
    note = bench.scratch / bench.new_name("note")
    command = f"date +%s.%N > {note}; grep VmHWM /proc/$PPID/status >> {note}"
    words = [
        "--name",
        bench.new_name("data"),
        "--memory",
        f"{TASK_MEMORY_MB}Mi",
        "--conf",
        "submarine.yarn.submit=direct",
    ]
    timing = bench.submarine("submit", "tf", *words, "--wait", *flags, command)
    # The node deletes the job's copy in the background.
    time.sleep(1)
    bench.flush_disk()
    bench.settle()
    began, kibibytes = re.findall(r"[\d.]+", note.read_text())
    return float(began) - timing.began, int(kibibytes) / 1024


def _hadoop_get(bench: Bench, source: str, threads: int) -> float:
    return _into_new_folder(bench, "hadoop", "fs", "-get", "-t", str(threads), source)


def _curl(bench: Bench, source: str, count: int) -> float:
    urls = f"{bench.cluster.namenode_url}/webhdfs/v1{source}/[0-{count - 1}]?op=OPEN&user.name={bench.user}"
    parallel = ("--location", "--parallel", "--parallel-immediate", "--parallel-max", "8")
    return _into_new_folder(bench, *CURL, *parallel, urls, "--output", "#1", "--output-dir")


def _into_new_folder(bench: Bench, *words: str) -> float:
    (folder := bench.scratch / "fetched").mkdir()
    timing = bench.run(*words, folder)
    shutil.rmtree(folder)
    bench.flush_disk()
    return timing.seconds


def _files(bench: Bench, count: int, size: int, sparse: bool = False) -> Path:
    (folder := bench.scratch / bench.new_name("files")).mkdir()
    block = os.urandom(min(size, _MIB))
    for number in range(count):
        with open(folder / str(number), "wb") as file:
            file.truncate(size) if sparse else file.writelines([block] * (size // len(block)))
    return folder


def store_files(bench: Bench, count: int, size: int, sparse: bool = False) -> str:
    folder = _files(bench, count, size, sparse)
    bench.submarine("data", "put", folder)
    shutil.rmtree(folder)
    bench.flush_disk()
    return f"/user/{bench.user}/{folder.name}"
