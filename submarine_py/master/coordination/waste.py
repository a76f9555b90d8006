"""What the tasks' reports show of stalls and of idle GPUs. A GPU that hangs reads as busy, so the two are apart."""

import math
from typing import Dict, List, Optional

from ...common.protocol.activity import IdleGpus, Stall, WasteLimits
from .messages import Reported, Time


class Waste:
    def __init__(self, limits: WasteLimits) -> None:
        self._limits = limits
        # The tasks that have been silent for long enough for a notice, each with the seconds.
        self.silent: Dict[str, float] = {}
        # When any task last showed progress, by the monotonic clock.
        self.progress = -math.inf
        self.stall: Optional[Stall] = None
        self.stalled_tasks: List[str] = []
        self.awaits_stacks = False
        # The latest stall that ended, and when, by the wall clock.
        self.last_stall: Optional[Stall] = None
        self.last_stall_end = -math.inf
        # The tasks that have idle GPUs, with the seconds of each.
        self.idle_seconds: Dict[str, List[float]] = {}
        self.idle_gpus: Optional[IdleGpus] = None

    def note(self, report: Reported, now: Time) -> None:
        name, limits = report.task, self._limits
        self.progress = max(self.progress, now.monotonic - report.silent_seconds)
        self.silent.pop(name, None)
        self.idle_seconds.pop(name, None)
        if report.silent_seconds >= (limits.stall_notice or math.inf):
            self.silent[name] = report.silent_seconds
        idle = [seconds for seconds in report.idle_gpu_seconds if seconds >= (limits.idle_gpu_notice or math.inf)]
        if idle:
            self.idle_seconds[name] = idle

    def forget(self, name: str, now: Time) -> None:
        """Notes that the task has ended a command or a trial, or is gone. That is progress too."""
        self.progress = now.monotonic
        self.silent.pop(name, None)
        self.idle_seconds.pop(name, None)
        if name in self.stalled_tasks:
            self.end_stall(now)
        if not self.idle_seconds:
            self.idle_gpus = None

    def end_stall(self, now: Time) -> None:
        if self.stall:
            self.last_stall, self.last_stall_end = self.stall, now.wall
        self.stall, self.stalled_tasks = None, []

    def count_idle_gpus(self, held: int, now: Time) -> float:
        """Updates `idle_gpus`. Returns for how long all the `held` GPUs have been idle."""
        seconds = [each for task in self.idle_seconds.values() for each in task]
        if not seconds:
            self.idle_gpus = None
        elif not self.idle_gpus or self.idle_gpus[:2] != (len(seconds), held):
            self.idle_gpus = IdleGpus(len(seconds), held, now.wall - min(seconds))
        return min(seconds) if seconds and len(seconds) >= held else 0
