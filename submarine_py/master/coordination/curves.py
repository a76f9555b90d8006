"""A gang's metrics: the latest numbers, the pace of its steps, and a thinned history for the job's page."""

import math
from typing import Dict, Iterable, List, Optional, Tuple

from ...common.protocol.activity import Metrics
from .messages import Measured

_MOST_POINTS = 400
# Further away than this, an expected end says nothing.
_LONGEST_SECONDS = 10 * 365 * 86400


def add_points(points: List[Dict[str, float]], new: Iterable[Dict[str, float]], most: int) -> None:
    for point in new:
        # A command that starts again from a checkpoint repeats its last steps.
        while "step" in point and points and points[-1].get("step", -math.inf) > point["step"]:
            points.pop()
        points.append(point)
    while len(points) > most:
        points[:] = points[:-1:2] + points[-1:]


class Curves:
    def __init__(self, chief: str) -> None:
        self.latest: Optional[Metrics] = None
        self.points: List[Dict[str, float]] = []
        self._chief = chief
        self._task: Optional[str] = None
        # The time and the step from which the pace is measured, and whether the job has reported that step.
        self._origin: Optional[Tuple[float, float]] = None
        self._is_origin_reported = False

    def begin_attempt(self, now: float, is_from_scratch: bool) -> None:
        self._task, self._is_origin_reported = None, False
        self._origin = (now, 0) if is_from_scratch else None
        self.latest = self.latest and self.latest._replace(expected_end=None)

    def add(self, event: Measured, now: float) -> None:
        """Takes the chief's numbers or, while it has none, those of the first task that has any."""
        if event.task != self._chief and self._task not in (None, event.task):
            return
        if self._task not in (None, event.task):
            self.points = []
        self._task = event.task
        self.latest = Metrics(event.metrics, now, self._expected_end(event.metrics, now))
        add_points(self.points, event.points or [event.metrics], _MOST_POINTS)

    def _expected_end(self, values: Dict[str, float], now: float) -> Optional[float]:
        step, total, origin = values.get("step", math.nan), values.get("total_steps", math.nan), self._origin
        # The start's imports and loading would make the steps look slow, so the first report replaces it.
        if not self._is_origin_reported or not origin or not step >= origin[1]:
            self._origin, self._is_origin_reported = (now, step), True
        if not origin or not origin[1] < step <= total:
            return None
        seconds = (total - step) * (now - origin[0]) / (step - origin[1])
        return now + seconds if seconds < _LONGEST_SECONDS else None
