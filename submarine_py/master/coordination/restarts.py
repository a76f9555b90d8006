"""A run's attempts, and what it costs to start another."""

from collections import Counter
from typing import Dict, Iterable, List, Optional

from ...common.protocol import SEEN_FROM_INSIDE, Reason
from ...common.protocol.formats import Attempt, Outcome, Plan
from ...common.protocol.wording import without_advice
from .containers import LOSSES, MOST_REPLACEMENTS, RESIZED

# After these, a restart needs a new container, which only a master can get.
_NEED_A_MASTER = (*LOSSES, Reason.OVER_MEMORY, Reason.OVER_VIRTUAL_MEMORY)
_MOST_NODES = 50


class Restarts:
    def __init__(self, plan: Plan, has_master: bool) -> None:
        self.attempts: List[Attempt] = []
        self.retries_left = plan.retries
        self.is_forbidden = False
        self._has_master = has_master
        self._has_free_restarts = has_master and plan.may_restart
        self._is_elastic = has_master and bool(plan.min_workers)
        self._unexplained_losses: Counter[str] = Counter()

    @property
    def is_possible(self) -> bool:
        return not self.is_forbidden and bool(self.retries_left or self._has_free_restarts)

    def can_restart_after(self, reason: str) -> bool:
        return reason in (Reason.TASK_FAILED, RESIZED) or (self._has_master and reason in _NEED_A_MASTER)

    def cost(self, outcome: Outcome, losses: Dict[str, Outcome]) -> Optional[int]:
        """How many retries a restart costs, or None if there can be no restart."""
        # The losses count as well as the outcome, since a lost task's peers may fail first.
        reasons = {loss.reason for loss in losses.values()}
        if not self.is_possible or outcome.reason == Reason.COMPLETED:
            return None
        if outcome.reason == RESIZED or (self._has_free_restarts and Reason.PREEMPTED in reasons):
            return 0
        # A command can kill its own agent, and must not be started for ever.
        is_rare = all(self._unexplained_losses[task] < MOST_REPLACEMENTS for task in losses)
        if self._is_elastic and reasons and reasons.issubset(LOSSES) and is_rare:
            return 0
        return 1 if self.retries_left else None

    def spend(self, cost: int, losses: Dict[str, Outcome]) -> None:
        self.retries_left -= cost
        self._unexplained_losses.update(task for task, loss in losses.items() if loss.reason in SEEN_FROM_INSIDE)

    def begin(self, number: int, now: float, nodes: Iterable[Optional[str]]) -> None:
        """Records a new attempt. `nodes` has the node of each of its tasks."""
        listed = list(map(str, nodes))
        self.attempts.append(Attempt(number, now, len(listed), sorted(set(listed))[:_MOST_NODES]))

    def end(self, now: float, cause: Outcome) -> None:
        if self.attempts and self.attempts[-1].ended is None:
            ending = self.attempts[-1]._replace(ended=now, reason=cause.reason, message=without_advice(cause.message))
            self.attempts[-1] = ending
