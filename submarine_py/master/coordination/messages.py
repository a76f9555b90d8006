"""The events that the coordinator is given, and the actions that it asks for."""

from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple, Union

from ...common.protocol import ClusterMap, Problem, Reason, RunState, TaskState
from ...common.protocol.activity import Use
from ...common.protocol.formats import AttemptStart
from ...common.protocol.trials import TrialRecord


class Time(NamedTuple):
    """The time on both clocks. Records use the wall clock, and deadlines use the monotonic one."""

    wall: float
    monotonic: float


class Granted(NamedTuple):
    """The master has a container for the task. On the local runtime, it has no id."""

    task: str
    node: str
    container: Optional[str] = None
    node_http_port: Optional[str] = None
    # This is set only if it differs from the request.
    vcores: Optional[int] = None


class Unpacking(NamedTuple):
    """The task's node has this many of its files ready."""

    task: str
    done: int
    total: int


class RoomSeen(NamedTuple):
    """The queue has room for all the containers that the gang holds off asking for."""


class ContainerEnded(NamedTuple):
    task: str
    problem: Problem
    # Whether `problem` is a known cause. If not, it only says that the container ended, as all do.
    is_explained: bool = False
    # If this is false, the ResourceManager has only written the container off, and its processes may go on.
    is_seen_by_node: bool = True


class PreemptionAnnounced(NamedTuple):
    tasks: List[str]


class TookOver(NamedTuple):
    """The first event of a master that follows another."""

    state: RunState


class Scaled(NamedTuple):
    workers: int


class TokensChanged(NamedTuple):
    # From this time on the wall clock, the job can no longer use HDFS.
    end: float


class Aborted(NamedTuple):
    """The master cannot go on."""

    reason: Reason
    message: str


class Joined(NamedTuple):
    task: str
    address: TaskState
    seconds_to_start: float
    problem: Optional[Problem] = None
    # A task that fetches its data can start no command until it says `Fetched`.
    is_fetching: bool = False


class Fetching(NamedTuple):
    """More of the task's data has arrived."""

    task: str
    fetched: int
    total: int


class Fetched(NamedTuple):
    task: str


class Exited(NamedTuple):
    task: str
    code: int
    # Whether the command was told to stop before it ended.
    stopped: bool = False
    stderr: str = ""
    remark: str = ""


class Failed(NamedTuple):
    task: str
    problem: Problem
    over_memory: Optional[str] = None


class Done(NamedTuple):
    """The task's processes are gone, and its last copy is over."""

    task: str
    problem: Optional[Problem] = None


class Warned(NamedTuple):
    task: str
    text: str
    # This is an `EventKind`, or empty.
    kind: str = ""
    is_fault: bool = True


class SnapshotStored(NamedTuple):
    task: str


class Reported(NamedTuple):
    task: str
    use: Use
    # For how long its command has shown no progress, and each of its GPUs no use.
    silent_seconds: float = 0
    idle_gpu_seconds: Sequence[float] = ()


class Measured(NamedTuple):
    """The numbers in the task's metrics files have changed."""

    task: str
    metrics: Dict[str, float]
    # Some of the lines that its history has gained.
    points: Sequence[Dict[str, float]] = ()


class Scored(NamedTuple):
    """A trial's history has gained these steps, each with its score."""

    task: str
    history: Sequence[Tuple[float, float]]
    total_steps: Optional[float] = None


class TrialStopRequested(NamedTuple):
    number: int
    grace: Optional[float] = None


class StacksStored(NamedTuple):
    """The answer to `StoreStacks`."""

    odd_process: str = ""
    odd_task: Optional[str] = None


class Listed(NamedTuple):
    """A pool's first work. With no `total`, more may come until `Closed`."""

    total: Optional[int]
    # The trials that an earlier run or master has finished.
    results: Iterable[TrialRecord] = ()
    # This is added to the names of the output folders.
    suffix: str = ""


class Called(NamedTuple):
    """An executor has one more call, which has the next number."""


class Closed(NamedTuple):
    """No more calls will come."""


class TrialEnded(NamedTuple):
    """The trial's processes are gone, and its last copy is over."""

    task: str
    code: int
    stopped: bool = False
    # This explains a failure better than the code does. Its message follows "Trial N".
    problem: Optional[Problem] = None
    stderr: str = ""
    metrics: Optional[Dict[str, float]] = None
    metrics_fault: str = ""


class Disconnected(NamedTuple):
    task: str
    how: str
    was_silent: bool = False


class StopRequested(NamedTuple):
    message: str
    grace: Optional[float] = None


class OutcomeStored(NamedTuple):
    """The answer to `StoreOutcome`, also when the store was too slow."""


class StartStored(NamedTuple):
    """The answer to `StoreStart`."""

    is_stored: bool


class TimePassed(NamedTuple):
    """The coordinator's `deadline` has come."""


class Start(NamedTuple):
    tasks: List[str]
    attempt: AttemptStart
    cluster: ClusterMap
    agents: Dict[str, Tuple[Optional[str], Optional[int]]]


class Stop(NamedTuple):
    tasks: List[str]
    grace: float
    succeeded: bool


class Release(NamedTuple):
    """These agents may exit."""

    tasks: List[str]


class StoreOutcome(NamedTuple):
    """Write the state now, before any task is signalled."""


class StoreStacks(NamedTuple):
    """Store the stacks of these tasks, which have stalled."""

    tasks: List[str]


class StoreStart(NamedTuple):
    """Write the state now, before any command is started."""


class HurrySnapshot(NamedTuple):
    """Store a snapshot as soon as there is one, without waiting for the interval."""


class Dismiss(NamedTuple):
    """End the task's container, and its link."""

    task: str


class Assign(NamedTuple):
    """Have the task of the trial's last start run it."""

    trial: TrialRecord


class StopTrial(NamedTuple):
    """Stop the trial's command, and keep its worker."""

    trial: TrialRecord
    grace: float


class Accept(NamedTuple):
    """Keep the trial's one result."""

    trial: TrialRecord


TaskEvent = Union[Joined, Fetching, Fetched, Exited, Failed, Done, Warned, SnapshotStored, Disconnected]
ActivityEvent = Union[Reported, Measured, StacksStored]
ContainerEvent = Union[Granted, Unpacking, RoomSeen, ContainerEnded, PreemptionAnnounced]
MasterEvent = Union[TookOver, Scaled, TokensChanged, Aborted, StopRequested, OutcomeStored, StartStored, TimePassed]
PoolEvent = Union[Listed, Called, Closed, Scored, TrialStopRequested, TrialEnded]
Event = Union[TaskEvent, ActivityEvent, ContainerEvent, MasterEvent, PoolEvent]
PoolAction = Union[Assign, StopTrial, Accept]
Action = Union[Start, Stop, Release, Dismiss, StoreOutcome, StoreStacks, StoreStart, HurrySnapshot, PoolAction]
