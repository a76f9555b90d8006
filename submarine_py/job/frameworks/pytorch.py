from ..role import Role
from .base import Framework


class PyTorch(Framework):
    def _workers(self, worker: Role) -> list[Role]:
        return self.java_roles(worker)


FRAMEWORK = PyTorch(
    title="a PyTorch",
    kind="PyTorchJob",
    aliases=("pytorch", "pytorchjob", "py"),
    example='--workers 4 --gpus 1 --localization train.py "torchrun train.py"',
    processes_help="For torchrun: a number, auto, cpu or gpu. Default: the GPUs, or 1.",
    process_words=("auto", "cpu", "gpu"),
)
