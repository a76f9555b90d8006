"""The one job model. Every command dialect translates into it."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import permutations
from typing import Self

from ..errors import InvalidInput
from . import docker
from .code_sync import CodeSync
from .docker import Mount
from .localization import Localization, is_url
from .quicklink import Quicklink
from .resources import Resources

MAX_TASKS = 10_000
# Linux passes no longer NAME=VALUE string to a program (MAX_ARG_STRLEN), and 2 MiB in all by default.
MAX_VARIABLE_BYTES = 128 * 1024 - 1
MAX_ENVIRONMENT_BYTES = 1024 * 1024
FRAMEWORKS = ("tensorflow", "pytorch", "mpi", "jax")
_NAME = re.compile(r"[a-z][a-z0-9-]{0,62}")


class EndRule(StrEnum):
    """How a role's tasks count towards the job's end."""

    AWAITED = "awaited"
    """Must exit 0."""
    TRAILING = "trailing"
    """Must not fail, but may never exit: stopped a grace period after the awaited tasks are done."""
    SERVED = "served"
    """Stopped once the others are done; fails the job if it fails first."""
    SIDECAR = "sidecar"
    """Never delays or fails the job. Alone in a job, it runs until it is stopped."""


@dataclass(frozen=True, kw_only=True)
class Role:
    """Tasks that are alike. `env`, `files` and `mounts` add to the job's, and `image` replaces it."""

    name: str
    command: str = field(repr=False)
    resources: Resources
    replicas: int = 1
    end_rule: EndRule = EndRule.AWAITED
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    files: Sequence[Localization] = field(default=(), repr=False)
    image: str | None = None
    mounts: Sequence[Mount] = ()

    @classmethod
    def tensorboard(cls, *, resources: Resources | None = None, image: str | None = None) -> Self:
        """TensorBoard on the job's outputs or, as a job's only role, on those of all the user's jobs."""
        return cls(
            name="tensorboard",
            command='tensorboard --logdir "$SUBMARINE_OUTPUT_DIR" --host "$SUBMARINE_HOST" --port "$SUBMARINE_PORT"',
            resources=resources or Resources(memory_mb=4096),
            end_rule=EndRule.SIDECAR,
            image=image,
        )

    @property
    def is_tensorboard(self) -> bool:
        return self.name == "tensorboard"

    def __post_init__(self) -> None:
        check_name(self.name, "role")
        if self.replicas < 1:
            raise InvalidInput(f"The role {self.name} needs at least 1 task, not {self.replicas}.")
        if not self.command.strip() or "\0" in self.command:
            raise InvalidInput(f"The role {self.name} needs a command, with no NUL character in it.")


