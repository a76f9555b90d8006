"""The JSON files that the client and the agents share. docs/contributing/stored-formats.md describes them."""

import re
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

from ..files import Entry, Json, documents
from .activity import IdleGpus, Metrics, Stall, Use, WasteLimits
from .data import LateData
from .snapshots import quiet_seconds
from .states import EndRule, OutputMode, TaskPhase
from .trials import FileCounts, Objective, TrialProgress
from .wording import role_of, task_name

# Each role's `ip:port` addresses, by task index. Sidecars are not in it.
ClusterMap = Dict[str, List[str]]
# A reason and a message.
Problem = Tuple[str, str]
# These are in a task's working directory.
AGENT_LINK = "__submarine_agent"
PLAN_LINK = "__submarine_plan"
KEY_LINK = "__submarine_key"
LAYER_LINK = "__submarine_layer_"
MODEL_LINK = "__submarine_model_"
PYTHON_LINK = "__submarine_python"
KEYTAB_LINK = "__submarine_keytab"
PASSWD_LINK = "__submarine_passwd"
HOSTS_LINK = "__submarine_hosts"
PROJECT_LINK = "__submarine_project"
RUNNER_LINK = "__submarine_runner"
CALL_LINK = "__submarine_call"
# This names the Python that runs a function.
PYTHON_VARIABLE = "SUBMARINE_PYTHON"
# The agent joins the layers in the first of these folders, and the models in the second.
ENV_FOLDER = "__submarine_env"
MODELS_FOLDER = "__submarine_models"
# This is in each layer, but not in a user's own archive of an environment.
LAYER_INDEX = "__submarine_layer.json"
# This stands for the code folder's path in a layer's files.
PROJECT_MARK = b"@SUBMARINE_PROJECT@"
# This folder's files are on the path of the task's Python.
SITE_FOLDER = "__submarine_site"
# A task's program touches this file whenever it has read from HDFS.
READ_MARK = "__submarine_read"
# This is in a job's folder in the store, where Java Submarine has it.
DEFAULT_CHECKPOINT_PATH = "staging/checkpoint_path"
# These are in a run's folder in the store.
PLAN_FILE = "plan.json"
KEY_FILE = "key.pem"
# Logins that only the start needs. The folder is removed when the run ends.
LOGINS_FOLDER = "logins"
TOKENS_FILE = f"{LOGINS_FOLDER}/tokens.json"
SCALE_FILE = "scale.json"
STOP_FILE = "stop.json"
STOP_POLL_SECONDS = 15
# Copies of the containers' logs, for a job that outlives the tokens with which YARN would aggregate them.
LOGS_FOLDER = "logs"
# Each master writes through a folder of its own in here. Its successor puts a file in that folder's place.
MASTERS_FOLDER = "masters"
COORDINATOR_FILE = "leader.json"
STATE_FILE = "state.json"
NOTE_FILE = "note.json"
# On the local disk, this holds room for the outcome, in case the disk fills up.
RESERVE_FILE = "reserve"
# These are in a task's log folder.
STDOUT_LOG = "stdout.txt"
STDERR_LOG = "stderr.txt"
AGENT_LOG = "agent.log"
# The log of what a framework starts beside the command.
ENGINE_LOG = "engine.log"
# This is in the master's log folder.
MASTER_LOG = "master.log"
# This is in the log of a master that found the run taken.
RAN_NOTHING = "This master ran nothing"
# This is in the message of a job that ended for want of a Python for its master or an agent.
NO_PYTHON_TEXT = "has no Python 3.6 or later with ssl"
# This starts the log line that holds an outcome which the coordinator could not store.
OUTCOME_MARK = "submarine outcome: "


class StorePath(NamedTuple):
    """A path, and how an agent opens its file system."""

    store: Json
    path: str


class FileLink(NamedTuple):
    """Makes what the runtime localized as `link` appear at `target`."""

    link: str
    target: str
    writable: bool
    # The files that were executable before YARN made them all so, or None if that is not known.
    executables: Optional[List[str]]


class StoredFile(NamedTuple):
    """A file in the store that a container's working directory must hold as `link`."""

    link: str
    path: str
    unpack: bool = False
    # Whether it never changes, so that a node may keep its copy for later jobs.
    reusable: bool = False
    # Where Docker must also mount it. The mount is writable unless the file is reusable.
    mount_at: Optional[str] = None


class TaskLink(NamedTuple):
    """A web page that a task serves. Port 0 is the task's $SUBMARINE_PORT."""

    label: str
    scheme: str
    task: str
    port: int


