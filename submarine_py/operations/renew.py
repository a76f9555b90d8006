"""Giving a running job fresh HDFS tokens."""

import posixpath
import time
from dataclasses import replace

from ..agent.files import documents
from ..agent.files.webhdfs import WebHdfs
from ..agent.protocol import formats
from ..agent.protocol.stores import fetch_fresh_token
from ..errors import ClusterUnavailable, InvalidInput, SubmarineError
from ..job import JobStatus
from .agents import Agents
from .run import Run
from .status.reading import observe


def renew(run: Run) -> JobStatus:
    record, store, seen = run.record, run.runtime.store, observe(run)
    places = [place for place in (store.location(store.root).place, record.outputs) if place]
    by_service = {place.store["token_service"]: place for place in places if "token_service" in place.store}
    if not by_service or run.runtime.shares_this_machine:
        raise InvalidInput(f"{record.name} has no tokens to renew: only jobs on a Kerberised cluster do.")
    if seen.status.state.ended:
        raise SubmarineError(f"{record.name} is {seen.status.state}, so it needs no tokens.")
    if not seen.state or not seen.state.tokens_end:
        if seen.state or record.route != "direct":
            raise InvalidInput(
                f"{record.name} runs under Hadoop's service master, which takes no fresh tokens. "
                "Submit it with --retry 1 or --distribute-keytab to get ours."
            )
        raise SubmarineError(f"{record.name} has no master yet to give tokens to. Try again when it has started.")
    fresh = formats.FreshTokens([])
    for service, place in by_service.items():
        files = run.runtime.locations.reopen(place).files
        assert isinstance(files, WebHdfs)
        fresh.tokens.append(fetch_fresh_token(files, service, run.runtime.user))
    store.files.make_folder(posixpath.dirname(run.path(formats.TOKENS_FILE)))
    run.save(formats.TOKENS_FILE, fresh)
    try:
        Agents(run).tell_coordinator("renew", **documents.to_json(fresh))
    except ClusterUnavailable as fault:
        # Otherwise the master finds them in the store.
        if seen.state.tokens_end < time.time():
            raise ClusterUnavailable(f"The job's tokens have ended, so it cannot read new ones. {fault}") from None
    if run.has_outcome():  # Its master has already cleared the logins.
        store.files.delete(run.path(formats.LOGINS_FOLDER))
    return replace(seen.status, tokens_end=max(seen.state.tokens_end, min(token.end for token in fresh.tokens)))
