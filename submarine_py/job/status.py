"""What a caller learns about jobs, nodes, logs and files."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..common.protocol import EventKind, Reason, State
from ..errors import InvalidInput
from .resources import Resources
from .role import TENSORBOARD_LINK
from .values import match_task


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    """A file or folder. `path` can be given to any method of `client.data`. `modified` is in Unix seconds."""

    path: str
    is_folder: bool
    size: int
    modified: float
    owner: str
    group: str
    permissions: str
    """The permissions as `ls` shows them, such as drwxr-xr-x."""


@dataclass(frozen=True, kw_only=True)
class DiskUse:
    """How much a path holds. `stored_size` counts every replica."""

    path: str
    size: int
    stored_size: int
    files: int


@dataclass(frozen=True, kw_only=True)
class Copied:
    """The result of a `put` or `get`. `skipped` counts the files that were there already, and the same."""

    targets: tuple[str, ...]
    files: int
    size: int
    skipped: int


@dataclass(frozen=True, kw_only=True)
class Removed:
    path: str
    trash_path: str | None
    """Where it is in the trash, or None if it is gone for good."""


@dataclass(frozen=True, kw_only=True)
class LogChunk:
    """The next bytes of one log file. A chunk can end in the middle of a line."""

    task: str
    file: str
    data: bytes


@dataclass(frozen=True, kw_only=True)
class GpuUsage:
    """The use of one GPU. Values that the driver does not give are None."""

    index: str
    percent: float | None
    memory_used_bytes: float | None
    memory_total_bytes: float | None


@dataclass(frozen=True, kw_only=True)
class TaskUsage:
    cores: float
    memory_bytes: int
    gpus: tuple[GpuUsage, ...] = ()


@dataclass(frozen=True, kw_only=True)
class NodeJob:
    """One application's share of a node. Amounts are by YARN's types: `memory-mb`, `vcores`, `yarn.io/gpu`."""

    name: str
    user: str
    queue: str | None
    application_id: str
    used: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    ip: str | None
    state: str
    """YARN's state: RUNNING, UNHEALTHY, DECOMMISSIONING, LOST and so on."""
    labels: tuple[str, ...] = ()
    health_report: str = ""
    used: Mapping[str, int]
    total: Mapping[str, int]
    jobs: tuple[NodeJob, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TaskStatus:
    """One task. `state` is Pending, Waiting (for the others), Running, Completed, Error, Stopped or Lost."""

    role: str
    index: int
    state: str
    resources: Resources
    exit_code: int | None = None
    node: str | None = None
    ip: str | None = None
    container_id: str | None = None
    started: float | None = None
    ended: float | None = None
    link: str | None = None
    """The label under which `JobStatus.links` has its address, if its role has one."""
    ports: dict[str, int] = field(default_factory=dict, hash=False)
    """Its ports by name, while it runs. $SUBMARINE_PORT is `main`, unless its framework or link names it."""
    peak_memory: int | None = None
    """The most bytes that its processes held at once."""
    mean_cores: float | None = None
    mean_gpu_percent: float | None = None
    held_seconds: float = 0
    """For how long it held the containers that it has given back."""
    held_since: float | None = None
    """When it got the container that it holds now."""

    @property
    def name(self) -> str:
        return f"{self.role}-{self.index}"

    @property
    def is_tensorboard(self) -> bool:
        return self.link == TENSORBOARD_LINK


@dataclass(frozen=True, kw_only=True)
class Event:
    time: float
    source: str
    message: str
    warning: bool = False
    kind: str = ""
    """`set_aside` or `unsaved` if it is about outputs that are not where a task wrote them."""


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One start of the commands. `reason` is a job's end reason or `resized`, and `nodes` has at most 50."""

    number: int
    started: float
    workers: int
    nodes: tuple[str, ...]
    ended: float | None = None
    reason: str | None = None
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class TrialCounts:
    total: int
    succeeded: int = 0
    failed: int = 0
    running: int = 0
    stopped: int = 0


@dataclass(frozen=True, kw_only=True)
class Environment:
    """The Python, packages and models that were resolved for a job. Packages are NAME==VERSION, models ID@COMMIT."""

    id: str
    source: str
    python: str
    packages: tuple[str, ...]
    models: tuple[str, ...]
    size: int | None = None
    """The bytes of its layers, some of which others may share. Only `Client.environments` gives the last two."""
    last_use: float | None = None

    def __str__(self) -> str:
        count = len(self.packages)
        packages = f" and {count} package{'s' * (count != 1)}" if count else ""
        made = f"Python {self.python}{packages}" if self.python else ""
        return ", ".join(filter(None, [made, self.source and f"from {self.source}", *self.models]))


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """A job at one moment. Times are Unix seconds. `message` says why the job waits, or why it ended."""

    name: str
    state: State
    message: str
    reason: Reason | None = None
    failed_task: str | None = None
    exit_code: int | None = None
    stderr_tail: str = ""
    run_id: str = ""
    runtime: str
    route: str | None = None
    """How it was submitted: `services`, `direct` or `local`. None if no record of ours says."""
    application_id: str | None = None
    user: str
    queue: str | None = None
    priority: int | None = None
    framework: str
    labels: dict[str, str] = field(default_factory=dict)
    created: float | None = None
    started: float | None = None
    ended: float | None = None
    input_path: str | None = None
    checkpoint_path: str | None = None
    saved_model_path: str | None = None
    run_parameters: str = ""
    commit: str | None = None
    """The commit of the code that was fetched from git."""
    environment: Environment | None = None
    attempt: int = 1
    attempts: tuple[Attempt, ...] = ()
    workers: int | None = None
    """The size that an elastic job, a sweep or an executor aims for."""
    min_workers: int | None = None
    trials: TrialCounts | None = None
    """A sweep's counts of trials. Other jobs have None."""
    files: TrialCounts | None = None
    """A map's counts of files, once its master has listed them."""
    after: tuple[str, ...] = ()
    """The runs that were live at its submit and that it waits for, each as NAME/RUN_ID."""
    key: str | None = None
    snapshot_time: float | None = None
    """When its outputs were last stored."""
    tokens_end: float | None = None
    """When the tokens of a live job under Kerberos end. Unless it is given fresh ones, it stops shortly before."""
    renews_tokens: bool = False
    """Whether the job renews its tokens by itself, with its keytab."""
    tasks: tuple[TaskStatus, ...] = ()
    events: tuple[Event, ...] = ()
    links: dict[str, str] = field(default_factory=dict)
    """TensorBoard and the job's quicklinks, by label, while their tasks run."""
    stalled_since: float | None = None
    odd_process: str | None = None
    """While the job is stalled, the process whose stack differs from its peers', such as `worker-1 rank 3`."""
    held_gpus: int | None = None
    """The GPUs that another user's job holds. For your own, see `tasks`."""
    idle_gpus: int = 0
    gpus_idle_since: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    """The latest numbers of its metrics.json or metrics.jsonl."""
    expected_end: float | None = None
    """When its `step` will reach `total_steps`, at the pace so far."""
    advice: str = ""
    """Names a request that was far from what the job used, and a better value."""

    @property
    def vcore_hours(self) -> float:
        """This and the next two count what the tasks' containers held, used or not."""
        return self._hours("vcores")

    @property
    def gib_hours(self) -> float:
        return self._hours("memory_mb") / 1024

    @property
    def gpu_hours(self) -> float:
        return self._hours("gpus")

    def _hours(self, kind: str) -> float:
        now = time.time()
        seconds = ((task, task.held_seconds + max(0, now - (task.held_since or now))) for task in self.tasks)
        return float(sum(getattr(task.resources, kind) * held for task, held in seconds)) / 3600

    @property
    def tensorboard_url(self) -> str | None:
        return self.links.get(TENSORBOARD_LINK)

    @property
    def has_unsaved_outputs(self) -> bool:
        """Whether something could not be stored. The events of the kind `unsaved` say what."""
        return any(event.kind == EventKind.UNSAVED for event in self.events)

    def task(self, instance: str) -> TaskStatus:
        """The task named `JOB-ROLE-INDEX` or `ROLE-INDEX`, by a role that has one task, or by its container's id."""
        tasks = {task.name: task for task in self.tasks}
        name = match_task(self.name, list(tasks), instance, {name: task.container_id for name, task in tasks.items()})
        if name is None:
            known = ", ".join(list(tasks)[:50]) or "not known"
            raise InvalidInput(f"{self.name} has no instance {instance!r}. Its instances are {known}.")
        return tasks[name]


@dataclass(frozen=True, kw_only=True)
class StackGroup:
    """Processes whose main threads are at the same place. A frame is `FILE:LINE in FUNCTION`, the innermost last."""

    processes: tuple[str, ...]
    frames: tuple[str, ...]
    place: str
    """The innermost frame that is not in a library."""
    is_odd: bool
    """Whether most of its peers are somewhere else."""
    other_threads: tuple[tuple[str, ...], ...]
    """The first process's other threads."""
    remark: str


@dataclass(frozen=True, kw_only=True)
class Stacks:
    """The stacks of a job's Pythons at one moment, the odd ones first. Only stored ones have a `cause`."""

    time: float
    cause: str
    groups: tuple[StackGroup, ...]
    missing_tasks: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Pruned:
    """Something that a prune removes. `kind` is `job`, `run` (an earlier run of a name) or `cache`."""

    kind: str
    name: str
    age: float
    size: int | None = None


@dataclass(frozen=True, kw_only=True)
class Finding:
    """The result of one check. `level` is `ok`, `warn` or `fail`."""

    name: str
    level: str
    message: str