class RoleContainers(NamedTuple):
    """What YARN is told of each of a role's containers. It has no text of the user's that bash could run."""

    name: str
    resources: Dict[str, int]
    files: List[StoredFile]
    environment: Dict[str, str]


class YarnPlan(NamedTuple):
    """What our master needs to know of YARN."""

    roles: List[RoleContainers]
    scheduler_addresses: List[str]
    node_label: Optional[str]
    # The prefix that makes a path in the store a URL, such as hdfs://namenode:8020.
    file_system: str
    # A Docker container's host name is TASK.DOMAIN.
    domain: str
    # The remaining fields are for the job's page.
    proxy_hosts: List[str]
    node_scheme: str
    user: str
    links: List[TaskLink]
    # YARN's admins, as `USER,USER GROUP,GROUP`, if the site has ACLs.
    admins: str = ""
    # Where a job that waits for others asks the ResourceManager about them.
    client_addresses: Sequence[str] = ()

    def role(self, name: str) -> RoleContainers:
        return next(role for role in self.roles if role.name == name)


class RolePlan(NamedTuple):
    name: str
    replicas: int
    end_rule: str
    command: str
    env: Dict[str, str]
    files: List[FileLink]
    image: Optional[str]
    memory_mb: int
    gpus: int
    # How many processes the framework's launcher starts in each task.
    slots: str
    outputs: str = OutputMode.SAVE
    gets_code: bool = True
    port: int = 0
    gets_data: bool = False
    takes_shard: bool = False
    vcores: int = 1
    # The threads for each of its processes. With 0, its framework decides.
    threads: int = 0


class LayerIndex(NamedTuple):
    # The folders that the agent must make, where it would otherwise link to the layer's.
    real_folders: List[str]
    # The files that hold `PROJECT_MARK`.
    project_files: List[str]


class EnvironmentPlan(NamedTuple):
    # These two hold links. The first layer has the Python.
    layers: Sequence[str] = ()
    models: Sequence[str] = ()
    # Folders of the code that come before all installed packages.
    python_path: Sequence[str] = ()
    # The processor and the oldest glibc that the layers run on, as far as those are known.
    machine: str = ""
    glibc: str = ""


class PoolPlan(NamedTuple):
    fail_fast: bool = False
    trial_timeout: Optional[float] = None
    # Only an executor has this: how long it keeps its workers with no call, and outlives its client.
    idle_timeout: Optional[float] = None
    # Only a map has these: how many files a worker takes at a time, and whether a function gets them.
    batch_size: Optional[int] = None
    calls_function: bool = False
    objective: Optional[Objective] = None


class AwaitedRun(NamedTuple):
    job: str
    run_folder: str
    application_id: str
    # If this is false, an awaited run waits for it. It then only must not be kept from its containers.
    is_direct: bool = True
    needs_success: bool = True
    data: Sequence[LateData] = ()
    # Whether its manifests name all that it wrote.
    lists_outputs: bool = False


class Receiver(NamedTuple):
    """Who is told of a run's end and of its stalls."""

    url: str
    # These are among success, failure and stall.
    cases: List[str]
    # The job's own proxy variables, by scheme, and `no`.
    proxies: Dict[str, str]
    # Whether a scheduler reports an end that no master could store.
    has_scheduler: bool = False


