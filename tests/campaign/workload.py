"""A job of a seeded shape, and the evidence that its tasks leave."""

import json
import random
from pathlib import Path
from typing import NamedTuple

from submarine_py import EndRule, Job, Localization, Resources, Role

from . import trainer

SMALL = Resources(memory_mb=256)
CHIEF = "master-0"
SERVER = "ps-0"


class Entry(NamedTuple):
    what: str
    task: str
    attempt: int
    pid: int


class Workload:
    def __init__(self, name: str, evidence: Path, dice: random.Random, *, fewest_tasks: int, held: bool) -> None:
        self.name, self.evidence, self.held = name, evidence, held
        workers = dice.randint(fewest_tasks - 1, 2)
        self.awaited = [CHIEF, *(f"worker-{index}" for index in range(workers))]
        self.tasks = self.awaited + [SERVER] * (workers == 1 and dice.random() < 0.5)
        self.retries = int(dice.random() < 0.25)
        self.orders = {task: _orders(task, dice) for task in self.tasks}
        if dice.random() < 0.15:
            self.orders[dice.choice(self.awaited)]["exit_code"] = 3
        evidence.mkdir(parents=True)
        (evidence / "diary").touch()
        (evidence / "payload").write_bytes(trainer.sealed(dice.randbytes(2_000_000)))
        if held:
            (evidence / "hold").touch()

    def job(self) -> Job:
        command = "exec python3 -IS trainer.py"
        roles = [Role(name="master", command=command, resources=SMALL)]
        if workers := len(self.awaited) - 1:
            roles.append(Role(name="worker", replicas=workers, command=command, resources=SMALL))
        if SERVER in self.tasks:
            roles.append(Role(name="ps", command=command, resources=SMALL, end_rule=EndRule.SERVED))
        return Job(
            name=self.name,
            roles=roles,
            retries=self.retries,
            env={"EVIDENCE": str(self.evidence), "ORDERS": json.dumps(self.orders)},
            files=[Localization(trainer.__file__), Localization(str(self.evidence / "payload"))],
        )

    def release(self) -> None:
        (self.evidence / "hold").unlink(missing_ok=True)

    def diary(self, what: str) -> list[Entry]:
        lines = (line.split() for line in (self.evidence / "diary").read_text().splitlines())
        return [Entry(kind, task, int(attempt), int(pid)) for kind, task, attempt, pid in lines if kind == what]


def _orders(task: str, dice: random.Random) -> dict:
    return {
        "steps": 1000 if task == SERVER else dice.randint(1, 3),
        "exit_code": 0,
        "exits_0_at_sigterm": dice.random() < 0.4,
        "bytes_before_stall": dice.randrange(trainer.CHECKPOINT_BYTES),
        # A framework may compute, or wait for its GPU, in the middle of a file.
        "stall_seconds": dice.choice([0.05, 0.3, 0.3, 1.6]),
    }
