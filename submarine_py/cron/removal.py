"""Deletes a schedule, and what interrupted creations and deletions have left."""

import logging
import posixpath
import time

from ..common.files import FormatError
from ..runtimes import Runtime
from .hosting import scheduler
from .stored import Definitions
from .ticking.tick import Ticker

log = logging.getLogger(__name__)
_LONGEST_CREATION_SECONDS = 24 * 3600


def delete(runtime: Runtime, name: str) -> None:
    files, definitions = runtime.store.files, Definitions(runtime.store)
    try:
        Ticker(runtime, definitions.find(name)).delete()
    except FormatError as error:
        log.warning("%s Deleting the schedule all the same. Its runs stay: see `submarine list`.", error)
        definitions.remove(name)
    ledgers = posixpath.join(runtime.store.cron, "ledgers")
    old = [entry.name for entry in files.list(ledgers) if time.time() - entry.modified > _LONGEST_CREATION_SECONDS]
    names = definitions.entries()
    for folder in old:
        if folder.partition(".")[0] not in names:
            files.delete(posixpath.join(ledgers, folder))
    if host := scheduler.host_of(runtime):
        scheduler.clear_ended(host)
