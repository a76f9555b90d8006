"""The states of jobs and tasks, and the rules that roles follow. Their values are stored, so they never change."""

import sys
from enum import Enum
from typing import Tuple

if sys.version_info >= (3, 11):
    from enum import StrEnum
else:

    class StrEnum(str, Enum):
        __str__ = str.__str__


class State(StrEnum):
    QUEUING = "QUEUING"
    """Waiting for the queue to admit it."""
    PENDING = "PENDING"
    """Admitted, but not every task has its container yet."""
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    KILLED = "KILLED"
    UNKNOWN = "UNKNOWN"
    """Over, but nothing is left that says how it ended."""

    @property
    def ended(self) -> bool:
        return self not in (State.QUEUING, State.PENDING, State.RUNNING)


class Reason(StrEnum):
    """Why a job ended."""

    COMPLETED = "completed"
    TASK_FAILED = "task_failed"
    TASK_LOST = "task_lost"
    TASK_TERMINATED = "task_terminated"
    OVER_MEMORY = "over_memory"
    OVER_VIRTUAL_MEMORY = "over_virtual_memory"
    NODE_LOST = "node_lost"
    PREEMPTED = "preempted"
    OUTPUTS_NOT_SAVED = "outputs_not_saved"
    IMAGE_REFUSED = "image_refused"
    MOUNT_REFUSED = "mount_refused"
    LAUNCH_FAILED = "launch_failed"
    START_DEADLINE = "start_deadline"
    RUN_DEADLINE = "run_deadline"
    STALLED = "stalled"
    IDLE_GPUS = "idle_gpus"
    TOKENS_ENDED = "tokens_ended"
    NO_METRIC = "no_metric"
    TRIAL_STOPPED = "trial_stopped"
    AFTER_FAILED = "after_failed"
    NEVER_LAUNCHED = "never_launched"
    APPLICATION_FAILED = "application_failed"
    STOPPED = "stopped"
    KILLED = "killed"
    FORGOTTEN = "forgotten"

    @classmethod
    def of(cls, stored: str) -> "Reason":
        """Returns the stored reason. One that only a later release knows is shown as it is, and counts as a failure."""
        if stored in list(cls):
            return cls(stored)
        unknown = str.__new__(cls, stored)
        unknown._name_, unknown._value_ = stored.upper(), stored
        return unknown

    def __reduce_ex__(self, protocol: object) -> Tuple[object, Tuple[str]]:
        return Reason.of, (self.value,)

    @property
    def state(self) -> State:
        return _STATE_OF_REASON.get(self, State.FAILED)


# An agent sees these the same way whether the application was killed or one container was. YARN knows which.
SEEN_FROM_INSIDE = (Reason.TASK_LOST, Reason.TASK_TERMINATED)
_STATE_OF_REASON = {
    Reason.COMPLETED: State.SUCCEEDED,
    Reason.STOPPED: State.KILLED,
    Reason.KILLED: State.KILLED,
    Reason.FORGOTTEN: State.UNKNOWN,
}


class EventKind(StrEnum):
    """What an event says about a job's outputs."""

    SET_ASIDE = "set_aside"
    """Files are not where the task wrote them, or could never be stored."""
    UNSAVED = "unsaved"
    """Files that should have been stored were not."""


class EndRule(StrEnum):
    """How a role's tasks count towards the job's end."""

    AWAITED = "awaited"
    """Must exit 0."""
    TRAILING = "trailing"
    """Must not fail, but may never exit: stopped a grace period after the awaited tasks are done."""
    SERVED = "served"
    """Stopped once the others are done; fails the job if it fails first."""
    SIDECAR = "sidecar"
    """Never delays or fails the job. Alone in a job, it runs until it is stopped or, as TensorBoard, unused."""


class OutputMode(StrEnum):
    """What a role's $SUBMARINE_OUTPUT_DIR is for."""

    SAVE = "save"
    """It is stored in the checkpoint path."""
    FOLLOW = "follow"
    """It is stored too, and the other tasks' checkpoints keep arriving in it."""
    EVENTS = "events"
    """The job's event files keep arriving in it, and nothing is saved."""


class TaskPhase(StrEnum):
    PENDING = "Pending"
    WAITING = "Waiting"
    """It has its container, and waits for the other tasks."""
    RUNNING = "Running"
    COMPLETED = "Completed"
    ERROR = "Error"
    STOPPED = "Stopped"
    LOST = "Lost"


class TrialState(StrEnum):
    """A trial's state. Each but the last two equals the job's `State` of that name."""

    PENDING = "PENDING"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    KILLED = "KILLED"
    STOPPED = "STOPPED"
    """It was stopped alone, as a poor one or by hand, and does not fail its sweep."""
    SKIPPED = "SKIPPED"
    """The job ended before its turn came."""
