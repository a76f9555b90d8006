"""Real frameworks on two workers on YARN, killed and stopped at random moments. Half of those are within a save."""

import os
import random
import shutil
import time
from pathlib import Path

import psutil
import pytest

from tests.support.parts import conda_env
from tests.support.user import User, unique, until

pytestmark = [pytest.mark.variation, pytest.mark.timeout(2400)]
KILLS, STOPS = 20, 5
INTERVAL = 5
# The promised time, and some for the upload on a busy machine.
LATEST_SECONDS = 2 * INTERVAL + 5


class Training:
    def __init__(self, user, script):
        shutil.copytree(Path(__file__).with_name("programs"), user.folder / "project")
        self.user, self.script, self.name, self.chance = user, script, unique("real"), random.Random(script)
        self.starts = self.within_a_save = self.due = 0

    def notes(self, kind):
        diary = self.user.folder / "diary"
        lines = [line.split() for line in diary.read_text().splitlines()] if diary.exists() else []
        return [(float(when), *words) for when, _, what, *words in lines if what == kind]

    def submit(self, *flags):
        variables = {"PATH": f"{conda_env('engines')}/bin:/usr/bin:/bin", "HF_HUB_OFFLINE": 1, "SPOT": self.user.folder}
        flags += tuple(f"--env={name}={value}" for name, value in variables.items())
        flags += ("--name", self.name, "--code", "project", "--framework", "pytorch", "--workers", 2, "--memory", "3Gi")
        flags += ("--conf", f"submarine.outputs.interval-seconds={INTERVAL}", "--retry", KILLS, "--detach")
        self.user.run("run", *flags, "--", "python", self.script).ok()

    def await_start(self):
        """Returns the ranks' processes. A rank that cannot load its checkpoint would begin once more."""
        self.starts += 1
        until(lambda: len(self.notes("loaded")) >= 2 * self.starts, "both ranks to load a checkpoint", 240)
        assert len(self.notes("began")) == 2 * self.starts, self.user.run("get", self.name, "-e").out
        (_, step, first), (_, other, second) = self.notes("loaded")[-2:]
        assert self.due <= int(step) == int(other)
        return [psutil.Process(int(pid)) for pid in (first, second)]

    def await_moment(self):
        time.sleep(self.chance.uniform(0, 9))
        if self.chance.random() < 0.5:
            count, deadline = len(self.notes("saving")), time.monotonic() + 120
            while len(self.notes("saving")) == count:
                assert time.monotonic() < deadline
                time.sleep(0.002)
            time.sleep(self.chance.uniform(0, 0.03))

    def note_end(self):
        began = self.notes("began")[-1][0]
        saving, saved = ([note for note in self.notes(kind) if note[0] > began] for kind in ("saving", "saved"))
        self.within_a_save += len(saving) > len(saved)
        self.due = max([self.due, *(int(step) for when, step in saved if when < time.time() - LATEST_SECONDS)])


@pytest.mark.parametrize("script", ["trainer.py", "lightning_module.py", "distributed_checkpoint.py"])
def test_every_restart_loads_a_checkpoint(cluster, tmp_path, script):
    alice = User(tmp_path, cluster.environment())
    job = Training(alice, script)
    job.submit()
    try:
        for _ in range(KILLS):
            rank = job.chance.choice(job.await_start())
            agent = next(each for each in rank.parents() if "__submarine_agent" in " ".join(each.cmdline()))
            job.await_moment()
            job.chance.choice([rank, agent]).kill()
            job.note_end()
        for _ in range(STOPS):
            job.await_start()
            job.await_moment()
            job.note_end()
            alice.run("stop", job.name).ok()
            job.submit("--resume")
        job.await_start()
    finally:
        alice.run("stop", job.name)
    steps = [int(step) for _, step, _ in job.notes("loaded")[::2]]
    print(f"{script}: {job.within_a_save} of {KILLS + STOPS} ends came within a save. The starts loaded {steps}.")
    assert steps == sorted(steps) and steps[-1] > 0
    if script == "lightning_module.py":
        _, path, exists = max(job.notes("best")[-2:], key=lambda note: note[2])
        assert (os.path.basename(path), exists) == ("epoch=0.ckpt", "True")
        alice.run("download", job.name, "got").ok()
        assert os.listdir(tmp_path / "got/best") == ["epoch=0.ckpt"]
