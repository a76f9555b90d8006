"""Turns the store's plain errors into ours, with the fix."""

import errno
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from ..agent.files import FormatError
from ..agent.refusals import advice_on
from ..errors import ClusterUnavailable, SubmarineError
from ..job.fields import checked

T = TypeVar("T")
_FIXES = {
    errno.EDQUOT: "Delete files that you no longer need, or ask for a larger quota.",
    errno.ENOSPC: "Free some space on that disk.",
    errno.EROFS: "Mount it for writing, or use another folder.",
    errno.EACCES: "Check its owner and permissions.",
}
# HDFS names the folder that refused. For a missing home, that is the folder of all the homes, or the root.
_ABOVE_THE_HOME = re.compile(r'access=WRITE, inode="/(user)?"')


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
        if advice_on(cause):  # The cause has it already.
            fix = ""
        if _ABOVE_THE_HOME.search(cause):
            fix = "Check that your home folder exists and is yours; an admin can make it."
        raise SubmarineError(f"{cause}{where}. {fix}".strip()) from error
