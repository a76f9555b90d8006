"""Riding out a cluster's outage, for a loop that polls."""

import logging
import time

log = logging.getLogger(__name__)


class Outage:
    def __init__(self, limit_seconds: float, log_level: int) -> None:
        self._limit_seconds = limit_seconds
        self._log_level = log_level
        self._began: float | None = None

    def is_too_long(self, fault: Exception) -> bool:
        """Call it at each fault. Only the first of an outage is logged."""
        if self._began is None:
            self._began = time.monotonic()
            log.log(self._log_level, "%s Still waiting.", fault)
        return time.monotonic() - self._began >= self._limit_seconds

    def end(self) -> None:
        self._began = None
