import shlex
from dataclasses import replace

from ...agent.protocol import EndRule
from ...errors import InvalidInput
from ..description import JobDescription
from ..resources import Resources
from ..role import Role
from .base import Framework

_LAUNCHER_MEMORY_MB = 2048


class Mpi(Framework):
    def java_roles(self, worker: Role) -> list[Role]:
        return self._workers(worker)

    def in_every_rank(self, command: str) -> str:
        rank = (
            "export SUBMARINE_RANK=${OMPI_COMM_WORLD_RANK:-$PMI_RANK} SUBMARINE_SIZE=${OMPI_COMM_WORLD_SIZE:-$PMI_SIZE}"
        )
        return shlex.join(["mpirun", "sh", "-c", f"{rank}; {command}"])

    def default_processes(self, resources: Resources) -> int:
        return resources.gpus or resources.vcores

    def takes_shard(self, role: Role) -> bool:
        return role.end_rule == EndRule.SERVED

    def check(self, job: JobDescription) -> None:
        if job.saves_outputs and all(role.end_rule != EndRule.SERVED for role in job.roles):
            raise InvalidInput("An MPI job needs workers: a served role after the launcher.")

    def _workers(self, worker: Role) -> list[Role]:
        """The launcher runs the command. The workers only hold their containers, for mpirun to start ranks in."""
        small = Resources(memory_mb=min(worker.resources.memory_mb, _LAUNCHER_MEMORY_MB))
        return [
            replace(worker, name="launcher", replicas=1, resources=small),
            replace(worker, command="while sleep 86400; do :; done", end_rule=EndRule.SERVED),
        ]


FRAMEWORK = Mpi(
    title="an MPI or Horovod",
    can_change_size=False,
    kind="MPIJob",
    aliases=("mpi", "mpijob", "mj", "horovod", "horovodjob", "hj"),
    example='--workers 2 --gpus 2 --localization train.py "mpirun python3 train.py"',
    processes_help="Each worker's slots. Default: its GPUs, or else its cores.",
)