class Plan(NamedTuple):
    """Everything that the agents and the master need to know. It holds secrets, so it is private."""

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
    outputs: Optional[StorePath]
    resume: bool
    copy_interval: float
    last_copy_timeout: float
    # This is set for a TensorBoard that shows every job.
    all_jobs_folder: Optional[str]
    site_files: Dict[str, str]
    shell: str
    working_dir: Optional[str]
    # Where tasks write events: a folder in the container, which is copied out, or a place that they write to.
    logdir: Optional[str]
    remote_logdir: Optional[StorePath]
    retries: int
    run_timeout: Optional[float]
    kerberos: bool = False
    ca_certificates: Optional[str] = None
    verify_certificates: bool = True
    # How long the ResourceManager waits for a silent node.
    node_expiry: Optional[float] = None
    # Where each task lists the outputs that it stored.
    manifest_folder: Optional[str] = None
    yarn: Optional[YarnPlan] = None
    min_workers: Optional[int] = None
    # How long an elastic job runs before it is stopped in order to grow.
    resize_interval: float = 300
    # The time to save once YARN has announced a preemption.
    preemption_grace: float = 9
    # The principal whose keytab the job was given.
    principal: Optional[str] = None
    # Under Kerberos, the other file systems that the job names, and the KMS. Each is described as a store is.
    other_issuers: Sequence[Json] = ()
    # The file systems that a task's `hdfs://` can reach, by authority. The path of "default" is the user's home.
    hdfs: Optional[Dict[str, StorePath]] = None
    # If this is set, the first role's tasks are a pool, not a gang: each takes the next trial or call.
    pool: Optional[PoolPlan] = None
    # Further outputs, below the working directory.
    saved_paths: Sequence[str] = ()
    # For a job with a code folder, the most that is stored of the other files that its command leaves there.
    working_dir_bytes: Optional[float] = None
    # Other runs' files in the checkpoint path, which the run that this one resumes did not have.
    not_resumed: Sequence[str] = ()
    # The path at which every task should see its own folder, and whether the agent may mount it there.
    fixed_folder: Optional[str] = None
    may_mount: bool = True
    umask: int = 0o022
    # YARN gives up a node's disk once more than this share of it is used, or fewer bytes than these are free.
    most_disk_share: float = 1
    least_free_bytes: int = 0
    # Whether YARN gives out the nodes' GPUs.
    schedules_gpus: bool = False
    # Whether others may see the job's page and its TensorBoard.
    is_shared: bool = False
    environment: EnvironmentPlan = EnvironmentPlan()
    limits: WasteLimits = WasteLimits()
    after: Sequence[AwaitedRun] = ()
    receiver: Optional[Receiver] = None

    @property
    def run_id(self) -> str:
        return self.run_folder.rpartition("/")[2]

    @property
    def task_count(self) -> int:
        return sum(role.replicas for role in self.roles)

    @property
    def quiet_seconds(self) -> float:
        return quiet_seconds(self.copy_interval)

    def saves_alone(self, task: str) -> bool:
        """Whether the task's outputs are a snapshot by themselves. Those of a gang's tasks make one together."""
        return bool(self.pool) or (task != self.chief and self.role(role_of(task)).end_rule == EndRule.SIDECAR)

    @property
    def is_executor(self) -> bool:
        return bool(self.pool and self.pool.idle_timeout)

    @property
    def is_map(self) -> bool:
        return bool(self.pool and self.pool.batch_size)

    @property
    def is_sweep(self) -> bool:
        return bool(self.pool) and not self.is_executor and not self.is_map

    @property
    def may_change_master(self) -> bool:
        """Whether a new master may take over. None can for an executor, whose calls are only in its master's memory."""
        return bool(self.retries) and not self.is_executor

    @property
    def token_issuers(self) -> Dict[str, Json]:
        """The services that issue the job's tokens, by the name that their tokens have."""
        issuers = [self.store, self.outputs.store if self.outputs else {}, *self.other_issuers]
        return {issuer["token_service"]: issuer for issuer in issuers if "token_service" in issuer}

    @property
    def may_restart(self) -> bool:
        """Whether the user allows a command to start more than once."""
        return bool(self.retries or self.min_workers)

    def role(self, name: str) -> RolePlan:
        return next(role for role in self.roles if role.name == name)

    @property
    def write_via(self) -> str:
        """The folder for temporary files. It is outside the run, so a late write cannot bring back a deleted run."""
        return self.run_folder.rpartition("/jobs/")[0] if self.store else ""

    @property
    def chief(self) -> str:
        return task_name(self.roles[0].name, 0)


class Manifest(NamedTuple):
    """What a gang, or a task that saves alone, did in its checkpoint path.

    Paths are relative to that, each with its `Entry.version`s."""

    outputs: StorePath
    written: Dict[str, List[str]]
    # The files that the run resumed from.
    fetched: Dict[str, List[str]]
    folders: List[str]
    # For a run that wrote files which nobody listed: when it began and ended, by the store's clock.
    period: Optional[List[float]] = None


class CoordinatorAddress(NamedTuple):
    """Where a run's coordinator listens. With no port, the run was given up before its coordinator came."""

    ip: str = ""
    port: int = 0
    # Tells the writer that a file which "already exists" is its own, when a reply was lost.
    writer: str = ""


class Outcome(NamedTuple):
    """How a run ended. `reason` is a `Reason`, or one of a later release."""

    reason: str
    message: str
    time: float
    task: Optional[str] = None
    exit_code: Optional[int] = None
    stderr: str = ""
    # The message to use instead if YARN gives no cause: the task was over its memory when it was told to end.
    over_memory: Optional[str] = None


class Container(NamedTuple):
    id: Optional[str]
    node: Optional[str]
    node_http_port: Optional[str] = None
    # The first attempt that it could take part in.
    attempt: int = 1
    granted: Optional[float] = None
    ended: Optional[float] = None


class Attempt(NamedTuple):
    number: int
    started: float
    workers: int
    nodes: List[str]
    ended: Optional[float] = None
    # Why it ended: a `Reason`, or `resized`.
    reason: Optional[str] = None
    message: str = ""


