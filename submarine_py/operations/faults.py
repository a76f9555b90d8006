"""Turns the store's plain errors into ours, with the fix."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from ..agent.formats import FormatError
from ..errors import ClusterUnavailable, SubmarineError

_FIXES = {
    errno.EDQUOT: "Delete files that you no longer need, or ask for a larger quota.",
    errno.ENOSPC: "Free some space, or set SUBMARINE_HOME to a folder that has some.",
    errno.EACCES: "Check that your home folder exists and is yours; an admin can make it.",
}


@contextmanager
def explained() -> Iterator[None]:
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
        raise SubmarineError(f"{cause}{where}. {_FIXES.get(error.errno or 0, '')}".strip()) from error
