import re
from collections.abc import Iterator

from ...common.protocol import EndRule
from ...errors import InvalidInput
from ..description import JobDescription
from ..role import Role
from .base import CLUSTER_FLAG, COMMAND_START, Framework

# Our wrapper tells these launchers about the other tasks, and only a call by name reaches it.
_NOT_BY_NAME = re.compile(
    rf"{COMMAND_START}\S*/(deepspeed|accelerate launch|accelerate-launch)\s|{COMMAND_START}accelerate-launch\s"
    r"|\s-m\s*(accelerate\.commands|deepspeed\.launcher)"
)
_LAUNCHER = re.compile(
    rf"{COMMAND_START}(\S*/)?(torchrun|deepspeed|accelerate)\s|\s-m\s*(torch\.distributed|accelerate|deepspeed)\b"
)
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|\$\([^)]*\)|`[^`]*`""", re.DOTALL)
# The first word of each simple command, unless it is followed by nothing that several ranks could run.
_PROGRAM = re.compile(
    r"(?:^|[;&|(\n])[ \t]*(?:(?:\w+=\S*|exec|env|time|then|do)[ \t]+)*([^\s;&|]+)"
    r"(?=[ \t]+(?!-\s|-V|--version|-m\s*(?:pip|venv)\b)[^\s;&|<>])"
)
_PYTHON = re.compile(r"""python[\d.]*\}?["']?$""")


class PyTorch(Framework):
    def check(self, job: JobDescription) -> None:
        for role in job.roles if job.is_distributed else ():
            if _NOT_BY_NAME.search(role.command) and not CLUSTER_FLAG.search(role.command):
                raise InvalidInput(
                    "That launcher would leave each task training alone. Call it as `accelerate launch` or "
                    "`deepspeed`, with no path, or use torchrun."
                )

    def command_of(self, job: JobDescription, role: Role) -> str:
        """Has torchrun start each Python of a command with no launcher, if each task is to have several ranks."""
        command = role.command
        if not _wants_several_ranks(job, role):
            return command
        unquoted = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), command)
        for start, end in reversed([call.span(1) for call in _PROGRAM.finditer(unquoted)]):
            if _PYTHON.search(python := command[start:end]):
                command = f"{command[:end]} -m torch.distributed.run --no_python -- {python}{command[end:]}"
        return command

    def warnings(self, job: JobDescription) -> Iterator[str]:
        if _wants_several_ranks(job, role := job.roles[0]) and self.command_of(job, role) == role.command:
            yield "Each task is to have several ranks, so the command must start them, as torchrun does."

    def _workers(self, worker: Role) -> list[Role]:
        return self.java_roles(worker)


def _wants_several_ranks(job: JobDescription, role: Role) -> bool:
    """Whether ranks are wanted that no launcher in the command starts. A lone task's script has its GPUs to itself."""
    count = job.processes_per_task or (str(role.resources.gpus) if job.is_distributed else "1")
    is_worker = role.end_rule != EndRule.SIDECAR and not job.executor_idle_timeout
    return is_worker and count not in ("0", "1") and not _LAUNCHER.search(role.command)
