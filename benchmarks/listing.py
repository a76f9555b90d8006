"""`list` of many finished jobs, against `list` of a few."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from submarine_py.common.files.filesystem import content_of
from submarine_py.common.protocol.formats import STATE_FILE, record_file

from .bench import Bench
from .peers import CURL
from .report import Row, spread, verdict, within
from .timing import interleaved, seconds

_FEW, _MANY = 10, 1000
# The client trusts the time of a job's folder only once it is this old.
_SETTLED_SECONDS = 2


def measure(bench: Bench) -> Iterator[Row]:
    users = {count: _user_with_copies(bench, count) for count in (_FEW, _MANY)}
    time.sleep(_SETTLED_SECONDS)
    lists = {count: partial(bench.submarine, "list", user=user) for count, user in users.items()}
    first = {count: run() for count, run in lists.items()}
    results = interleaved(bench.rounds, lists)
    if any(timing.output.count("SUCCEEDED") != count for count in results for timing in results[count]):
        raise RuntimeError("`list` did not show every job as succeeded.")
    yield within(
        "`list` of 1,000 finished jobs, the first time",
        [first[_MANY].seconds],
        "`list` of 10",
        seconds(results[_FEW]),
        5,
    )
    yield Row("The same requests by `curl`, 8 at once", spread([_read_with_curl(bench, users[_MANY])]))
    yield within("`list` of 1,000, after that", seconds(results[_MANY]), "`list` of 10", seconds(results[_FEW]), 2)
    few, many = (len(re.findall("^GET ", run("--verbose").output, re.MULTILINE)) for run in lists.values())
    yield Row("Its requests", str(many), f"`list` of 10: {few}", "", "none for each job", verdict(0 < many <= few))


def _read_with_curl(bench: Bench, user: str) -> float:
    """What HDFS alone takes to list each job's folder, and to give its record and its state."""
    job = f"{bench.cluster.namenode_url}/webhdfs/v1/user/{user}/submarine/jobs/copy-[0-{_MANY - 1}]"
    asked = ["?op=LISTSTATUS", *(f"/{path}?op=OPEN" for path in _stored_files(bench))]
    urls = [f"{job}{each}&user.name={user}" for each in asked]
    return bench.run(*CURL, "--location", "--parallel", "--parallel-immediate", "--parallel-max", "8", *urls).seconds


def _stored_files(bench: Bench) -> list[str]:
    runs = bench.hdfs.list(f"/user/{bench.user}/submarine/jobs/{bench.finished_job}/runs")
    return [record_file(1), f"runs/{runs[0].name}/{STATE_FILE}"]


def _user_with_copies(bench: Bench, count: int) -> str:
    """Their jobs have the record and the state of one that really ran."""
    original = f"/user/{bench.user}/submarine/jobs/{bench.finished_job}"
    stored = {path: b"".join(bench.hdfs.read(f"{original}/{path}")) for path in _stored_files(bench)}
    user = bench.new_user()
    hdfs, old_name = bench.hdfs_of(user), bench.finished_job.encode()

    def copy(name: str) -> None:
        for path, data in stored.items():
            hdfs.write(f"/user/{user}/submarine/jobs/{name}/{path}", content_of(data.replace(old_name, name.encode())))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(copy, [f"copy-{number}" for number in range(count)]))
    return user
