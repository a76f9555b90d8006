"""The JSON files that the client and the agents share. docs/stored-formats.md describes them."""

import re
from typing import Dict, Iterable, List, NamedTuple, Optional

from ..files.documents import Json

# A sidecar of this name gets the job's event files in its output folder, and uploads nothing.
TENSORBOARD = "tensorboard"
# In a task's working directory.
AGENT_LINK = "__submarine_agent"
PLAN_LINK = "__submarine_plan"
KEY_LINK = "__submarine_key"
ENV_LINK = "__submarine_env"
PYTHON_LINK = "__submarine_python"
KEYTAB_LINK = "__submarine_keytab"
PASSWD_LINK = "__submarine_passwd"
HOSTS_LINK = "__submarine_hosts"
# In a job's folder in the store, where Java Submarine has it.
DEFAULT_CHECKPOINT_PATH = "staging/checkpoint_path"
# In a run's folder in the store.
PLAN_FILE = "plan.json"
KEY_FILE = "key.pem"
# Logins that only the start needs. The folder is removed when the run ends.
LOGINS_FOLDER = "logins"
LEADER_FILE = "leader.json"
STATE_FILE = "state.json"
NOTE_FILE = "note.json"
# On the local disk, this holds room for the outcome, in case the disk fills up.
RESERVE_FILE = "reserve"
# In a task's log folder.
STDOUT_LOG = "stdout.txt"
STDERR_LOG = "stderr.txt"
AGENT_LOG = "agent.log"
# Starts the line with an outcome that the leader could not store.
OUTCOME_MARK = "submarine outcome: "


class Place(NamedTuple):
    """A path, and how an agent opens its file system."""

    store: Json
    path: str


class Placement(NamedTuple):
    """Makes what the runtime localized as `link` appear at `target`."""

    link: str
    target: str
    writable: bool
    # YARN makes every file executable. These are the ones that were; None where that is not known.
    executables: Optional[List[str]]


class RolePlan(NamedTuple):
    name: str
    replicas: int
    end_rule: str
    command: str
    env: Dict[str, str]
    files: List[Placement]
    image: Optional[str]
    python_env: bool
    memory_mb: int
    gpus: int
    # How many processes torchrun or mpirun starts in each task.
    slots: str

    @property
    def is_tensorboard(self) -> bool:
        return self.name == TENSORBOARD and self.end_rule == "sidecar"


class Plan(NamedTuple):
    """Everything that an agent needs to know. It holds secrets, so it is private."""

    job: str
    framework: str
    tf_chief_name: str
    roles: List[RolePlan]
    store: Json
    run_folder: str
    start_timeout: float
    finish_grace: float
    stop_grace: float
    heartbeat_timeout: float
    secrets: List[str]
    # The checkpoint path, unless the client found that it cannot write there.
    outputs: Optional[Place]
    resume: bool
    copy_interval: float
    last_copy_timeout: float
    # Set for a TensorBoard that shows every job.
    all_jobs_folder: Optional[str]
    site_files: Dict[str, str]
    shell: str
    working_dir: Optional[str]
    # Where tasks write events: a folder in the container, which is copied out, or a place that they write to.
    logdir: Optional[str]
    remote_logdir: Optional[Place]
    retries: int
    run_timeout: Optional[float]
    kerberos: bool = False
    ca_certificates: Optional[str] = None
    verify_certificates: bool = True
    # How long the ResourceManager waits for a silent node.
    node_expiry: Optional[float] = None
    # Where each task lists the outputs that it stored.
    manifest_folder: Optional[str] = None

    def role(self, name: str) -> RolePlan:
        return next(role for role in self.roles if role.name == name)

    @property
    def leader(self) -> str:
        return task_name(self.roles[0].name, 0)


class Manifest(NamedTuple):
    """What one task did in its checkpoint path. Paths are relative to that, each with its `Entry.version`s."""

    outputs: Place
    written: Dict[str, List[str]]
    # What the run resumed from.
    fetched: Dict[str, List[str]]
    folders: List[str]
    # For a run that wrote files which nobody listed: when it began and ended, by the store's clock.
    period: Optional[List[float]] = None


class LeaderAddress(NamedTuple):
    """With no port, the run was given up before its leader came."""

    ip: str = ""
    port: int = 0
    # Tells the writer that a file which "already exists" is its own, when a reply was lost.
    writer: str = ""


class Outcome(NamedTuple):
    """How a run ended. `reason` is a value of the client's `Reason`."""

    reason: str
    message: str
    time: float
    task: Optional[str] = None
    exit_code: Optional[int] = None
    stderr: str = ""
    # The message to use instead if YARN gives no cause: the task was over its memory when it was told to end.
    over_memory: Optional[str] = None


class TaskState(NamedTuple):
    phase: str = "Pending"
    ip: Optional[str] = None
    agent_port: Optional[int] = None
    port: Optional[int] = None
    node: Optional[str] = None
    node_http_port: Optional[str] = None
    container: Optional[str] = None
    exit_code: Optional[int] = None
    started: Optional[float] = None
    ended: Optional[float] = None


class RunEvent(NamedTuple):
    time: float
    source: str
    message: str
    warning: bool


class RunState(NamedTuple):
    """What the leader knows. `outcome` is set before any task is stopped, and is final once `ended` is."""

    tasks: Dict[str, TaskState]
    events: List[RunEvent]
    started: Optional[float] = None
    outcome: Optional[Outcome] = None
    ended: Optional[float] = None
    # Every task said goodbye, so nothing is left that could keep the application alive.
    all_left: bool = False
    attempt: int = 1
    # The outcome is only that of this attempt.
    will_retry: bool = False


def task_name(role: str, index: int) -> str:
    return f"{role}-{index}"


def record_file(number: int) -> str:
    return f"record-{number}.json"


def record_numbers(file_names: Iterable[str]) -> List[int]:
    matches = (re.fullmatch(r"record-(\d+)\.json", name) for name in file_names)
    return sorted(int(match.group(1)) for match in matches if match)
