"""A job of a seeded shape, and the evidence that its tasks leave."""

import json
import random
import zipfile
from pathlib import Path
from typing import NamedTuple

import submarine_py
from submarine_py import Data, EndRule, Job, Localization, Mount, Resources, Role, Sweep

from . import trainer

SMALL = Resources(memory_mb=256)
CHIEF = "master-0"
SERVER = "ps-0"
GANG, ELASTIC, SWEEP, SEARCH, MAP = "gang", "elastic", "sweep", "search", "map"
LARGEST_SIZE = 4
_DATA_FILES = 12
_TRAIN = "python3 -IS trainer.py"
_LAUNCH_SCRIPT = f'set -e -o pipefail\necho starting\n{_TRAIN} "$@" | cat\necho done\n'
_COMMANDS = (f"exec {_TRAIN}", _TRAIN, "bash launch.sh")
_LOGS = (None, "{}.log", "logs/{}", "progress.{}.ckpt", "{}.safetensors")
# How many files each rank writes in a save, their size, and the weight of that choice.
_SAVES = {(1, 100_000): 12, (3, 30_000): 5, (25, 2000): 2, (1, 16_000_000): 1}


class Shape(NamedTuple):
    """What a fault needs of its job. The seed chooses the rest."""

    kinds: tuple[str, ...] = (GANG, GANG, GANG, ELASTIC)
    fewest_tasks: int = 1
    moment: str | None = None
    retry_chance: float = 0.4
    needs_our_master: bool = False
    queue: str | None = None
    has_follower: bool = False
    has_package: bool = False


class Entry(NamedTuple):
    what: str
    name: str
    """A task's, a trial's or an input file's."""
    attempt: int
    container: str
    pid: int
    start: str
    """It differs for each start of a command."""
    time: float
    step: int
    size: int
    data: dict[str, str] | None = None
    flaws: list[str] | None = None
    package: str = ""
    folder: str = ""
    model: str = ""
    is_at_stop: bool = False


