"""The sign that something ticks. It is only for warnings: no tick depends on it."""

import contextlib
from typing import NamedTuple

from ...agent.files import FormatError
from ...store import Store

SECONDS_BETWEEN = 60
_FILE = "pulse.json"


class Heartbeat(NamedTuple):
    time: float
    generation: int | None
    """The scheduler's, or None for `cron tick` and `cron serve`."""
    faults: dict[str, str]
    """Why the last tick of a schedule did not get through, by its name."""


def read(store: Store) -> Heartbeat | None:
    with contextlib.suppress(FormatError):  # The next tick replaces it.
        return store.files.load(f"{store.cron}/{_FILE}", Heartbeat)
    return None


def write(store: Store, heartbeat: Heartbeat) -> None:
    store.files.save(f"{store.cron}/{_FILE}", heartbeat, replace=True)
