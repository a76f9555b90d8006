"""The end rules: what each thing that happens to a task means for the job. No input or output."""

import signal
import time
from typing import Dict, List, Optional, Set

from ..frameworks import ClusterMap
from ..protocol.formats import Outcome, Plan, RunEvent, RunState, TaskState, task_name
from ..protocol.wording import name_list, start_deadline_message

_MOST_WARNINGS = 100


class Gang:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._rules = {
            task_name(role.name, index): role.end_rule for role in plan.roles for index in range(role.replicas)
        }
        # Even as the first of some trailing workers, or as a sidecar that is alone in its job.
        self._rules[plan.leader] = "awaited"
        self.tasks: Dict[str, TaskState] = {name: TaskState() for name in self._rules}
        self.missing = {name for name in self._rules if not self.is_sidecar(name)}
        self.awaited, self.trailing = self._with_rule("awaited"), self._with_rule("trailing")
        self.attempt = 1
        self.retries_left = plan.retries
        self.outcome: Optional[Outcome] = None
        self.started: Optional[float] = None
        self._events: List[RunEvent] = []
        self._warnings = 0
        # By output file: the first task that replaced it, or None once a conflict over it has been reported.
        self._replaced_by: Dict[str, Optional[str]] = {}

    @property
    def succeeded(self) -> bool:
        return bool(self.outcome and self.outcome.reason == "completed")

    @property
    def will_retry(self) -> bool:
        return bool(self.retries_left and self.outcome and self.outcome.reason == "task_failed")

    def is_awaited(self, name: str) -> bool:
        return self._rules[name] == "awaited"

    def is_sidecar(self, name: str) -> bool:
        return self._rules[name] == "sidecar"

    def state(self) -> RunState:
        return RunState(
            dict(self.tasks),
            list(self._events),
            self.started,
            self.outcome,
            attempt=self.attempt,
            will_retry=self.will_retry,
        )

    def cluster_map(self) -> ClusterMap:
        cluster: ClusterMap = {}
        for name, task in self.tasks.items():
            if not self.is_sidecar(name):
                cluster.setdefault(name.rpartition("-")[0], []).append(f"{task.ip}:{task.port}")
        return cluster

    def register(self, name: str, task: TaskState) -> bool:
        """Refuses a second registration: a restarted master launches finished tasks again."""
        if (self.outcome and not self.will_retry) or name not in self.tasks or self.tasks[name].phase != "Pending":
            return False
        self.tasks[name] = task._replace(phase="Waiting")
        self.missing.discard(name)
        self.note(name, f"Got a container on {task.node}")
        return True

    def start(self) -> None:
        self.started = self.started or time.time()
        of = f" (attempt {self.attempt} of {self._plan.retries + 1})" if self._plan.retries else ""
        self.note("job", f"Every task is ready; starting the commands{of}")

    def begin_retry(self) -> None:
        self.attempt, self.retries_left, self.outcome = self.attempt + 1, self.retries_left - 1, None
        self.awaited, self.trailing = self._with_rule("awaited"), self._with_rule("trailing")
        for name, task in self.tasks.items():
            if not self.is_sidecar(name):
                self.tasks[name] = task._replace(phase="Waiting", exit_code=None, ended=None)

    def forgo_retries(self) -> None:
        self.retries_left = 0

    def interrupt(self, reason: str, message: str) -> bool:
        """End the job, unless it is ending already. Returns whether this decided its outcome."""
        if self.outcome and not self.will_retry:
            return False
        self.outcome = None
        self.end(reason, message)
        return True

    def task_started(self, name: str) -> None:
        self.tasks[name] = self.tasks[name]._replace(phase="Running", started=time.time())

    def task_exited(self, name: str, code: int, stopped: bool, stderr: str, remark: str) -> None:
        phase = "Stopped" if stopped else "Error" if code else "Completed"
        self.tasks[name] = self.tasks[name]._replace(phase=phase, exit_code=code, ended=time.time())
        if stopped:
            self.note(name, "Stopped")
        elif code and not self.outcome:
            self.task_failed(name, "task_failed", f"{name} exited with code {_describe(code)}.{remark}", code, stderr)
        else:
            # Once the job is ending, a task may die of the others being stopped.
            self.note(name, f"Exited with code {_describe(code)}", warning=bool(code))
            self.awaited.discard(name)
            self.trailing.discard(name)
            if not self.awaited and not self.trailing:
                self.complete()

    def task_warned(self, name: str, text: str) -> None:
        """A long job can warn at each copy, and every event makes the stored state larger."""
        self._warnings += 1
        if self._warnings <= _MOST_WARNINGS:
            self.note(name, text, warning=True)
        elif self._warnings == _MOST_WARNINGS + 1:
            self.note("job", "Further warnings are only in the agents' logs: see `logs --diagnose`.", warning=True)

    def task_contested(self, name: str, paths: Dict[str, bool]) -> None:
        """`paths` says of each file that the task replaced, or gave way to, whether it saw another task's there."""
        first = {path: self._replaced_by.setdefault(path, name) for path in paths}
        shared = [path for path in paths if first[path] and (paths[path] or first[path] != name)]
        self._replaced_by.update(dict.fromkeys(shared))
        if shared:
            advice = "To keep them all, put $SUBMARINE_ROLE and $SUBMARINE_INDEX in the name."
            self.task_warned(name, f"Several tasks wrote {name_list(shared)}, and only one copy is kept. {advice}")

    def task_left(self, name: str, phase: str) -> None:
        if self.tasks[name].ended is None:
            self.tasks[name] = self.tasks[name]._replace(phase=phase, ended=time.time())

    def task_failed(
        self,
        name: str,
        reason: str,
        message: str,
        code: Optional[int] = None,
        stderr: str = "",
        over_memory: Optional[str] = None,
    ) -> None:
        if self.is_sidecar(name):
            self.note(name, " ".join([message, *stderr.strip().splitlines()[-1:]]), warning=True)
        else:
            self.note(name, message, warning=True)
            self._decide(Outcome(reason, message, time.time(), name, code, stderr, over_memory))

    def complete(self) -> None:
        """The awaited tasks are done, and the trailing ones are too or have had their grace."""
        if not self.outcome:
            message = "Every awaited task exited with code 0."
            if self.trailing:
                grace = self._plan.finish_grace
                message += f" Stopped, as still running {grace:g} s later: {name_list(self.trailing)}."
            self.end("completed", message)

    def miss_start_deadline(self) -> None:
        if self.missing and not self.outcome:
            self.end("start_deadline", start_deadline_message(self._plan.start_timeout, self.missing))

    def end(self, reason: str, message: str) -> None:
        self.note("job", message, warning=reason not in ("completed", "stopped"))
        self._decide(Outcome(reason, message, time.time()))

    def note(self, source: str, message: str, warning: bool = False) -> None:
        self._events.append(RunEvent(time.time(), source, message, warning))

    def _with_rule(self, wanted: str) -> Set[str]:
        return {name for name, rule in self._rules.items() if rule == wanted}

    def _decide(self, outcome: Outcome) -> None:
        """The earliest failure stands. Success stands only until a task's last steps fail."""
        # A retry needs every container, and mends only a failure of the user's code.
        if outcome.reason != "task_failed":
            self.forgo_retries()
        if not self.outcome or self.succeeded:
            self.outcome = outcome


def _describe(code: int) -> str:
    names = {128 + number: number.name for number in signal.Signals}
    return f"{code} ({names[code]})" if code in names else str(code)
