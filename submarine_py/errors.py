"""The errors that this package raises. Each message names the cause and, where there is one, the fix."""

from concurrent.futures import BrokenExecutor


class SubmarineError(Exception):
    """A fault that is not a bug in this package. `exit_code` is what the command exits with."""

    exit_code = 1


class InvalidInput(SubmarineError, ValueError):
    """The job, an argument or a configuration file is wrong, or the cluster can never run the job."""

    exit_code = 2


class NameInUse(InvalidInput):
    """A live job holds the name."""


class ClusterUnavailable(SubmarineError, ConnectionError):
    """The cluster cannot be reached, or it refused the login."""

    exit_code = 3


class JobNotFound(SubmarineError, LookupError):
    """There is no job of that name."""

    exit_code = 4


class WaitTimeout(SubmarineError, TimeoutError):
    """The job had not ended when the time to wait was up. It keeps running."""


class ExecutorBroken(SubmarineError, BrokenExecutor):
    """An executor's job has ended, or cannot be reached, so its calls will get no results."""
