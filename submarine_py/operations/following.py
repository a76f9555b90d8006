"""Observes a live run again and again, with few requests to the NameNode.

The coordinator sends each state that it has stored over the run's channel. Where that cannot be reached, the state is
read ever more seldom, and the run's end shows in the ResourceManager's report.
"""

import contextlib
import logging
import ssl
import threading
import time
import weakref
from collections import deque

from ..common.files import FormatError, documents
from ..common.protocol import RunState
from ..common.protocol.formats import CoordinatorAddress
from ..errors import SubmarineError
from ..runtimes import Phase
from .run import Run
from .status.reading import Observation, observe, with_status
from .status.rules import Application, Evidence, final_outcome

log = logging.getLogger(__name__)
# These are the pauses after each request to the NameNode, at first, while tasks gather, and at most.
_FIRST_PAUSE_SECONDS, _GATHERING_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 1.5, 6
# A look at a file is one request, and the NameNode counts three more for reading it.
_REQUESTS_OF_A_READ = 4
_REPORT_SECONDS = 5
_RECONNECT_SECONDS = 60
# A forgotten job whose coordinator does not answer has this long to store its end.
_FORGOTTEN_SECONDS = 30


class _Feed:
    """Receives the coordinator's states, in a thread."""

    def __init__(self, run: Run, address: CoordinatorAddress, changed: threading.Event) -> None:
        self.address = address
        self.began = time.monotonic()
        self.states: deque[RunState] = deque(maxlen=1)
        self.is_live = self.is_over = False
        self._changed = changed
        self._silence_limit = run.record.heartbeat_timeout
        threading.Thread(target=self._run, args=(run.tls_context,), daemon=True).start()

    def close(self) -> None:
        """Makes the thread end at the next heartbeat."""
        self.is_over = True

    def _run(self, context: ssl.SSLContext) -> None:
        import asyncio

        try:
            asyncio.run(self._receive(context))
        except (OSError, FormatError, RuntimeError) as error:
            log.debug("No states come from the job's coordinator: %s", error)
        finally:
            self.is_live, self.is_over = False, True
            self._changed.set()

    async def _receive(self, context: ssl.SSLContext) -> None:
        from ..common.protocol import channel

        with contextlib.closing(await channel.connect(self.address.ip, self.address.port, context)) as link:
            link.expect_heartbeats(self._silence_limit)
            link.send("follow")
            while not self.is_over:
                message = channel.decode_message((await link.receive_frame())[1])
                if message["type"] == "state":
                    self.states.append(documents.from_json(RunState, message["state"]))
                    self.is_live = True
                    self._changed.set()


class Follower:
    def __init__(self, run: Run) -> None:
        run.expect_polls()
        self._run = run
        self._seen: Observation | None = None
        self._feed: _Feed | None = None
        self._changed = threading.Event()
        self._pause = _FIRST_PAUSE_SECONDS
        self._next_read = self._next_report = 0.0
        self._silent_since: float | None = None

    @property
    def _is_fed(self) -> bool:
        """Whether the coordinator is there, and sends its states."""
        return bool(self._feed and self._feed.is_live)

    def sleep(self, seconds: float) -> None:
        """Sleeps, but wakes when the coordinator has news or has gone."""
        self._changed.wait(seconds)

    def observe(self) -> Observation:
        self._changed.clear()
        run, seen = self._run, self._seen
        is_on_hdfs = run.runtime.store.description and not run.record.is_foreign
        if seen and is_on_hdfs and final_outcome(seen):
            return seen
        if seen and is_on_hdfs and seen.application == Application.LIVE:
            latest = self._observe_live(seen) or observe(run)
            self._seen = seen if self._may_still_store_its_end(latest) else latest
        else:
            self._seen = observe(run)
        return self._seen

    def _may_still_store_its_end(self, seen: Observation) -> bool:
        """A ResourceManager that restarts without recovery forgets the job, which then stops and saves by itself."""
        is_forgotten = seen.application == Application.FORGOTTEN and not (seen.state and seen.state.ended)
        if not is_forgotten or self._is_fed:
            self._silent_since = None
            return is_forgotten
        self._silent_since = self._silent_since or time.monotonic()
        return time.monotonic() - self._silent_since <= _FORGOTTEN_SECONDS

    def _observe_live(self, last: Observation) -> Observation | None:
        """Returns None if the application has ended, since that takes all the evidence."""
        run, feed, now = self._run, self._feed, time.monotonic()
        is_fed = self._is_fed
        state, report = feed.states.pop() if feed and feed.states else last.state, last.report
        if not is_fed or now >= self._next_report:
            report, self._next_report = run.report(), now + _REPORT_SECONDS
        if not report or not report.live:
            return None
        if not is_fed and report.phase == Phase.RUNNING and not (state and state.ended):
            state = self._read_if_due(state)
            self._connect_if_due(state)
        return with_status(run, Evidence(record=run.record, now=time.time(), state=state, report=report))

    def _read_if_due(self, known: RunState | None) -> RunState | None:
        if time.monotonic() < self._next_read:
            return known
        state = self._run.state()
        # A job's start is awaited more eagerly, and its first state most of all, as that has the coordinator's address.
        if state and state.started:
            self._pause = _LONGEST_PAUSE_SECONDS
        else:
            longer = max(2 * self._pause, _GATHERING_PAUSE_SECONDS) if state else 1.5 * self._pause
            self._pause = min(longer, _LONGEST_PAUSE_SECONDS)
        requests = _REQUESTS_OF_A_READ if state is not known and self._pause == _LONGEST_PAUSE_SECONDS else 1
        self._next_read = time.monotonic() + requests * self._pause
        return state

    def _connect_if_due(self, state: RunState | None) -> None:
        feed = self._feed
        is_new_master = feed and state and state.master and state.master != feed.address
        is_time = not feed or (feed.is_over and time.monotonic() > feed.began + _RECONNECT_SECONDS)
        if state and not state.ended and (is_new_master or is_time):
            with contextlib.suppress(SubmarineError, OSError):
                self._feed = _Feed(self._run, self._run.coordinator_address(state), self._changed)
                weakref.finalize(self, self._feed.close)
