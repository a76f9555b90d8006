"""What a framework tells the job model and the commands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...common.protocol import EndRule, OutputMode
from ...errors import InvalidInput
from ..description import JobDescription
from ..resources import Resources
from ..role import Role

# This matches where a command starts in a shell line.
COMMAND_START = r"(?:^|[;&|(\n]|\bexec )\s*(?:\w+=\S*\s+)*"
_TORCH_LAUNCHER = re.compile(rf"{COMMAND_START}(?:\S*/)?(torchrun|deepspeed|accelerate launch)\s")
# With one of these flags, the command itself tells its launcher about the other tasks.
CLUSTER_FLAG = re.compile(r"\s(--(node.rank|machine.rank|rdzv.endpoint|hostfile|hosts)\b|-H\s)")


@dataclass(frozen=True, kw_only=True)
class Framework:
    title: str
    """Its name with an article, as in "Submit a PyTorch job"."""
    kind: str
    """Arena's type of job, such as PyTorchJob."""
    aliases: tuple[str, ...]
    """The words that `submit` and -T take for it. The first names the command."""
    example: str
    has_parameter_servers: bool = False
    can_change_size: bool = True
    processes_help: str = ""
    """The help for --nproc-per-node. It is empty if the framework lacks that flag."""
    with_processes: str = ""
    """The framework that `run` takes in its place if it is given --nproc-per-node."""
    process_words: tuple[str, ...] = ()
    """What `Job.processes_per_task` may be, besides a number."""

    def roles(self, worker: Role | None, *others: Role, wait_all_workers: bool | None = None) -> list[Role]:
        """The roles that `submit` makes for `worker.replicas` workers, followed by any others."""
        if not worker:
            raise InvalidInput("--workers must be 1 or more.")
        return [*self._workers(worker), *others]

    def java_roles(self, worker: Role) -> list[Role]:
        """The roles that `job run` makes. The first worker is called the master."""
        rest = [replace(worker, replicas=worker.replicas - 1)] if worker.replicas > 1 else []
        return [replace(worker, name="master", replicas=1), *rest]

    def in_every_rank(self, command: str) -> str:
        """Wraps a command so that it runs in each of the job's ranks, with $SUBMARINE_RANK set."""
        return command

    def default_processes(self, resources: Resources) -> int:
        return resources.gpus or 1

    def threads(self, role: Role, slots: int) -> int:
        """The threads for each of a task's processes. A framework with a launcher starts `slots` processes."""
        return max(role.resources.vcores // (slots if self.processes_help else 1), 1)

    def takes_shard(self, role: Role) -> bool:
        """Whether the role's tasks train, and so each get a share of sharded data."""
        return role.end_rule in (EndRule.AWAITED, EndRule.TRAILING) and role.outputs == OutputMode.SAVE

    def check(self, job: JobDescription) -> None:
        """Raises `InvalidInput` for a job that the framework cannot run."""
        command = job.roles[0].command if job.is_distributed else ""
        if (launcher := _TORCH_LAUNCHER.search(command)) and not CLUSTER_FLAG.search(command):
            raise InvalidInput(
                f"Under {launcher[1]}, each task of {self.title} job trains alone. Use --framework pytorch."
            )

    def warnings(self, job: JobDescription) -> Iterator[str]:
        """Warnings about a job that can run, but perhaps not as its user expects."""
        return iter(())

    def command_of(self, job: JobDescription, role: Role) -> str:
        """The command that the role's tasks run."""
        return role.command

    def _workers(self, worker: Role) -> list[Role]:
        return [worker]


@dataclass(frozen=True, kw_only=True)
class ServedWorkers(Framework):
    """A framework in which one small task runs the command, and the workers serve it until it ends."""

    chief: str
    can_change_size: bool = False
    worker_threads: int | None = None

    def threads(self, role: Role, slots: int) -> int:
        if role.end_rule == EndRule.SERVED and self.worker_threads is not None:
            return self.worker_threads
        return super().threads(role, slots)

    def java_roles(self, worker: Role) -> list[Role]:
        return self._workers(worker)

    def takes_shard(self, role: Role) -> bool:
        return role.end_rule == EndRule.SERVED

    def check(self, job: JobDescription) -> None:
        if job.saves_outputs and all(role.end_rule != EndRule.SERVED for role in job.roles):
            title = self.title.partition(" or ")[0]
            raise InvalidInput(f"A{title[1:]} job needs workers: a served role after the {self.chief}.")

    def _chiefs_resources(self, workers: Resources) -> Resources:
        return Resources(memory_mb=workers.memory_mb)

    def _workers(self, worker: Role) -> list[Role]:
        """The chief and its workers. The framework starts a worker's process, so its command only waits."""
        return [
            replace(worker, name=self.chief, replicas=1, resources=self._chiefs_resources(worker.resources)),
            replace(worker, command="while sleep 86400; do :; done", end_rule=EndRule.SERVED),
        ]
