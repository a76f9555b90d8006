"""A job of a seeded shape, and the evidence that its tasks leave."""

import json
import random
from pathlib import Path
from typing import NamedTuple

from submarine_py import Data, EndRule, Job, Localization, Resources, Role, Sweep

from . import trainer

SMALL = Resources(memory_mb=256)
CHIEF = "master-0"
SERVER = "ps-0"
GANG, ELASTIC, SWEEP = "gang", "elastic", "sweep"
LARGEST_SIZE = 4
_DATA_FILES = 12


class Shape(NamedTuple):
    """What a fault needs of its job. The seed chooses the rest."""

    kinds: tuple[str, ...] = (GANG, GANG, GANG, ELASTIC)
    fewest_tasks: int = 1
    moment: str | None = None
    retry_chance: float = 0.4
    needs_our_master: bool = False
    queue: str | None = None


class Entry(NamedTuple):
    what: str
    name: str
    """A task's, or trial-N."""
    attempt: int
    container: str
    pid: int
    time: float
    size: int = 0
    data: dict[str, str] | None = None
    model: str = ""
    metrics: dict[str, int] | None = None


class Workload:
    def __init__(self, name: str, evidence: Path, dice: random.Random, shape: Shape, *, held: bool) -> None:
        self.name, self.evidence, self.held, self._queue = name, evidence, held, shape.queue
        self.kind = dice.choice(shape.kinds)
        self.retries = int(dice.random() < shape.retry_chance)
        has_data = shape.moment == "fetching" or dice.random() < 0.15
        self.data = {
            f"part-{n}": dice.randbytes(50_000 + dice.randrange(50_000)) for n in range(_DATA_FILES * has_data)
        }
        self.data_source = ""
        self.is_sharded = has_data and self.kind != SWEEP and dice.random() < 0.5
        self.parameters: list[int] = []
        """A sweep's, one for each trial."""
        if self.kind == SWEEP:
            self._shape_sweep(dice)
        else:
            self._shape_gang(dice, max(shape.fewest_tasks, 1 + (self.kind == ELASTIC)))
        if dice.random() < 0.15:
            self.orders[dice.choice(self.awaited)]["exit_code"] = 3
        evidence.mkdir(parents=True)
        (evidence / "diary").touch()
        (evidence / "payload").write_bytes(trainer.sealed(dice.randbytes(1_000_000)))
        if held:
            (evidence / "hold").touch()

    def _shape_gang(self, dice: random.Random, fewest_tasks: int) -> None:
        every = [CHIEF, *(f"worker-{index}" for index in range(LARGEST_SIZE - 1))]
        self.awaited = every[: dice.randint(fewest_tasks, 3)]
        has_server = len(self.awaited) == 2 and self.kind == GANG and not self.data and dice.random() < 0.5
        self.tasks = self.awaited + [SERVER] * has_server
        self.orders = {task: _orders(dice, steps=dice.randint(1, 3)) for task in every}
        self.orders[SERVER] = _orders(dice, steps=1000)

    def _shape_sweep(self, dice: random.Random) -> None:
        self.tasks = [f"worker-{index}" for index in range(dice.randint(1, 3))]
        self.parameters = dice.sample(range(1000), len(self.tasks) + dice.randint(1, 3))
        self.awaited = [f"trial-{number}" for number in range(1, len(self.parameters) + 1)]
        # Only the last is held, so that a fault finds trials that have their results.
        self.orders = {name: _orders(dice, dice.randint(0, 1), name == self.awaited[-1]) for name in self.awaited}

    @property
    def may_restart(self) -> bool:
        return bool(self.retries) or self.kind == ELASTIC

    @property
    def fails_by_itself(self) -> bool:
        return any(orders["exit_code"] for orders in self.orders.values())

    def job(self) -> Job:
        return Job(
            name=self.name,
            roles=self._roles(),
            queue=self._queue,
            retries=self.retries,
            min_workers=1 if self.kind == ELASTIC else None,
            sweep=Sweep.grid({"x": self.parameters}) if self.kind == SWEEP else None,
            env={"EVIDENCE": str(self.evidence), "ORDERS": json.dumps(self.orders)},
            files=[Localization(trainer.__file__), Localization(str(self.evidence / "payload"))],
            data=[Data(self.data_source, trainer.DATA_FOLDER, self.is_sharded)] if self.data else [],
        )

    def _roles(self) -> list[Role]:
        command = "exec python3 -IS trainer.py"
        if self.kind == SWEEP:
            return [Role(name="worker", replicas=len(self.tasks), command=f"{command} %x%", resources=SMALL)]
        roles = [Role(name="master", command=command, resources=SMALL)]
        if workers := len(self.awaited) - 1:
            roles.append(Role(name="worker", replicas=workers, command=command, resources=SMALL))
        if SERVER in self.tasks:
            roles.append(Role(name="ps", command=command, resources=SMALL, end_rule=EndRule.SERVED))
        return roles

    def release(self) -> None:
        (self.evidence / "hold").unlink(missing_ok=True)

    def diary(self, what: str, name: str | None = None) -> list[Entry]:
        # What follows the last newline is still being written.
        entries = (Entry(**json.loads(line)) for line in (self.evidence / "diary").read_text().split("\n")[:-1])
        return [entry for entry in entries if entry.what == what and name in (None, entry.name)]


def _orders(dice: random.Random, steps: int, may_be_held: bool = True) -> dict:
    return {
        "steps": steps,
        "may_be_held": may_be_held,
        "exit_code": 0,
        "exits_0_at_sigterm": dice.random() < 0.4,
        "bytes_before_stall": dice.randrange(trainer.CHECKPOINT_BYTES),
        # A framework may compute, or wait for its GPU, in the middle of a file.
        "stall_seconds": dice.choice([0.05, 0.3, 0.3, 1.6]),
    }
