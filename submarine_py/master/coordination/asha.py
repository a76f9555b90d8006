"""Asynchronous successive halving: at each rung, a trial goes on only if it is in the best third of those so far.

The rungs are at a first step, and at 3, 9, 27 times that and so on. No trial ever waits for another.
"""

import bisect
import math
from typing import List, Optional, Sequence, Tuple

from ...common.protocol.trials import Objective

_FACTOR = 3
# Where the length of a trial is known, the first rung is no earlier than this share of it.
_FIRST_SHARE = 1 / 27
_ROUNDING = 1 + 1e-9


class Asha:
    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self.first_rung = objective.min_steps
        # The losses at each rung, the least first.
        self._losses: List[List[float]] = []

    def restore(self, scores: Sequence[float]) -> None:
        """Counts the scores that a trial had at its rungs, under an earlier master or in an earlier run."""
        for rung, score in enumerate(scores):
            self._add(rung, score)

    def judge(
        self, passed: Sequence[float], history: Sequence[Tuple[float, float]], total_steps: Optional[float]
    ) -> Tuple[List[float], str]:
        """Takes a trial's further steps and scores. Returns its scores at the rungs, and why to stop it, if it is."""
        scores = list(passed)
        for step, score in history:
            if not self.first_rung:
                self.first_rung = max(step, (total_steps or 0) * _FIRST_SHARE)
            # A trial that has done all its steps has nothing left to spare.
            while step * _ROUNDING >= self.first_rung * _FACTOR ** len(scores) and step < (total_steps or math.inf):
                better, count = self._add(len(scores), score)
                scores.append(score)
                if math.isnan(score) or (count >= _FACTOR and better * _FACTOR >= count):
                    standing = f"{self._objective.metric} was {score:.6g}: {better} of {count} trials had a better one"
                    return (
                        scores,
                        f"was stopped at step {step:g}, where its {standing}.",
                    )
        return scores, ""

    def _add(self, rung: int, score: float) -> Tuple[int, int]:
        """Returns how many scores at the rung are better, and how many it has."""
        if rung == len(self._losses):
            self._losses.append([])
        losses, loss = self._losses[rung], self._objective.loss(score)
        bisect.insort(losses, loss)
        return bisect.bisect_left(losses, loss), len(losses)
