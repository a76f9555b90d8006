"""A job's fields, unchecked. The checks and the frameworks read this, and `Job` adds the checks."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from ..common.checkpoints.scan import parents
from ..common.protocol import EndRule, OutputMode
from . import docker, values
from .data import Data
from .docker import Mount
from .fields import Word
from .file_map import FileMap
from .localization import CodeSync, Localization
from .role import Quicklink, Role
from .sweep import Sweep


@dataclass(frozen=True, kw_only=True)
class JobDescription:
    name: str
    roles: Sequence[Role]
    framework: str
    queue: str | None = None
    env: Mapping[str, Word] = field(default_factory=dict, repr=False)
    files: Sequence[Localization] = field(default=(), repr=False)
    data: Sequence[Data] = field(default=(), repr=False)
    code: CodeSync | None = None
    working_dir: str | None = None
    shell: str = "bash"
    logdir: str | None = None
    """Where tasks write events: a folder that is stored in the checkpoint path, or an HDFS URL."""
    input_path: str | None = None
    checkpoint_path: str | None = None
    saved_model_path: str | None = None
    resume: bool = False
    save: Sequence[str] = ()
    """Folders of the working directory that are outputs too: stored, and put back for a retry or a resumed run."""
    image: str | None = None
    mounts: Sequence[Mount] = ()
    docker_network: str | None = None
    docker_client_config: str | None = None
    python_env: str | None = None
    """A ready environment to ship. An empty text does without the site's default one."""
    requirements: str | None = None
    """The file to build an environment from. None looks for one in the code folder, and an empty text does not."""
    packages: Sequence[str] = field(default=(), repr=False)
    """Further packages to install, each as a line of a requirements file."""
    implied_packages: Sequence[str] = ()
    """Packages that the command needs. They are added if the task's Python lacks them and is not an image's."""
    extras: Sequence[str] = ()
    python: str | None = None
    """The version of Python to build the environment with, such as 3.12."""
    hf_models: Sequence[str] = ()
    """Hugging Face models that the tasks can load with no internet, each as ID or ID@REVISION."""
    secret_env: Sequence[str] = ()
    """The variables whose values are never shown, besides those whose names say that they are secret."""
    quicklinks: Sequence[Quicklink] = ()
    processes_per_task: Annotated[str, values.count_or_text] | None = None
    """For torchrun, a number, `auto`, `cpu` or `gpu`; for MPI, each worker's slots."""
    retries: int = 0
    """How often all commands may start again after a failure, or after the loss of a container or of the master."""
    min_workers: int | None = None
    """Makes the job elastic: it runs with as few as this many of its workers, and starts again at each change."""
    sweep: Sweep | None = None
    """Makes the first role a pool of workers for its trials. `retries` is then for each trial."""
    map: FileMap | None = None
    """Makes the first role a pool of workers for those files. `retries` is then for each file or batch."""
    after: Sequence[Annotated[str, values.run_name]] = ()
    """The runs that must succeed before this one starts, each as a name, NAME/RUN_ID or a `JobStatus`."""
    key: str | None = None
    """With the same name and key, a submit returns the run that is live or has succeeded, and starts no other."""
    notify: str | None = field(default=None, repr=False)
    """A URL that is sent one JSON message when the job ends or stalls. It is kept as a secret."""
    notify_on: Sequence[Literal["success", "failure", "stall"]] = ()
    """The cases to send a message for. The default is all."""
    pickled_call: str | None = field(default=None, repr=False)
    """The function to call and its arguments, pickled and in base64, or an executor's initializer."""
    executor_idle_timeout: float | None = None
    """Makes the first role a pool of workers for an executor's calls. `Client.executor` sets it."""
    distribute_keytab: bool = False
    """Give tasks the keytab that the client logs in with, as $KRB5_CLIENT_KTNAME, until the job ends."""
    share: bool = False
    """Let anyone see the job's page and its TensorBoard."""
    prefers_services_api: bool = False
    """Submit through the YARN Services API where that is possible, as `job run` does."""
    priority: int | None = None
    node_label: str | None = None
    labels: Mapping[str, Word] = field(default_factory=dict)
    run_timeout: float | None = None
    stall_timeout: float | None = None
    """Ends an attempt, a trial or a call that has shown no progress for so many seconds."""
    idle_gpu_timeout: float | None = None
    """Ends the job once it has used none of its GPUs for so many seconds."""
    tf_chief_name: str | None = None
    start_timeout: float | None = None
    finish_grace: float | None = None
    run_parameters: Sequence[Word] = field(default=(), repr=False)
    """The command-line words that describe this job, kept for `job show` with secrets masked."""

    @property
    def paths(self) -> list[str]:
        """The paths that the job's tasks read or write, on any file system."""
        logdir = self.logdir if "://" in (self.logdir or "") else None
        data = [each.source for each in self.sources]
        return list(filter(None, (self.input_path, self.checkpoint_path, self.saved_model_path, logdir, *data)))

    @property
    def sources(self) -> list[Data]:
        """The job's data, and the files that it maps."""
        return [*self.data, *([self.map.data] if self.map else [])]

    @property
    def saved_paths(self) -> list[str]:
        """The paths in `save`, normalized, and without any that lies inside another."""
        paths = set(map(posixpath.normpath, self.save))
        return sorted(path for path in paths if paths.isdisjoint(parents(path.lstrip("/"))))

    @property
    def task_count(self) -> int:
        return sum(role.replicas for role in self.roles)

    @property
    def workers(self) -> int:
        """The number of tasks that are not sidecars."""
        return sum(role.replicas for role in self.roles if role.end_rule != EndRule.SIDECAR)

    @property
    def is_pool(self) -> bool:
        return bool(self.sweep or self.map or self.executor_idle_timeout)

    @property
    def is_distributed(self) -> bool:
        return self.workers > 1 and not self.is_pool

    @property
    def least_workers(self) -> int | None:
        """The fewest workers that the job can run with, or None if its size is fixed."""
        return 1 if self.is_pool else self.min_workers

    @property
    def builds_environment(self) -> bool:
        """Whether the job asks for a Python of its own, with packages that are solved for the nodes."""
        return not self.python_env and bool(self.requirements or self.packages or self.python)

    @property
    def code_folder(self) -> Path | None:
        return Path(self.code.source).expanduser().resolve() if self.code and self.code.is_folder else None

    @property
    def runs_functions(self) -> bool:
        return bool(self.pickled_call or self.executor_idle_timeout)

    @property
    def saves_outputs(self) -> bool:
        """Whether the job has outputs. A job that only shows other jobs' events has none."""
        return any(role.outputs != OutputMode.EVENTS for role in self.roles)

    # Scripts for YARN often give the image, the mounts and the network as YARN's own variables.
    def image_of(self, role: Role) -> str | None:
        return role.image or self.image or self.env_of(role).get(docker.IMAGE) or None

    def mounts_of(self, role: Role) -> list[Mount]:
        listed = [Mount.parse(text) for text in self.env_of(role).get(docker.MOUNTS, "").split(",") if text.strip()]
        return list(dict.fromkeys([*listed, *self.mounts, *role.mounts]))

    def network_of(self, role: Role) -> str | None:
        return self.docker_network or self.env_of(role).get(docker.NETWORK) or None

    def env_of(self, role: Role) -> dict[str, str]:
        return {**self.env, **role.env}

    def files_of(self, role: Role) -> list[Localization]:
        return list(dict.fromkeys([*self.files, *role.files]))

    def targets_of(self, role: Role) -> list[str]:
        """Where the role's files, the job's code and its data land."""
        files = self.files_of(role)
        if self.code and not self.code.is_folder and role.gets_code:
            files.append(Localization("code", self.code.target))
        return [item.path for item in files] + [each.path for each in self.data_of(role)]

    def data_of(self, role: Role) -> Sequence[Data]:
        return () if role.end_rule == EndRule.SIDECAR else self.data

    def memory_folders_of(self, role: Role) -> list[str]:
        """The paths at which Docker must mount an empty folder that any user may write to."""
        paths = [self.scratch_of(role), *(each.path for each in self.data_of(role))]
        return [path for path in paths if path and path.startswith("/")]

    def scratch_of(self, role: Role) -> str | None:
        """The log folder, if it is absolute and in no mount. Docker must then make it writable for any user."""
        if not self.logdir or not self.logdir.startswith("/") or not role.gets_code:
            return None
        mounted = [*self.targets_of(role), *(mount.target for mount in self.mounts_of(role))]
        inside_a_mount = any(f"{self.logdir}/".startswith(f"{target}/") for target in mounted)
        return None if inside_a_mount else posixpath.normpath(self.logdir)
