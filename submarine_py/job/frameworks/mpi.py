import re
import shlex

from ...errors import InvalidInput
from ..description import JobDescription
from ..resources import Resources
from .base import CLUSTER_FLAG, COMMAND_START, ServedWorkers

_LAUNCHER_MEMORY_MB = 2048


class Mpi(ServedWorkers):
    def in_every_rank(self, command: str) -> str:
        rank = (
            "export SUBMARINE_RANK=${OMPI_COMM_WORLD_RANK:-$PMI_RANK} SUBMARINE_SIZE=${OMPI_COMM_WORLD_SIZE:-$PMI_SIZE}"
        )
        return shlex.join(["mpirun", "sh", "-c", f"{rank}; {command}"])

    def default_processes(self, resources: Resources) -> int:
        return resources.gpus or resources.vcores

    def check(self, job: JobDescription) -> None:
        super().check(job)
        command = job.roles[0].command if job.saves_outputs else ""
        if re.search(rf"{COMMAND_START}(\S*/)?horovodrun\s", command) and not CLUSTER_FLAG.search(command):
            raise InvalidInput(
                "horovodrun would start every rank in the launcher, and none in the workers. Use mpirun."
            )

    def _chiefs_resources(self, workers: Resources) -> Resources:
        return Resources(memory_mb=min(workers.memory_mb, _LAUNCHER_MEMORY_MB))
