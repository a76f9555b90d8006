"""When a gang that has only a part of its containers gives them back, and when it asks again.

Two such gangs would block each other for good. One that always let go could starve, so each round holds on for longer.
"""

import zlib
from typing import List, Optional

from ...common.protocol.activity import WasteLimits

_HOLD_GROWTH = 1.25
# These are multiples of the first hold.
_LONGEST_HOLD, _LONGEST_PAUSE, _HOLD_AFTER_A_GRANT = 15, 30, 0.25


class RoomWait:
    """Times are by the monotonic clock."""

    def __init__(self, limits: WasteLimits, run_id: str) -> None:
        self._limits = limits
        self._run_id = run_id
        self.rounds = 0
        self.deadline: Optional[float] = None
        self.hold_end: Optional[float] = None
        self.pause_end: Optional[float] = None
        # From this time on, room in the queue ends the pause.
        self.earliest_end = 0.0

    @property
    def times(self) -> List[Optional[float]]:
        return [self.deadline, self.hold_end, self.pause_end]

    def end(self) -> None:
        self.deadline = self.hold_end = self.pause_end = None

    def go_on(self, now: float, holds_a_part: bool) -> None:
        """Notes that the gang still lacks containers."""
        first_hold, timeout = self._limits.partial_hold, self._limits.queue_timeout
        if self.deadline is None and timeout:
            self.deadline = now + timeout
        if self.pause_end is not None and now >= self.pause_end:
            self.pause_end = None
        if not holds_a_part or self.pause_end is not None:
            self.hold_end = None
        elif self.hold_end is None and first_hold:
            growth = min(_HOLD_GROWTH ** min(self.rounds, 100), _LONGEST_HOLD)
            self.hold_end = now + first_hold * growth * (1 + self._chance("hold") / 2)

    def note_grant(self, now: float) -> None:
        """YARN takes a while to grant many containers, even where it has room."""
        if self.hold_end is not None:
            self.hold_end = max(self.hold_end, now + (self._limits.partial_hold or 0) * _HOLD_AFTER_A_GRANT)

    def pause(self, now: float) -> None:
        first_hold = self._limits.partial_hold or 0
        self.earliest_end = now + first_hold * (0.1 + self._chance("pause") / 2)
        self.hold_end, self.pause_end = None, self.earliest_end + first_hold * min(2**self.rounds, _LONGEST_PAUSE)
        self.rounds += 1

    def _chance(self, purpose: str) -> float:
        """A number from 0 to 1 that differs between runs, so that two gangs do not keep step."""
        return zlib.crc32(f"{purpose} {self.rounds} {self._run_id}".encode()) * 2654435761 % 2**32 / 2**32
