import time
from collections.abc import Callable

from .errors import ClusterError


def became_true(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def wait_for(what: str, condition: Callable[[], object], seconds: float) -> None:
    if not became_true(condition, seconds):
        raise ClusterError(f"Gave up after {seconds:g} s of waiting for {what}.")
