"""Turns low-level errors into the public ones, and tells an outage from a lasting error."""

import errno
import inspect
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from ..common.files import FormatError
from ..common.refusals import Refusal, advice_on
from ..errors import ClusterUnavailable, InvalidInput, SubmarineError
from ..job.fields import checked

log = logging.getLogger(__name__)
_LASTING_ERRORS = (errno.EACCES, errno.EPERM, errno.EINVAL, errno.ENOTDIR, errno.EISDIR, errno.ELOOP)
T = TypeVar("T")
_FIXES = {
    errno.EDQUOT: "Delete files that you no longer need, or ask for a larger quota.",
    errno.ENOSPC: "Free some space on that disk.",
    errno.EROFS: "Mount it for writing, or use another folder.",
    errno.EACCES: "Check its owner and permissions.",
}
# HDFS names the folder that refused. For a missing home, that is the folder of all the homes, or the root.
_ABOVE_THE_HOME = re.compile(r'access=WRITE, inode="/(user)?"')


def is_outage(error: SubmarineError) -> bool:
    """Whether the error may go away by itself, so that a wait should go on."""
    if isinstance(error, ClusterUnavailable):
        return True
    if isinstance(cause := error.__cause__, OSError):
        return cause.errno not in _LASTING_ERRORS
    # A ResourceManager that is starting or stopping answers with a server error.
    return getattr(error, "status", 0) >= 500


@dataclass
class Outage:
    """Measures how long a polling loop has been failing. The loop sets `began` to None after each success."""

    limit_seconds: float
    log_level: int = logging.WARNING
    began: float | None = None

    def is_too_long(self, error: Exception) -> bool:
        """Notes a failed poll, and returns whether the outage is over its limit. Only its first error is logged."""
        if self.began is None:
            self.began = time.monotonic()
            log.log(self.log_level, "%s Still waiting.", error)
        return time.monotonic() - self.began >= self.limit_seconds

    @contextmanager
    def tolerated(self) -> Iterator[None]:
        """Wraps one poll, and suppresses an outage's errors until the outage has lasted too long."""
        try:
            with translate_errors():
                yield
            self.began = None
        except SubmarineError as error:
            if not is_outage(error) or self.is_too_long(error):
                raise

    def wait_out(self, step: Callable[[], T]) -> T:
        """Repeats a step until no outage is in its way."""
        while True:
            with self.tolerated():
                return step()
            time.sleep(1)


def public_api(kind: type[T]) -> type[T]:
    """Makes each public method of the class check its arguments, and raise only our errors."""
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            setattr(kind, name, translate_errors()(checked(method)))
    return kind


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except (SubmarineError, BrokenPipeError):
        raise
    except Refusal as refusal:
        raise InvalidInput(str(refusal)) from None
    except FormatError as error:
        raise SubmarineError(str(error)) from error
    except OSError as error:
        cause = (error.strerror or str(error)).splitlines()[0].rstrip(".")
        if "safe mode" in str(error):
            # Under Kerberos, a DataNode serves only a caller with a token.
            what = "read or written" if "delegation token" in str(error) else "written"
            raise ClusterUnavailable(
                f"HDFS is in safe mode, so nothing can be {what}. Wait until it has started, or ask the admin."
            ) from error
        if isinstance(error, ConnectionError):
            raise ClusterUnavailable(f"HDFS is not available: {cause}. Try again later.") from error
        where = f" ({error.filename})" if error.filename else ""
        fix = _FIXES.get(error.errno or 0, "")
        if advice_on(cause):  # The cause already includes the advice.
            fix = ""
        if _ABOVE_THE_HOME.search(cause):
            fix = "Check that your home folder exists and is yours; an admin can make it."
        raise SubmarineError(f"{cause}{where}. {fix}".strip()) from error
