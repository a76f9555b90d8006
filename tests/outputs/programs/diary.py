"""What the training scripts tell the test that kills them."""

import os
import time
from pathlib import Path

OUTPUTS, SPOT = os.environ["SUBMARINE_OUTPUT_DIR"], Path(os.environ["SPOT"])


def note(*words):
    with open(SPOT / "diary", "a") as diary:
        diary.write(" ".join(map(str, [time.time(), os.environ["RANK"], *words])) + "\n")


def note_start(step):
    note("loaded", step, os.getpid())
