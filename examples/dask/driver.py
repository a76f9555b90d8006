"""Gives each of the cluster's workers a part of a sum."""

import os

from distributed import Client


def part(numbers: range) -> tuple[str, int]:
    return f"{os.environ['SUBMARINE_JOB']}/{os.environ['SUBMARINE_INDEX']}", sum(numbers)


with Client() as client:
    threads = client.nthreads()
    parts = [client.submit(part, range(n, 1001, len(threads)), workers=[worker]) for n, worker in enumerate(threads)]
    names, sums = zip(*client.gather(parts), strict=True)
print(f"sum {sum(sums)} from {' '.join(sorted(names))} on {sum(threads.values())} cores")
