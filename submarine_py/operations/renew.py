"""Gives a running job fresh HDFS tokens."""

import logging
import posixpath
import time
from collections.abc import Iterator
from dataclasses import replace

from ..common.files import documents
from ..common.protocol import formats
from ..common.protocol.stores import fetch_fresh_token
from ..errors import ClusterUnavailable, InvalidInput, SubmarineError
from ..job import JobStatus
from .error_translation import translate_errors
from .run import Run
from .status.reading import observe

log = logging.getLogger(__name__)
_RENEW_SECONDS = 12 * 3600


class Renewer:
    """Renews a job's tokens for as long as a client waits on it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._next_try = 0.0

    def renew_if_due(self, status: JobStatus) -> None:
        now = time.time()
        if not status.tokens_end or status.renews_tokens or now < self._next_try:
            return
        # The job stops itself in the last quarter of its tokens' life, at the earliest.
        left, age = status.tokens_end - now, now - (status.started or now)
        if left < min(_RENEW_SECONDS, 2 * age):
            self._next_try = now + max(left / 5, 1)
            try:
                with translate_errors():
                    renew(self._run)
            except SubmarineError as error:
                log.warning("Cannot renew the tokens of %s. %s", status.name, error)


def renew(run: Run) -> JobStatus:
    from .agents import Agents

    record, store, seen = run.record, run.runtime.store, observe(run)
    if "token_service" not in store.description or run.runtime.shares_this_machine:
        raise InvalidInput(f"{record.name} has no tokens to renew: only jobs on a Kerberised cluster do.")
    if seen.status.state.ended:
        raise SubmarineError(f"{record.name} is {seen.status.state}, so it needs no tokens.")
    if not seen.state or not seen.state.tokens_end:
        raise SubmarineError(f"{record.name} cannot take tokens yet. Try again when it has started.")
    fresh = formats.FreshTokens(list(_fresh_tokens(run)))
    store.files.make_folder(posixpath.dirname(run.path(formats.TOKENS_FILE)))
    run.save(formats.TOKENS_FILE, fresh)
    try:
        Agents(run).tell_coordinator("renew", **documents.to_json(fresh))
    except ClusterUnavailable as error:
        # While the old tokens are valid, the coordinator finds the new ones in the store.
        if seen.state.tokens_end < time.time():
            raise ClusterUnavailable(f"The job's tokens have ended, so it cannot read new ones. {error}") from None
    if run.has_outcome():  # The coordinator has already deleted the logins, so these would stay for good.
        store.files.delete(run.path(formats.LOGINS_FOLDER))
    return replace(seen.status, tokens_end=max(seen.state.tokens_end, min(token.end for token in fresh.tokens)))


def _fresh_tokens(run: Run) -> Iterator[formats.FreshToken]:
    plan, own = run.load(formats.PLAN_FILE, formats.Plan), run.runtime.store.description
    for service, issuer in plan.token_issuers.items() if plan else [("", own)]:
        try:
            yield fetch_fresh_token(run.runtime.locations.token_issuer(issuer), issuer)
        except (SubmarineError, OSError) as error:
            if issuer == own or (run.record.outputs and issuer == run.record.outputs.store):
                raise
            log.warning("The job gets no fresh token for %s. %s", service, error)
