"""Ticks all of a user's schedules, once or for ever. Each has a thread, so that a slow one delays no other."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...common.files import Entry
from ...errors import ClusterUnavailable, SubmarineError
from ...operations.error_translation import translate_errors
from ...runtimes import Runtime
from ..stored import Definitions, generations
from .tick import Ticker

log = logging.getLogger(__name__)
# A new schedule, a resume or a run's end is noticed this soon. A slot that is known starts on time.
POLL_SECONDS = 5


@dataclass
class _ScheduleState:
    entry: Entry
    ticker: Ticker | None = None
    thread: threading.Thread | None = None
    next_tick: float = 0
    has_work: bool = True
    fault: SubmarineError | None = None
    started: list[str] = field(default_factory=list)


class TickLoop:
    def __init__(self, runtime: Runtime, generation: int | None = None) -> None:
        self._runtime = runtime
        self._definitions = Definitions(runtime.store)
        self._followed: dict[str, _ScheduleState] = {}
        self._heartbeat = generations.Heartbeat(0, generation, {})
        self._woken = threading.Event()

    def once(self) -> list[str]:
        """Ticks each schedule, and returns the runs that it started. A fault is raised only after all the ticks."""
        self.refresh()
        self._tick_due()
        self.finish()
        self.write_heartbeat()
        if faults := {name: each.fault for name, each in self._followed.items() if each.fault}:
            is_outage = all(isinstance(fault, ClusterUnavailable) for fault in faults.values())
            raise (ClusterUnavailable if is_outage else SubmarineError)(f"Could not tick {', '.join(faults)}.")
        return [name for followed in self._followed.values() for name in followed.started]

    def run_for(self, seconds: float) -> None:
        """Ticks the schedules that are known, each whenever it is due."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._woken.clear()
            self._tick_due()
            waits = [each.next_tick - time.time() for each in self._followed.values()]
            self._woken.wait(max(0.01, min([left, *waits])))

    def refresh(self) -> None:
        entries = self._definitions.entries()
        known = {name: each for name, each in self._followed.items() if entries.get(name) == each.entry}
        self._followed = {name: known.get(name) or _ScheduleState(entry) for name, entry in entries.items()}

    def finish(self) -> None:
        for followed in self._followed.values():
            if followed.thread:
                followed.thread.join()

    @property
    def has_work(self) -> bool:
        return any(followed.has_work for followed in self._followed.values())

    def write_heartbeat(self) -> None:
        faults = {name: str(each.fault) for name, each in self._followed.items() if each.fault}
        is_due = time.time() - self._heartbeat.time >= generations.HEARTBEAT_SECONDS
        if self._followed and (is_due or faults != self._heartbeat.faults):
            latest = self._heartbeat._replace(time=time.time(), faults=faults)
            generations.write_heartbeat(self._runtime.store, latest)
            self._heartbeat = latest

    def _tick_due(self) -> None:
        for name, followed in self._followed.items():
            if followed.next_tick <= time.time():
                followed.next_tick = float("inf")
                # It is a daemon, since a tick may be cut off anywhere, and Ctrl-C need not wait for a fetch.
                followed.thread = threading.Thread(target=self._tick, args=(name, followed), daemon=True)
                followed.thread.start()

    def _tick(self, name: str, followed: _ScheduleState) -> None:
        now, slot, fault = time.time(), None, None
        try:
            with translate_errors():
                if not followed.ticker and (definition := self._definitions.read(name)):
                    followed.ticker = Ticker(self._runtime, definition)
                if ticker := followed.ticker:
                    followed.started = ticker.tick(now)
                    slot = ticker.timetable.next_slot(now)
                    followed.has_work = bool(slot and not ticker.definition.is_over(slot)) or ticker.has_work(now)
        except SubmarineError as error:
            fault = error
        except Exception as error:
            # A bug that one schedule runs into must not end the others.
            log.debug("The tick of %s failed.", name, exc_info=True)
            fault = SubmarineError(f"Unexpected {error!r}.")
        if fault and str(fault) != str(followed.fault):
            log.warning("The tick of %s did not get through: %s", name, fault)
        followed.fault = fault
        followed.next_tick = min(time.time() + POLL_SECONDS, slot or float("inf"))
        self._woken.set()


def serve(runtime: Runtime) -> None:
    """Ticks until interrupted."""
    loop = TickLoop(runtime)
    loop.refresh()
    while True:
        loop.run_for(POLL_SECONDS)
        with log_errors():
            loop.write_heartbeat()
            loop.refresh()


@contextmanager
def log_errors() -> Iterator[None]:
    """Logs an error as a warning and goes on, for a loop that must outlast an outage."""
    try:
        with translate_errors():
            yield
    except SubmarineError as fault:
        log.warning("%s", fault)
