"""Runs the coordinator in the chief's agent, for a job under Hadoop's service master."""

import asyncio
import contextlib
import logging
import os
from typing import Optional

from ..agent.main import Agent
from ..common.protocol import Outcome
from ..common.protocol.formats import CoordinatorAddress
from ..common.system.waiting import first_of
from .coordination.gang import Gang
from .requests import Requests
from .server import CoordinatorServer, now, outcome_line, task_names

log = logging.getLogger(__name__)


async def coordinate(agent: Agent, address: CoordinatorAddress) -> Optional[Outcome]:
    plan, rendezvous = agent.plan, agent.rendezvous
    gang = Gang(plan, task_names(plan), now(), has_master=False, seconds_to_start=rendezvous.seconds_to_start)
    server = CoordinatorServer(gang, agent.store)
    requests = Requests(plan, agent.store, server)
    # Another agent can read our address before the reply to our claim is back.
    agent.serve_as_coordinator = requests.serve
    if not await rendezvous.claim_coordination(address.ip, address.port):
        if rendezvous.refusal:
            _tell_yarn(outcome_line(rendezvous.refusal))
            return rendezvous.refusal
        log.warning("this run already has, or had, a coordinator; running nothing")
        return await rendezvous.outcome()
    coordinating, running = asyncio.ensure_future(server.run()), asyncio.ensure_future(agent.run_task(address))
    following = asyncio.ensure_future(requests.follow())
    await first_of(coordinating, running)
    if running.done():
        running.result()  # A fault here ends the agent, and with it the job.
    outcome = await coordinating
    following.cancel()
    if server.outcome_is_unsaved:
        _tell_yarn(outcome_line(outcome))
    return outcome


def _tell_yarn(text: str) -> None:
    """Adds to the file whose end YARN quotes when a container fails."""
    with contextlib.suppress(OSError), open(os.path.join(os.environ["LOG_DIR"], "prelaunch.err"), "a") as file:
        file.write(text)
