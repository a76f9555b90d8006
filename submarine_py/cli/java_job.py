"""Translates the Java client's description of a job into the job model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .. import EndRule, InvalidInput, Job, Localization, Resources, Role


@dataclass(frozen=True, kw_only=True)
class JavaJob:
    """The fields are named as `job run`'s flags are."""

    name: str | None = None
    queue: str | None = None
    input_path: str | None = None
    checkpoint_path: str | None = None
    saved_model_path: str | None = None
    num_workers: int = 1
    worker_resources: str | None = None
    worker_launch_cmd: str | None = None
    num_ps: int = 0
    ps_resources: str | None = None
    ps_launch_cmd: str | None = None
    env: Sequence[str] = ()
    localization: Sequence[str] = ()
    tf_chief_name: str | None = None
    start_timeout: float | None = None
    finish_grace: float | None = None
    wait_all_workers: bool = False

    def to_job(self, run_parameters: Sequence[str]) -> Job:
        if not self.name:
            raise InvalidInput("The job needs a name. Add --name NAME.")
        return Job(
            name=self.name,
            roles=self._roles(),
            queue=self.queue or None,
            env=_environment(self.env),
            files=_localizations(self.localization),
            input_path=self.input_path or None,
            checkpoint_path=self.checkpoint_path or None,
            saved_model_path=self.saved_model_path or None,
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
        if not self.num_workers:
            raise InvalidInput("With --num_workers 0 there is nothing to run.")
        worker = _role("worker", self.worker_resources, self.worker_launch_cmd)
        roles = [replace(worker, name="master")]
        if self.num_workers > 1:
            # Under a parameter-server strategy, workers serve the chief and never exit.
            rule = EndRule.TRAILING if self.num_ps and not self.wait_all_workers else EndRule.AWAITED
            roles.append(replace(worker, replicas=self.num_workers - 1, end_rule=rule))
        if self.num_ps:
            ps = _role("ps", self.ps_resources, self.ps_launch_cmd)
            roles.append(replace(ps, replicas=self.num_ps, end_rule=EndRule.SERVED))
        return roles


def _role(name: str, resources: str | None, command: str | None) -> Role:
    if resources is None:
        raise InvalidInput(f"The {name} role needs resources. Add --{name}_resources memory=4G,vcores=2.")
    if not command or command.isspace():
        raise InvalidInput(f"The {name} role needs a command. Add --{name}_launch_cmd 'python train.py'.")
    with _blaming(f"--{name}_resources"):
        parsed = Resources.parse(resources)
    return Role(name=name, command=command, resources=parsed)


def _environment(assignments: Sequence[str]) -> dict[str, str]:
    """As in Java, a repeated name is joined with a colon, which scripts use to build up a PYTHONPATH."""
    env: dict[str, str] = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        old = env.get(name, "")
        env[name] = old + (":" if old and value and not old.endswith(":") else "") + value
    return env


def _localizations(texts: Sequence[str]) -> list[Localization]:
    with _blaming("--localization"):
        return [Localization.parse(text) for text in texts]


@contextmanager
def _blaming(flag: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{flag}: {error}") from None
