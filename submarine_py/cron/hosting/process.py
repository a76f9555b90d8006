"""A scheduler's main loop. It exits 0 only when it is no longer needed, since YARN restarts it after any other exit."""

import logging
import os
import sys
import time

from ... import runtimes
from ...settings import Settings
from ..stored import Generation, generations
from ..ticking.loop import POLL_SECONDS, TickLoop, log_errors
from . import scheduler
from .host import Host, HostState

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_SUCCESSORS = 600


def main(runtime_name: str, number: int) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    while True:
        # Exiting on an error would use up YARN's restarts during an outage.
        with log_errors():
            if host := scheduler.host_of(runtimes.load(Settings(), runtime_name)):
                _Scheduler(host, number).run()
            return
        time.sleep(POLL_SECONDS)


class _Scheduler:
    def __init__(self, host: Host, number: int) -> None:
        self._host = host
        self._number = number
        self._generations = host.generations
        self._loop = TickLoop(host.runtime, number)
        self._next_successor = 0.0

    def run(self) -> None:
        log.info("Scheduler %d of %s is running.", self._number, self._host.runtime.user)
        self._generations.set_leaving(self._number, False)
        while self._is_needed():
            self._loop.run_for(POLL_SECONDS)
            if not os.path.exists(__file__):
                # A NodeManager that restarts without recovery clears its folders, but kills nothing.
                sys.exit("The scheduler's own files are gone, so it could only fail its runs.")
        self._generations.set_leaving(self._number, True)
        self._loop.finish()
        if own := self._generations.read(self._number):
            self._host.clear(own)
        log.info("Leaving: no schedule has work left, or a newer scheduler has taken over.")

    def _is_needed(self) -> bool:
        with log_errors():
            self._loop.refresh()
            if self._is_superseded():
                return False
            self._loop.write_heartbeat()
            if not self._loop.has_work:
                # A client stores its schedule and then looks for this flag, so it sees the flag or we see the schedule.
                self._generations.set_leaving(self._number, True)
                self._loop.refresh()
                if not self._loop.has_work:
                    return False
                self._generations.set_leaving(self._number, False)
        return True

    def _is_superseded(self) -> bool:
        latest = self._generations.latest()
        if latest and latest.number > self._number and self._host.state(latest) == HostState.LIVE:
            last = generations.read_heartbeat(self._host.runtime.store)
            return bool(last and last.generation == latest.number)
        self._renew_if_due(latest)
        return False

    def _renew_if_due(self, latest: Generation | None) -> None:
        """Starts a successor in good time, since YARN can restart this one only while its HDFS token lasts."""
        host = self._host
        own, lifetime = self._generations.read(self._number), host.runtime.cluster.login_lifetime()
        if own and lifetime and time.time() > max(own.created + lifetime / 2, self._next_successor):
            self._next_successor = time.time() + _SECONDS_BETWEEN_SUCCESSORS
            log.info("Starting a successor with a fresh HDFS token.")
            scheduler.start_next(host, latest, own.queue)
            scheduler.clear_ended(host)
