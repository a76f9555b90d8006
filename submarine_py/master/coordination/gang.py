"""What the coordinator knows of a gang, and how its outcome is decided. The other rules work on this."""

from typing import Dict, List, Optional, Set

from ...common.protocol import EndRule, Reason
from ...common.protocol.formats import Outcome, Plan, TaskState
from ...common.protocol.wording import name_list, role_of
from .history import History
from .messages import Action, Time
from .placement import Placement
from .policy import Step
from .restarts import RESIZED, Restarts

BEFORE_AN_ATTEMPT = (Step.GATHERING, Step.STARTING)


class Gang:
    def __init__(self, plan: Plan, tasks: Dict[str, TaskState], now: Time, seconds_to_start: Optional[float]) -> None:
        self.plan = plan
        self.has_master = seconds_to_start is None
        self.rules = {role.name: role.end_rule for role in plan.roles}
        self.placement = Placement(tasks)
        self.tasks = self.placement.tasks
        self.restarts = Restarts(plan, self.has_master)
        self.history = History()
        self.now = now
        self.actions: List[Action] = []
        self.step = Step.GATHERING
        self.outcome: Optional[Outcome] = None
        self.started: Optional[float] = None
        self.ended: Optional[float] = None
        self.tokens_end: Optional[float] = None
        self.attempt, self.stop_grace = 1, plan.stop_grace
        # By the monotonic clock.
        self.step_deadline = None if seconds_to_start is None else now.monotonic + seconds_to_start
        self.run_deadline: Optional[float] = None
        self.tokens_deadline: Optional[float] = None
        self.last_join = self.last_start = now.monotonic
        # All but the sidecars. Only the first `size` are wanted, and `least` of them are enough.
        self.names = [name for name in tasks if not self.is_sidecar(name)]
        self.size = len(self.names)
        self.is_elastic = self.has_master and bool(plan.min_workers)
        self.least = (plan.min_workers if self.is_elastic else None) or self.size
        # Those of the gang that could start a command, and the sidecars that have not been given theirs.
        self.idle: Set[str] = set()
        self.idle_sidecars: Set[str] = set()
        # Those of the idle ones that still fetch their data.
        self.fetching: Set[str] = set()
        # Those that were given a command, and have not yet said that they are done.
        self.working: Set[str] = set()
        # Those of the gang that the latest attempt began with, and those whose commands have not yet exited.
        self.members: Set[str] = set()
        self.awaited: Set[str] = set()
        self.trailing: Set[str] = set()

    @property
    def is_ending(self) -> bool:
        return bool(self.outcome) and self.restart_cost is None

    def complete(self) -> None:
        """The awaited tasks have exited, and the trailing ones have too or have had their grace."""
        if not self.outcome:
            grace, late = self.plan.finish_grace, name_list(self.trailing)
            stopped = f" Stopped, as still running {grace:g} s later: {late}." if late else ""
            self.end(Reason.COMPLETED, f"Every awaited task exited with code 0.{stopped}")

    def interrupt(self, reason: Reason, message: str) -> bool:
        """End the job, unless it is ending already. Returns whether this decided its outcome."""
        was_ending, self.restarts.is_forbidden = self.is_ending, True
        if not was_ending:
            self.outcome = None
            self.end(reason, message)
        return not was_ending

    def end(self, reason: str, message: str) -> None:
        outcome = Outcome(reason, message, self.now.wall)
        self.history.add_outcome(outcome, warning=reason not in (Reason.COMPLETED, Reason.STOPPED, RESIZED))
        self.decide(outcome)

    def fail(self, failure: Outcome) -> None:
        is_sidecar = self.is_sidecar(str(failure.task))
        self.history.add_failure(failure, self.restarts.is_possible, quotes_stderr=is_sidecar)
        if not is_sidecar:
            self.decide(failure)

    def decide(self, outcome: Outcome) -> None:
        """The earliest failure stands. Success, or a change of size, stands only until a task's last steps fail."""
        # After a success, a container may still be lost while its last outputs are stored.
        may_restart = outcome.reason == Reason.COMPLETED or self.restarts.can_mend(outcome.reason)
        if not may_restart or self.step in BEFORE_AN_ATTEMPT:
            self.restarts.is_forbidden = True
        if not self.outcome or self.outcome.reason in (Reason.COMPLETED, RESIZED):
            self.outcome = outcome

    def enter(self, step: Step, seconds: Optional[float] = None) -> None:
        self.step, self.step_deadline = step, None if seconds is None else self.now.monotonic + seconds

    def set_run_deadline(self, elapsed: float) -> None:
        if self.plan.run_timeout:
            self.run_deadline = self.now.monotonic + self.plan.run_timeout - elapsed

    @property
    def succeeded(self) -> bool:
        return bool(self.outcome and self.outcome.reason == Reason.COMPLETED)

    @property
    def losses(self) -> Dict[str, Outcome]:
        given_up = self.placement.given_up.items()
        return {name: cause for name, cause in given_up if name in self.members and cause.reason != RESIZED}

    @property
    def restart_cost(self) -> Optional[int]:
        return self.restarts.cost(self.outcome, self.losses) if self.outcome and self.restarts.is_possible else None

    @property
    def lease_seconds(self) -> float:
        """An agent that hears nothing stops its command within this time."""
        return self.plan.heartbeat_timeout + self.plan.stop_grace

    def rule(self, name: str) -> str:
        """The chief is always awaited, whatever its role's rule."""
        return EndRule.AWAITED if name == self.plan.chief else self.rules[role_of(name)]

    def is_sidecar(self, name: str) -> bool:
        return self.rule(name) == EndRule.SIDECAR

    def is_due(self, deadline: Optional[float]) -> bool:
        return deadline is not None and self.now.monotonic >= deadline
