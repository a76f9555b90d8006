import re
from collections.abc import Iterator

from ...errors import InvalidInput
from ..description import JobDescription
from ..role import Role
from .base import CLUSTER_FLAG, COMMAND_START, Framework

_ONE_NODE = re.compile(
    r"(torchrun|torch\.distributed\.(run|launch))(\s+-\S+(\s+\w+)?)*?\s+(--standalone|--nnodes[= ]1)\s"
)
# Our wrapper tells these launchers about the other tasks, and only a call by name reaches it.
_NOT_BY_NAME = re.compile(
    rf"{COMMAND_START}\S*/(deepspeed|accelerate launch|accelerate-launch)\s|{COMMAND_START}accelerate-launch\s"
    r"|\s-m\s*(accelerate\.commands|deepspeed\.launcher)"
)
_LAUNCHER = re.compile(r"torchrun|torch\.distributed\.|accelerate|deepspeed")


class PyTorch(Framework):
    def check(self, job: JobDescription) -> None:
        for role in job.roles if job.is_distributed else ():
            if alone := _ONE_NODE.search(role.command):
                raise InvalidInput(
                    f"With {alone[5]}, each task would train alone. Leave it out: the job has the tasks."
                )
            if _NOT_BY_NAME.search(role.command) and not CLUSTER_FLAG.search(role.command):
                raise InvalidInput(
                    "That launcher would leave each task training alone. Call it as `accelerate launch` or "
                    "`deepspeed`, with no path, or use torchrun."
                )

    def warnings(self, job: JobDescription) -> Iterator[str]:
        role = job.roles[0]
        if job.is_distributed and role.resources.gpus > 1 and not _LAUNCHER.search(role.command):
            yield (
                f"Each task has {role.resources.gpus} GPUs, and a script that is run by python uses only one. "
                "Start it with torchrun, unless it starts its own processes."
            )

    def _workers(self, worker: Role) -> list[Role]:
        return self.java_roles(worker)