class Workload:
    def __init__(self, name: str, evidence: Path, dice: random.Random, shape: Shape, *, held: bool) -> None:
        self.name, self.evidence, self.held, self.shape = name, evidence, held, shape
        self.kind = dice.choice(shape.kinds)
        self.has_trials, self.is_pool = self.kind in (SWEEP, SEARCH), self.kind in (SWEEP, SEARCH, MAP)
        self.retries = int(dice.random() < shape.retry_chance)
        self.has_data = self.kind != MAP and (shape.moment == "fetching" or dice.random() < 0.15)
        count = dice.randint(3, 6) if self.kind == MAP else _DATA_FILES * self.has_data
        self.data = {f"part-{n}": dice.randbytes(50_000 + dice.randrange(50_000)) for n in range(count)}
        self.data_source, self.image = "", None
        self.is_sharded = self.has_data and not self.is_pool and dice.random() < 0.5
        self.parameters: list[int] = []
        """A sweep's, one for each trial. Each is that trial's score too."""
        self.command, self.orders = dice.choice(_COMMANDS), _orders(dice)
        if self.is_pool:
            self._shape_pool(dice)
        else:
            self._shape_gang(dice, max(shape.fewest_tasks, 1 + (self.kind == ELASTIC)))
        if dice.random() < 0.15:
            self.orders["failing"] = dice.choice(self.awaited)
        self.package = f"1.{dice.randrange(10**9)}" * shape.has_package
        (evidence / "meetings").mkdir(parents=True)
        (evidence / "diary").touch()
        (evidence / "payload").write_bytes(trainer.sealed(dice.randbytes(200_000)))
        (evidence / "launch.sh").write_text(_LAUNCH_SCRIPT)
        if held:
            (evidence / "hold").touch()
        # A container may run as another user.
        for path in (evidence, *evidence.iterdir()):
            path.chmod(0o777 if path.is_dir() else 0o666)

    def _shape_gang(self, dice: random.Random, fewest_tasks: int) -> None:
        self.awaited = [CHIEF, "worker-0", "worker-1"][: dice.randint(fewest_tasks, 3)]
        has_server = len(self.awaited) == 2 and self.kind == GANG and not self.data and dice.random() < 0.3
        self.tasks = self.awaited + [SERVER] * has_server
        self.orders |= {"servers": int(has_server), "writes_settings": dice.random() < 0.4}
        self.orders["logdir"] = "events" * (dice.random() < 0.2)
        # The release that the campaign must fail on has no such field.
        self.orders["save_folder"] = "runs" * (dice.random() < 0.3 and hasattr(Job, "save"))

    def _shape_pool(self, dice: random.Random) -> None:
        self.tasks = [f"worker-{index}" for index in range(dice.randint(1, 3))]
        count = len(self.tasks) + dice.randint(1, 3) + 2 * (self.kind == SEARCH)
        self.parameters = dice.sample(range(1000), count * self.has_trials)
        self.awaited = [f"trial-{n}" for n in range(1, count + 1)] if self.has_trials else list(self.data)
        # Only the last is held, so that a fault finds trials that have their results.
        self.orders |= {"held": self.awaited[-1], "step_seconds": 0.6, "steps": 4 if self.kind == SEARCH else 1}

    @property
    def may_restart(self) -> bool:
        return bool(self.retries) or self.kind == ELASTIC

    @property
    def fails_by_itself(self) -> bool:
        return bool(self.orders["failing"])

    def job(self) -> Job:
        """It names a field only where it needs it, so that an earlier release can run the other kinds."""
        search = {"metric": "x", "goal": "min", "early_stop": "asha"} if self.kind == SEARCH else {}
        fields = {"sweep": Sweep.grid({"x": self.parameters}, **search)} if self.has_trials else {}
        fields |= {"map": submarine_py.FileMap(self.data_source)} if self.kind == MAP else {}
        fields |= {"packages": [self._write_wheel()], "key": self.package} if self.package else {}
        fields |= {"data": [Data(self.data_source, trainer.DATA_FOLDER, self.is_sharded)]} if self.has_data else {}
        fields |= {"save": [self.orders["save_folder"]]} if self.orders["save_folder"] else {}
        fields |= {"logdir": self.orders["logdir"]} if self.orders["logdir"] else {}
        least = 1 if self.kind == ELASTIC else None
        return self._job(self.name, self._roles(), retries=self.retries, min_workers=least, **fields)

    def follower(self) -> Job:
        data = [Data(f"job:{self.name}", trainer.DATA_FOLDER)]
        return self._job(f"{self.evidence.name}-next", [self._role("follower", _TRAIN)], data=data)

    def _job(self, name: str, roles: list[Role], **fields: object) -> Job:
        files = [trainer.__file__, self.evidence / "payload", self.evidence / "launch.sh"]
        env = {"EVIDENCE": str(self.evidence), "ORDERS": json.dumps(self.orders)}
        sent = [Localization(str(each)) for each in files]
        return Job(name=name, roles=roles, queue=self.shape.queue, env=env, files=sent, **fields)

    def _role(self, name: str, command: str, **fields: object) -> Role:
        mounts = [Mount(str(self.evidence), str(self.evidence), writable=True)] if self.image else []
        return Role(name=name, command=command, resources=SMALL, image=self.image, mounts=mounts, **fields)

    def _roles(self) -> list[Role]:
        command = "export PACKAGE=$(python3 -m own); " * bool(self.package) + self.command
        if self.is_pool:
            return [self._role("worker", f"{command} %{'x' if self.has_trials else 'file'}%", replicas=len(self.tasks))]
        roles = [self._role("master", command)]
        if workers := len(self.awaited) - 1:
            roles.append(self._role("worker", command, replicas=workers))
        if SERVER in self.tasks:
            roles.append(self._role("ps", command, end_rule=EndRule.SERVED))
        return roles

    def _write_wheel(self) -> str:
        """A package that no job has had, so that the submit must build a layer."""
        path, info = self.evidence / f"own-{self.package}-py3-none-any.whl", f"own-{self.package}.dist-info"
        files = {
            "own.py": f"print({self.package!r})",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: own\nVersion: {self.package}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
        if not path.exists():
            with zipfile.ZipFile(path, "w") as wheel:
                for name, text in files.items():
                    wheel.writestr(name, text)
        return f"own @ {path.as_uri()}"

    def without_save_folder(self, files: dict) -> dict:
        """The checks name a file in the same way, whichever output folder it was written to."""
        folder = self.orders["save_folder"]
        return {path.removeprefix(f"{folder}/"): content for path, content in files.items()}

    def release(self) -> None:
        (self.evidence / "hold").unlink(missing_ok=True)

    def diary(self, what: str, name: str | None = None) -> list[Entry]:
        # What follows the last newline is still being written.
        lines = (self.evidence / "diary").read_text().split("\n")[:-1]
        entries = (Entry(**json.loads(line)) for line in lines if f'"{what}"' in line)
        return [entry for entry in entries if entry.what == what and name in (None, entry.name)]


def _orders(dice: random.Random) -> dict:
    ((files, size),) = dice.choices(list(_SAVES), list(_SAVES.values()))
    switches = "has_folders", "renames", "all_ranks_rotate", "log_is_binary", "log_stays_open"
    return {name: dice.random() < 0.5 for name in switches} | {
        "steps": dice.randint(1, 3),
        # The shortest leaves no 2 s without a change.
        "step_seconds": dice.choice([1.4, 3.4, 3.4, 5]),
        "files": files,
        "bytes": size,
        "stall_seconds": dice.choice([0.05, 0.3, 0.3, 1.6]),
        "log": dice.choice(_LOGS),
        "loaders": dice.choice([0, 2]),
        "at_sigterm": dice.choice(["dies", "exits", "saves", "saves"]),
        "servers": 0,
        "writes_settings": False,
        "save_folder": "",
        "logdir": "",
        "held": None,
        "failing": None,
    }
