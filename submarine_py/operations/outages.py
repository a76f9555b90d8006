"""Tells an outage from a lasting fault, so that a loop that polls can outlast it."""

import errno
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..errors import ClusterUnavailable, SubmarineError
from .error_translation import translate_errors

log = logging.getLogger(__name__)
_LASTING_ERRORS = (errno.EACCES, errno.EPERM, errno.EINVAL, errno.ENOTDIR, errno.EISDIR, errno.ELOOP)


def is_outage(fault: SubmarineError) -> bool:
    """Whether it may pass by itself, so that a wait should go on."""
    if isinstance(fault, ClusterUnavailable):
        return True
    if isinstance(cause := fault.__cause__, OSError):
        return cause.errno not in _LASTING_ERRORS
    # A ResourceManager that is starting or stopping answers with a server error.
    return getattr(fault, "status", 0) >= 500


@dataclass
class Outage:
    """For a loop that polls. It sets `began` to None after each success."""

    limit_seconds: float
    log_level: int
    began: float | None = None

    def is_too_long(self, fault: Exception) -> bool:
        """Call it at each fault. Only the first of an outage is logged."""
        if self.began is None:
            self.began = time.monotonic()
            log.log(self.log_level, "%s Still waiting.", fault)
        return time.monotonic() - self.began >= self.limit_seconds

    @contextmanager
    def tolerated(self) -> Iterator[None]:
        """For one poll. Passes over the fault of an outage, until that has lasted too long."""
        try:
            with translate_errors():
                yield
            self.began = None
        except SubmarineError as fault:
            if not is_outage(fault) or self.is_too_long(fault):
                raise
