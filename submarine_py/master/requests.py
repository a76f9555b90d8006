"""Takes requests for another size, a trial's stop and fresh tokens. They come by the store or the channel."""

import asyncio
import logging
import os
import posixpath
import time
from typing import Dict, List, Optional, Set

from ..common.files import FileSystem, FormatError, Json, documents, tokens
from ..common.protocol import Plan, formats
from ..common.protocol.channel import Link
from ..common.protocol.formats import FreshToken, FreshTokens, ScaleRequest
from ..common.protocol.stores import held_tokens
from ..common.protocol.trials import TRIALS_TO_STOP_FILE, TrialsToStop
from ..common.system.waiting import in_thread
from .coordination import messages
from .server import CoordinatorServer

log = logging.getLogger(__name__)
_SHORTEST_PAUSE_SECONDS, _SCALE_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 10, 600
_DAY = 86400


class Requests:
    def __init__(self, plan: Plan, store: FileSystem, server: CoordinatorServer) -> None:
        self._plan = plan
        self._store = store
        self._server = server
        # These three are keyed by the name of the token's service.
        self._ends = {service: token.last_moment() for service, token in held_tokens(plan).items()}
        self._issuers = {service: plan.token_issuers[service] for service in self._ends}
        self._fresh: Dict[str, str] = {}
        self._stopped_trials: Set[int] = set()
        self._next_keytab_login = 0.0
        self._has_warned = False

    async def serve(self, link: Link, request: Json) -> None:
        if request["type"] == "scale":
            self._server.handle(messages.Scaled(request["workers"]))
        elif request["type"] == "stop trial":
            self._server.handle(messages.TrialStopRequested(request["number"], request["grace"]))
        elif request["type"] == "renew":
            self._take(documents.from_json(FreshTokens, request).tokens)
        else:
            await self._server.serve(link, request)
            return
        link.send("taken")

    async def follow(self) -> None:
        self._report_end()
        while self._plan.min_workers or self._issuers:
            try:
                await self._read_requests()
            except (OSError, FormatError) as error:
                log.warning("cannot read the job's requests: %s", error)
            if self._issuers and self._plan.principal and time.time() > self._next_keytab_login:
                await self._renew_by_keytab()
            await asyncio.sleep(self._pause())

    async def _read_requests(self) -> None:
        folder, load = self._plan.run_folder, self._store.load
        if self._plan.min_workers:
            scale = await in_thread(load, posixpath.join(folder, formats.SCALE_FILE), ScaleRequest)
            if scale and scale.workers != self._server.coordinator.state().workers:
                self._server.handle(messages.Scaled(scale.workers))
        if self._plan.is_sweep:
            to_stop = await in_thread(load, posixpath.join(folder, TRIALS_TO_STOP_FILE), TrialsToStop)
            for number in set(to_stop.numbers if to_stop else ()) - self._stopped_trials:
                self._stopped_trials.add(number)
                self._server.handle(messages.TrialStopRequested(number))
        if self._issuers:
            fresh = await in_thread(load, posixpath.join(folder, formats.TOKENS_FILE), FreshTokens)
            self._take(fresh.tokens if fresh else [])

    def _pause(self) -> float:
        longest = _SCALE_PAUSE_SECONDS if self._plan.min_workers else _LONGEST_PAUSE_SECONDS
        left = (self._end or 0) - time.time()
        return min(max(left / 10, _SHORTEST_PAUSE_SECONDS), longest) if left > 0 else _SCALE_PAUSE_SECONDS

    async def _renew_by_keytab(self) -> None:
        from .keytab import fetch_token

        fresh, faults = [], []
        # An issuer that is down must not keep the others' tokens from the job.
        for issuer in self._issuers.values():
            try:
                fresh.append(await in_thread(fetch_token, self._plan, os.path.abspath(formats.KEYTAB_LINK), issuer))
            except OSError as error:
                log.warning("cannot log in with the keytab: %s", error)
                faults.append(error)
        self._take(fresh)
        if faults and not self._has_warned:
            advice = "Unless that passes, run `submarine renew` before the job's tokens end"
            self._server.handle(messages.Warned("job", f"Cannot get tokens with the keytab. {advice}: {faults[0]}"))
        self._has_warned = bool(faults)
        if fresh:
            pause = _LONGEST_PAUSE_SECONDS if faults else _DAY
            self._next_keytab_login = time.time() + min((min(token.end for token in fresh) - time.time()) / 3, pause)

    def _take(self, offered: List[FreshToken]) -> None:
        """Uses the tokens that outlast the job's own. At first none may, since YARN renews those of the submit."""
        by_service = {tokens.from_url_form(token.url_form).service.decode(): token for token in offered}
        later = {
            service: token for service, token in by_service.items() if token.end > self._ends.get(service, token.end)
        }
        if later:
            tokens.give_to_container([token.url_form for token in later.values()])
            for service, token in later.items():
                self._fresh[service], self._ends[service] = token.url_form, token.end
            self._server.share_tokens(list(self._fresh.values()))
            self._report_end()

    def _report_end(self) -> None:
        if self._end:
            self._server.handle(messages.TokensChanged(self._end))

    @property
    def _end(self) -> Optional[float]:
        return min(self._ends.values(), default=None)
