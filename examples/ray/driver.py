"""Gives each of the cluster's workers a part of a sum."""

import os

import ray


@ray.remote(num_cpus=1)
class Adder:
    def part(self, numbers: range) -> tuple[str, int]:
        return f"{os.environ['SUBMARINE_JOB']}/{os.environ['SUBMARINE_INDEX']}", sum(numbers)


ray.init()
cores = int(ray.cluster_resources()["CPU"])
# An actor keeps its core, so together they fill the cluster.
adders = [Adder.remote() for _ in range(cores)]
names, sums = zip(*ray.get([adder.part.remote(range(n, 1001, cores)) for n, adder in enumerate(adders)]), strict=True)
print(f"sum {sum(sums)} from {' '.join(sorted(set(names)))} on {cores} cores")
