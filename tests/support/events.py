"""Writing TensorBoard's event files in a task, and reading them back through its API."""

import contextlib

import requests

from .user import until

WRITER = """
import os, sys
from tensorboard.summary import Writer

writer = Writer(os.environ["SUBMARINE_OUTPUT_DIR"])
for step, value in enumerate(sys.stdin):
    writer.add_scalar("loss", float(value), step)
    writer.flush()
writer.close()
"""
OFTEN = ("--conf", "submarine.outputs.interval-seconds=0.5")


def scalars(url):
    """Returns each run's values of `loss`, or nothing while TensorBoard is starting."""
    with contextlib.suppress(requests.ConnectionError):
        tags = requests.get(f"{url}data/plugin/scalars/tags", timeout=60).json()
        ask = f"{url}data/plugin/scalars/scalars"
        return {
            run: [point[2] for point in requests.get(ask, params={"run": run, "tag": "loss"}, timeout=60).json()]
            for run in tags
        }
    return {}


def await_scalars(url, expected):
    until(lambda: scalars(url).items() >= expected.items(), f"TensorBoard to show {expected}", seconds=200)
    return scalars(url)


def tensorboard_url(user, name):
    return until(lambda: user.run("get", name).code == 0 and user.get(name)["tensorboard"], "TensorBoard's address")
