"""`list` of many finished jobs, against `list` of a few."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from submarine_py.common.files.filesystem import content_of
from submarine_py.common.protocol.formats import STATE_FILE, record_file

from .bench import Bench
from .report import Row, spread, verdict, within
from .timing import interleaved, seconds

_FEW, _MANY, _UNINDEXED = 10, 1000, 32
# The client trusts the time of a job's folder only once it is this old.
_SETTLED_SECONDS = 2


def measure(bench: Bench) -> Iterator[Row]:
    users = {count: bench.new_user() for count in (_FEW, _MANY)}
    _add_copies(bench, users[_FEW], range(_FEW))
    _add_copies(bench, users[_MANY], range(_MANY - _UNINDEXED))
    lists = {count: partial(bench.submarine, "list", user=user) for count, user in users.items()}
    with_no_index = lists[_MANY]()
    # Submits keep the index as this `list` has left it, but for the runs since the last one that did so.
    bench.submarine("list", "--runs", user=users[_MANY])
    _add_copies(bench, users[_MANY], range(_MANY - _UNINDEXED, _MANY))
    first, first_of_runs = lists[_MANY](), bench.submarine("list", "--runs", user=users[_MANY])
    results = interleaved(bench.rounds, lists)
    if any(timing.output.count("SUCCEEDED") != count for count in results for timing in results[count]):
        raise RuntimeError("`list` did not show every job as succeeded.")
    for work, timing in (("`list`", first), ("`list --runs`", first_of_runs)):
        work = f"A first {work} of 1,000 runs, with the most that submits leave out of the index"
        yield within(work, [timing.seconds], "`list` of 10", seconds(results[_FEW]), 5)
    yield Row("A first `list` with no index at all, as after the upgrade", spread([with_no_index.seconds]))
    yield within("`list` of 1,000, after that", seconds(results[_MANY]), "`list` of 10", seconds(results[_FEW]), 2)
    few, many = (len(re.findall("^GET ", run("--verbose").output, re.MULTILINE)) for run in lists.values())
    yield Row("Its requests", str(many), f"`list` of 10: {few}", "", "none for each job", verdict(0 < many <= few))


def _stored_files(bench: Bench) -> list[str]:
    runs = bench.hdfs.list(f"/user/{bench.user}/submarine/jobs/{bench.finished_job}/runs")
    return [record_file(1), f"runs/{runs[0].name}/{STATE_FILE}"]


def _add_copies(bench: Bench, user: str, numbers: range) -> None:
    """Adds jobs that have the record and the state of one that really ran."""
    original = f"/user/{bench.user}/submarine/jobs/{bench.finished_job}"
    stored = {path: b"".join(bench.hdfs.read(f"{original}/{path}")) for path in _stored_files(bench)}
    hdfs, old_name = bench.hdfs_of(user), bench.finished_job.encode()

    def copy(name: str) -> None:
        for path, data in stored.items():
            hdfs.write(f"/user/{user}/submarine/jobs/{name}/{path}", content_of(data.replace(old_name, name.encode())))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(copy, [f"copy-{number}" for number in numbers]))
    time.sleep(_SETTLED_SECONDS)
