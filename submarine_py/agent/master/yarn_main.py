"""The life of a job's ApplicationMaster on YARN."""

import asyncio
import logging
import os

from ..protocol import Plan, formats
from ..protocol.formats import YarnPlan
from ..system import node_watch, startup
from . import page_server
from .master import Master
from .yarn_containers import YarnContainers

log = logging.getLogger(__name__)


def main() -> int:
    log_file = logging.FileHandler(os.path.join(os.environ["LOG_DIR"], formats.MASTER_LOG), encoding="utf-8")
    loop, plan = startup.new_event_loop(log_file), formats.read_plan(formats.PLAN_LINK)
    try:
        if not plan.yarn:
            raise OSError("the run's plan is not one for this master")
        loop.run_until_complete(_run(plan, plan.yarn))
    except Exception:
        log.exception("the master cannot go on")
        return 1
    return 0


async def _run(plan: Plan, yarn_plan: YarnPlan) -> None:
    master = Master(plan, formats.KEY_LINK, number=int(os.environ["CONTAINER_ID"].split("_")[-2]))
    containers = YarnContainers(master, yarn_plan)
    # A NodeManager that restarts without recovery forgets its containers, but kills nothing.
    watching = asyncio.ensure_future(node_watch.watch(plan.node_expiry, os.getcwd(), lambda: os._exit(1)))
    page_port = await page_server.listen(master, yarn_plan)
    await containers.finish(await master.run(containers.provide(page_port)))
    watching.cancel()