class AttemptStart(NamedTuple):
    """What each task is told of an attempt."""

    number: int
    # The number of the last attempt that the retries allow.
    last: int
    # The tasks that an elastic job starts without.
    absent: List[str]


class ScaleRequest(NamedTuple):
    workers: int


class StopRequest(NamedTuple):
    """A request to stop, from a client that cannot reach the coordinator."""

    message: str
    grace: Optional[float]


class FreshToken(NamedTuple):
    url_form: str
    # When it expires. Nobody renews it, so this comes before the token's own `last_moment`.
    end: float


class FreshTokens(NamedTuple):
    tokens: List[FreshToken]


class TaskState(NamedTuple):
    """One task's state. `phase` is a `TaskPhase`, or a later release's. The address is the latest container's."""

    phase: str = TaskPhase.PENDING
    ip: Optional[str] = None
    agent_port: Optional[int] = None
    port: Optional[int] = None
    node: Optional[str] = None
    node_http_port: Optional[str] = None
    container: Optional[str] = None
    exit_code: Optional[int] = None
    started: Optional[float] = None
    ended: Optional[float] = None
    containers: Sequence[Container] = ()
    # While it fetches its data: the bytes that it has, and how many it needs.
    fetched: Optional[int] = None
    to_fetch: Optional[int] = None
    # The ports that its framework names. The first is `port`.
    ports: Optional[Dict[str, int]] = None
    # The token that its web server wants first in each path. Only the job's owner may see it.
    token: Optional[str] = None
    # The vcores that YARN granted, if they are not those that were asked for.
    vcores: Optional[int] = None
    # Until its agent joins: how many of its files the node has unpacked, and how many it has.
    unpacked: Optional[int] = None
    to_unpack: Optional[int] = None
    use: Optional[Use] = None

    def url(self, scheme: str = "http", port: int = 0) -> str:
        """The address of a server in the task. The default is that on its $SUBMARINE_PORT."""
        return f"{scheme}://{self.ip}:{port or self.port}/" + (f"{self.token}/" if self.token and not port else "")


class RunEvent(NamedTuple):
    time: float
    source: str
    message: str
    warning: bool
    # An `EventKind`, or empty.
    kind: str = ""


class RunState(NamedTuple):
    """What the coordinator knows. `outcome` is set before any task is stopped, and is final once `ended` is."""

    tasks: Dict[str, TaskState]
    events: List[RunEvent]
    started: Optional[float] = None
    outcome: Optional[Outcome] = None
    ended: Optional[float] = None
    # Whether every task reported that it was done, so that nothing is left to keep the application alive.
    all_left: bool = False
    attempt: int = 1
    # Whether the outcome is only that of this attempt.
    will_retry: bool = False
    attempts: Sequence[Attempt] = ()
    retries_left: Optional[int] = None
    # The size that an elastic job aims for.
    workers: Optional[int] = None
    tokens_end: Optional[float] = None
    # The address of the master that wrote this. None under Hadoop's service master.
    master: Optional[CoordinatorAddress] = None
    trials: Optional[TrialProgress] = None
    # When outputs were last stored.
    snapshot_time: Optional[float] = None
    stall: Optional[Stall] = None
    idle_gpus: Optional[IdleGpus] = None
    metrics: Optional[Metrics] = None
    # Says why the job has given its containers back for now.
    gave_back: str = ""
    files: Optional[FileCounts] = None

    @property
    def is_between_attempts(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].ended is not None and not self.outcome


def read_plan(path: str) -> Plan:
    with open(path, "rb") as file:
        return documents.from_json(Plan, documents.decode(file.read()))


def agent_command(*arguments: str) -> str:
    """Returns the command that starts a container on YARN."""
    return f"exec /bin/sh ./{AGENT_LINK} {' '.join(arguments)} 1><LOG_DIR>/{STDOUT_LOG} 2><LOG_DIR>/{STDERR_LOG}"


def as_localized(file: StoredFile, entry: Entry) -> Tuple[int, int, str, str]:
    """Returns the size, timestamp, type and visibility by which YARN fetches the file."""
    kind, visibility = "ARCHIVE" if file.unpack else "FILE", "PRIVATE" if file.reusable else "APPLICATION"
    return entry.size, round(entry.modified * 1000), kind, visibility


def record_file(number: int) -> str:
    return f"record-{number}.json"


def record_numbers(file_names: Iterable[str]) -> List[int]:
    matches = (re.fullmatch(r"record-(\d+)\.json", name) for name in file_names)
    return sorted(int(match.group(1)) for match in matches if match)
