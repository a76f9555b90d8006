"""A client in a process of its own, to be killed. It reads its options and its job from standard input."""

import pickle
import sys

from submarine_py import Client, Job

if __name__ == "__main__":
    options, job = pickle.load(sys.stdin.buffer)
    client = Client(**options)
    # Imports the rest, so that a kill falls in the submit's work.
    client.dry_run(Job(name=job.name, roles=job.roles))
    print(flush=True)
    client.wait(client.submit(job), timeout=600)
