"""What a framework tells the job model and the commands."""

from dataclasses import dataclass, replace

from ...agent.protocol import EndRule, OutputMode
from ...errors import InvalidInput
from ..description import JobDescription
from ..resources import Resources
from ..role import Role


@dataclass(frozen=True, kw_only=True)
class Framework:
    title: str
    """As in "Submit a PyTorch job", with its article."""
    kind: str
    """Arena's type of job, such as PyTorchJob."""
    aliases: tuple[str, ...]
    """The words that `submit` and -T take for it. The first names the command."""
    example: str
    has_parameter_servers: bool = False
    can_change_size: bool = True
    processes_help: str = ""
    """For --nproc-per-node, if it has that flag."""
    process_words: tuple[str, ...] = ()
    """What `Job.processes_per_task` may be, besides a number."""

    def roles(self, worker: Role | None, *others: Role, wait_all_workers: bool | None = None) -> list[Role]:
        """The roles that `submit` makes for `worker.replicas` workers, followed by any others."""
        if not worker:
            raise InvalidInput("--workers must be 1 or more.")
        return [*self._workers(worker), *others]

    def java_roles(self, worker: Role) -> list[Role]:
        """Those that `job run` makes: the first worker is called the master."""
        rest = [replace(worker, replicas=worker.replicas - 1)] if worker.replicas > 1 else []
        return [replace(worker, name="master", replicas=1), *rest]

    def in_every_rank(self, command: str) -> str:
        """The job's command that runs this one in each of its ranks, with $SUBMARINE_RANK."""
        return command

    def default_processes(self, resources: Resources) -> int:
        return resources.gpus or 1

    def takes_shard(self, role: Role) -> bool:
        """Whether its tasks train, and so each get a share of sharded data."""
        return role.end_rule in (EndRule.AWAITED, EndRule.TRAILING) and role.outputs == OutputMode.SAVE

    def check(self, job: JobDescription) -> None:
        """Raises `InvalidInput` for a job that the framework cannot run."""

    def _workers(self, worker: Role) -> list[Role]:
        return [worker]
