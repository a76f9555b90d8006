"""What tasks use and how they get on, as the run's state has it, and the limits on what they may waste."""

from typing import Dict, NamedTuple, Optional, Sequence

# These are in a task's output folder.
METRICS_FILE = "metrics.json"
HISTORY_FILE = "metrics.jsonl"
# The job's master answers at this name, below its page's address.
IDLE_GPUS_PAGE = "idle-gpus"


class WasteLimits(NamedTuple):
    """All are in seconds, and None turns a rule off."""

    stall_notice: Optional[float] = None
    stall_timeout: Optional[float] = None
    idle_gpu_notice: Optional[float] = None
    idle_gpu_timeout: Optional[float] = None
    # How long a gang first holds a part of its containers.
    partial_hold: Optional[float] = None
    # How long a job waits for YARN to grant the containers that it cannot do without.
    queue_timeout: Optional[float] = None
    # How long a TensorBoard that is alone in its job runs with no visitor.
    unopened_timeout: Optional[float] = None


class Use(NamedTuple):
    """What a task has used. The peak is that of all its containers, and the means are those of the latest."""

    peak_memory: int
    seconds: float
    cores: float
    gpu_percents: Sequence[float] = ()


class Stall(NamedTuple):
    since: float
    # For a pool, the workers that are stalled. A gang stalls as a whole.
    tasks: Sequence[str] = ()
    # The process whose stack differs from its peers', and its task.
    odd_process: str = ""
    odd_task: Optional[str] = None


class IdleGpus(NamedTuple):
    idle: int
    held: int
    since: float


class Metrics(NamedTuple):
    values: Dict[str, float]
    time: float
    # When `step` will reach `total_steps`, at the pace so far.
    expected_end: Optional[float] = None
