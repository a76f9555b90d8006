"""Translates the Java client's description of a job, from flags or a job file, into the job model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ... import (
    DEFAULT_FRAMEWORK,
    FRAMEWORKS,
    EndRule,
    InvalidInput,
    Job,
    Localization,
    Mount,
    Quicklink,
    Resources,
    Role,
)
from ..shared.flag_errors import blaming, each


@dataclass(frozen=True, kw_only=True)
class JavaJob:
    """The fields are named as `job run`'s flags are. Those that no flag has come from the job file."""

    name: str | None = None
    framework: str = DEFAULT_FRAMEWORK
    queue: str | None = None
    input_path: str | None = None
    checkpoint_path: str | None = None
    saved_model_path: str | None = None
    docker_image: str | None = None
    docker_network: str | None = None
    docker_client_config: str | None = None
    python_env: str | None = None
    resume: bool = False
    distribute_keytab: bool = False
    env: Sequence[str] = ()
    envs: Mapping[str, str] = field(default_factory=dict)
    localization: Sequence[str] = ()
    mount: Sequence[str] = ()
    quicklink: Sequence[str] = ()
    tf_chief_name: str | None = None
    start_timeout: float | None = None
    finish_grace: float | None = None
    wait_all_workers: bool = False

    num_workers: int = 1
    worker_resources: str | None = None
    worker_launch_cmd: str | None = None
    worker_docker_image: str | None = None
    worker_envs: Mapping[str, str] = field(default_factory=dict)
    worker_localizations: Sequence[str] = ()
    worker_mounts: Sequence[str] = ()

    num_ps: int = 0
    ps_resources: str | None = None
    ps_launch_cmd: str | None = None
    ps_docker_image: str | None = None
    ps_envs: Mapping[str, str] = field(default_factory=dict)
    ps_localizations: Sequence[str] = ()
    ps_mounts: Sequence[str] = ()

    tensorboard: bool = False
    tensorboard_resources: str | None = None
    tensorboard_docker_image: str | None = None

    def to_job(self, run_parameters: Sequence[str]) -> Job:
        if not self.name:
            raise InvalidInput("The job needs a name. Add --name NAME.")
        return Job(
            name=self.name,
            framework=self.framework.strip().lower(),
            roles=self._roles(),
            queue=self.queue or None,
            env={**self.envs, **_environment(self.env)},
            files=each(Localization.parse, self.localization, "--localization"),
            mounts=each(Mount.parse, self.mount, "--mount"),
            quicklinks=each(Quicklink.parse, self.quicklink, "--quicklink"),
            input_path=self.input_path or None,
            checkpoint_path=self.checkpoint_path or None,
            saved_model_path=self.saved_model_path or None,
            image=self.docker_image or None,
            docker_network=self.docker_network or None,
            docker_client_config=self.docker_client_config or None,
            python_env=self.python_env or None,
            resume=self.resume,
            distribute_keytab=self.distribute_keytab,
            tf_chief_name=self.tf_chief_name,
            start_timeout=self.start_timeout,
            finish_grace=self.finish_grace,
            run_parameters=run_parameters,
        )

    def _roles(self) -> list[Role]:
        if self.num_ps and self.num_workers < 2:
            raise InvalidInput(
                "Parameter servers need a chief and at least one more worker. "
                "Make --num_workers 2 or more (it counts the chief), or leave --num_ps out."
            )
        if not self.num_workers and not self.tensorboard:
            raise InvalidInput("With no workers there is nothing to run. Give some, or add --tensorboard.")
        roles = []
        if self.num_workers:
            # `Job` refuses a framework that is not known.
            framework = FRAMEWORKS.get(self.framework.strip().lower(), FRAMEWORKS[DEFAULT_FRAMEWORK])
            chief, *workers = framework.java_roles(replace(self._role("worker"), replicas=self.num_workers))
            if self.num_ps and not self.wait_all_workers:
                # Under a parameter-server strategy, workers serve the chief and never exit.
                workers = [replace(role, end_rule=EndRule.TRAILING) for role in workers]
            roles += [chief, *workers]
        if self.num_ps:
            roles.append(replace(self._role("ps"), replicas=self.num_ps, end_rule=EndRule.SERVED))
        if self.tensorboard:
            with blaming("--tensorboard_resources"):
                resources = Resources.parse(self.tensorboard_resources) if self.tensorboard_resources else None
            roles.append(Role.tensorboard(resources=resources, image=self.tensorboard_docker_image or None))
        return roles

    def _role(self, name: str) -> Role:
        resources, command = getattr(self, f"{name}_resources"), getattr(self, f"{name}_launch_cmd")
        if resources is None:
            raise InvalidInput(f"The {name} role needs resources. Add --{name}_resources memory=4G,vcores=2.")
        if not command or command.isspace():
            raise InvalidInput(f"The {name} role needs a command. Add --{name}_launch_cmd 'python train.py'.")
        with blaming(f"--{name}_resources"):
            parsed = Resources.parse(resources)
        # A flag overrides the file, a role's own variables included.
        overridden = _environment(self.env)
        env = {key: value for key, value in getattr(self, f"{name}_envs").items() if key not in overridden}
        return Role(
            name=name,
            command=command,
            resources=parsed,
            image=getattr(self, f"{name}_docker_image") or None,
            env=env,
            files=each(Localization.parse, getattr(self, f"{name}_localizations"), f"roles.{name}.localizations"),
            mounts=each(Mount.parse, getattr(self, f"{name}_mounts"), f"roles.{name}.mounts"),
        )


def _environment(assignments: Sequence[str]) -> dict[str, str]:
    """As in Java, a repeated name is joined with a colon, which scripts use to build up a PYTHONPATH."""
    env: dict[str, str] = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        old, joint = env.get(name, ""), "," if name.endswith("_MOUNTS") else ":"
        env[name] = old + (joint if old and value and not old.endswith(joint) else "") + value
    return env
