"""Turns the store's plain errors into ours, with the fix."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..agent.files import FormatError
from ..errors import ClusterUnavailable, SubmarineError

_FIXES = {
    errno.EDQUOT: "Delete files that you no longer need, or ask for a larger quota.",
    errno.ENOSPC: "Free some space on that disk.",
    errno.EROFS: "Mount it for writing, or use another folder.",
    errno.EACCES: "Check its owner and permissions.",
}
# HDFS names the folder that refused. For a missing home, that is the folder of all the homes, or the root.
_ABOVE_THE_HOME = re.compile(r'access=WRITE, inode="/(user)?"')
_LASTING_ERRORS = (errno.EACCES, errno.EPERM, errno.EINVAL, errno.ENOTDIR, errno.EISDIR, errno.ELOOP)


def is_outage(fault: SubmarineError) -> bool:
    """Whether it may pass by itself, so that a wait should go on."""
    if isinstance(fault, ClusterUnavailable):
        return True
    if isinstance(cause := fault.__cause__, OSError):
        return cause.errno not in _LASTING_ERRORS
    # A ResourceManager that is starting or stopping answers with a server error.
    return getattr(fault, "status", 0) >= 500


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except (SubmarineError, BrokenPipeError):
        raise
    except FormatError as error:
        raise SubmarineError(str(error)) from error
    except OSError as error:
        cause = (error.strerror or str(error)).splitlines()[0].rstrip(".")
        if "safe mode" in str(error):
            raise ClusterUnavailable(
                "HDFS is in safe mode, so nothing can be written. Wait until it has started, or ask the admin."
            ) from error
        if isinstance(error, ConnectionError):
            raise ClusterUnavailable(f"HDFS is not available: {cause}. Try again later.") from error
        where = f" ({error.filename})" if error.filename else ""
        fix = _FIXES.get(error.errno or 0, "")
        if _ABOVE_THE_HOME.search(cause):
            fix = "Check that your home folder exists and is yours; an admin can make it."
        raise SubmarineError(f"{cause}{where}. {fix}".strip()) from error