@dataclass(frozen=True, kw_only=True)
class Job:
    """A job to submit. Task 0 of its first role is the chief. Options left at None take the site's value."""

    name: str
    roles: Sequence[Role]
    framework: str = "tensorflow"
    queue: str | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    files: Sequence[Localization] = field(default=(), repr=False)
    code: CodeSync | None = None
    working_dir: str | None = None
    shell: str = "bash"
    logdir: str | None = None
    """Where tasks write events: a folder that is copied to the checkpoint path, or an HDFS URL."""
    input_path: str | None = None
    checkpoint_path: str | None = None
    saved_model_path: str | None = None
    resume: bool = False
    image: str | None = None
    mounts: Sequence[Mount] = ()
    docker_network: str | None = None
    docker_client_config: str | None = None
    python_env: str | None = None
    quicklinks: Sequence[Quicklink] = ()
    processes_per_task: str | None = None
    """For torchrun, a number, `auto`, `cpu` or `gpu`; for MPI, each worker's slots."""
    retries: int = 0
    distribute_keytab: bool = False
    """Give tasks the keytab that the client logs in with, as $KRB5_CLIENT_KTNAME, until the job ends."""
    priority: int | None = None
    node_label: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    run_timeout: float | None = None
    tf_chief_name: str | None = None
    start_timeout: float | None = None
    finish_grace: float | None = None
    run_parameters: Sequence[str] = field(default=(), repr=False)
    """The command-line words that describe this job, kept for `job show` with secrets masked."""

    def __post_init__(self) -> None:
        check_name(self.name, "job")
        if self.framework not in FRAMEWORKS:
            raise InvalidInput(f"Unknown framework {self.framework!r}. Use one of: {', '.join(FRAMEWORKS)}.")
        self._check_roles()
        for role in self.roles:
            _check_environment(self.env_of(role))
            _check_targets(self.targets_of(role))
            self._check_docker(role)
        if not any(map(self.image_of, self.roles)) and (self.docker_network or self.docker_client_config):
            raise InvalidInput("A Docker network or login needs an image. Add --docker_image, or leave it out.")
        self._check_quicklinks()
        self._check_options()

    @property
    def is_tensorboard_only(self) -> bool:
        return all(role.is_tensorboard for role in self.roles)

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
        """Where the role's files and the job's code land."""
        code = [Localization("code", self.code.target)] if self.code and not role.is_tensorboard else []
        return [item.path for item in (*self.files_of(role), *code)]

    def scratch_of(self, role: Role) -> str | None:
        """An absolute log folder, which Docker must make writable for a task that is not root."""
        wanted = self.logdir and self.logdir.startswith("/") and not role.is_tensorboard
        mounted = [*self.targets_of(role), *(mount.target for mount in self.mounts_of(role))]
        inside_a_mount = any(f"{self.logdir}/".startswith(f"{target}/") for target in mounted)
        return posixpath.normpath(str(self.logdir)) if wanted and not inside_a_mount else None

    def _check_docker(self, role: Role) -> None:
        docker.check_runtime_variables({**self.env_of(role), docker.NETWORK: self.network_of(role) or ""})
        targets = [
            target for target in (*self.targets_of(role), self.scratch_of(role)) if target and target.startswith("/")
        ]
        targets += [mount.target for mount in self.mounts_of(role)]
        for target in targets:
            docker.check_mount_path(target)
            if targets.count(target) > 1:
                raise InvalidInput(f"Two things are mounted at {target}. Give one of them another target.")
        if image := self.image_of(role):
            docker.check_image(image)
        elif targets:
            raise InvalidInput(
                f"The absolute path {targets[0]} needs Docker, and {role.name} has no image. "
                f"Add an image, or use a relative path such as .{targets[0]} (with --localization, for a file)."
            )

    def _check_options(self) -> None:
        words = "|auto|cpu|gpu" if self.framework == "pytorch" else ""
        if self.processes_per_task is not None and not re.fullmatch(
            f"[1-9][0-9]{{0,5}}{words}", self.processes_per_task
        ):
            raise InvalidInput(f"--nproc-per-node must be a number above 0{words.replace('|', ' or ')}.")
        if self.shell not in ("bash", "sh"):
            raise InvalidInput(f"The shell must be bash or sh, not {self.shell!r}.")
        if self.retries < 0 or (self.priority or 0) < 0 or not (self.run_timeout is None or self.run_timeout > 0):
            raise InvalidInput("Retries and the priority must be 0 or more, and the running timeout above 0.")
        if self.node_label is not None and not re.fullmatch(r"[A-Za-z0-9][\w-]*", self.node_label, re.ASCII):
            raise InvalidInput(f"{self.node_label!r} is not a node label: it may have letters, digits, _ and -.")
        if (
            self.logdir
            and not is_url(self.logdir)
            and posixpath.basename(posixpath.normpath(self.logdir)) in ("", ".", "..")
        ):
            raise InvalidInput(f"--logdir must be a folder of its own, such as logs, not {self.logdir!r}.")
        if (
            self.framework == "mpi"
            and not self.is_tensorboard_only
            and all(r.end_rule != EndRule.SERVED for r in self.roles)
        ):
            raise InvalidInput("An MPI job needs workers: a served role after the launcher.")

    def _check_quicklinks(self) -> None:
        tasks = [f"{role.name}-{index}" for role in self.roles for index in range(role.replicas)]
        for link in self.quicklinks:
            if link.task not in tasks:
                raise InvalidInput(
                    f"The quicklink {link.label} names {link.task}. The tasks are {', '.join(tasks[:20])}."
                )

    def _check_roles(self) -> None:
        names = [role.name for role in self.roles]
        if not names or len(set(names)) < len(names):
            raise InvalidInput("A job needs at least one role, and each role a name of its own.")
        if self.name in names:
            raise InvalidInput(
                f"YARN refuses a job that is named like one of its roles. Try my-{self.name} as the name."
            )
        if "ps" in names and self.framework != "tensorflow":
            raise InvalidInput(f"Parameter servers are for TensorFlow; a {self.framework} job has none.")
        lone_sidecar = len(names) == 1 and self.roles[0].end_rule == EndRule.SIDECAR
        if self.roles[0].end_rule in (EndRule.SERVED, EndRule.SIDECAR) and not lone_sidecar:
            raise InvalidInput(f"The first role, {names[0]}, holds the chief, so it must be awaited or trailing.")
        tasks = sum(role.replicas for role in self.roles)
        if tasks > MAX_TASKS:
            raise InvalidInput(f"The job has {tasks} tasks; the most is {MAX_TASKS}.")


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def check_name(name: str, kind: str) -> None:
    if not is_name(name):
        mended = re.sub(r"[^a-z0-9]+", "-", name.lower()).lstrip("-0123456789")[:63].rstrip("-")
        raise InvalidInput(
            f"{name!r} is not a valid {kind} name. YARN allows up to 63 lower-case letters, digits and "
            f"dashes, starting with a letter, such as {mended or 'my-' + kind}."
        )


def _check_environment(env: Mapping[str, str]) -> None:
    total = 0
    for name, value in env.items():
        if not name or re.search(r"[=\s\0]", name) or "\0" in value:
            raise InvalidInput(
                f"The variable {name.partition(' ')[0]!r} cannot be set: write NAME=VALUE, with no space "
                "in the name and no NUL character."
            )
        size = len(f"{name}={value}".encode(errors="surrogateescape"))
        total += size
        if size > MAX_VARIABLE_BYTES or total > MAX_ENVIRONMENT_BYTES:
            raise InvalidInput(
                f"The environment is too large at {name}: Linux takes 128 KiB for one variable, and a job "
                "1 MiB for all. Put the value in a file and localize that."
            )


def _check_targets(targets: Sequence[str]) -> None:
    for outer, inner in permutations(targets, 2):
        if outer == inner:
            raise InvalidInput(f"Two items are localized to {outer!r}. Give one of them another target.")
        if inner.startswith(outer + "/"):
            raise InvalidInput(f"The target {inner!r} is inside the target {outer!r}. Move one of them.")
