from dataclasses import replace

from ...common.protocol import EndRule
from ...errors import InvalidInput
from ..description import JobDescription
from ..role import Role
from .base import Framework

# TF_CONFIG is one variable, and takes up to 25 bytes for each task.
MAX_TASKS = 5_000
_END_RULES = {"ps": EndRule.SERVED, "evaluator": EndRule.TRAILING}


class TensorFlow(Framework):
    def roles(self, worker: Role | None, *others: Role, wait_all_workers: bool | None = None) -> list[Role]:
        """The roles that `submit` makes. `others` may be named chief, ps and evaluator."""
        if worker and worker.replicas == 1 and not others:
            return [replace(worker, name="chief")]
        if wait_all_workers is None:
            # Under a parameter-server strategy, workers serve the chief and never exit.
            wait_all_workers = all(role.name != "ps" for role in others)
        if worker and not wait_all_workers:
            worker = replace(worker, end_rule=EndRule.TRAILING)
        chief = [role for role in others if role.name == "chief"]
        rest = [replace(r, end_rule=_END_RULES.get(r.name, r.end_rule)) for r in others if r not in chief]
        return chief + (super().roles(worker, *rest) if worker or not chief else rest)

    def check(self, job: JobDescription) -> None:
        super().check(job)
        if job.task_count > MAX_TASKS:
            raise InvalidInput(
                f"The job has {job.task_count:,} tasks; the most for TensorFlow is {MAX_TASKS:,}, since TF_CONFIG "
                "must list them all. Ask for fewer workers."
            )
